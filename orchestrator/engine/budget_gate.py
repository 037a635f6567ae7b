"""Waiting for money: a call that does not fit in the budget may once the calls in flight have settled."""

from collections.abc import Awaitable, Callable

import anyio

from orchestrator.core.budget import Budget, Denial, Quote

Wait = Callable[[Callable[[], Awaitable[object]]], Awaitable[None]]


class BudgetGate:
    """The gate of a run's own budget names the `shared` one that it lies within, and hears of its settlements too."""

    def __init__(self, budget: Budget, shared: "BudgetGate | None" = None) -> None:
        self.budget = budget
        self.waiters: list[anyio.Event] = shared.waiters if shared else []
        self._queues: dict[str, anyio.Lock] = {}

    async def reserve(self, quote: Quote, task_left: float | None, rivals: int, wait: Wait) -> float | Denial:
        """The amount set aside, or why the run or the task is out of money. May raise `WithdrawnError`."""

        def must_wait() -> bool:
            offer = self.budget.offer(quote, task_left, rivals)
            return isinstance(offer, Denial) and offer.scope == "wait"

        async def turn() -> None:
            # One waiter for each model watches the budget, so that a settlement does not wake them all.
            async with self._queues.setdefault(quote.model, anyio.Lock(fast_acquire=True)):
                while must_wait():
                    self.waiters.append(settled := anyio.Event())
                    await settled.wait()

        while must_wait():
            # `wait` frees the slot. Otherwise a call that holds money could not get one back after its own wait.
            await wait(turn)
        offer = self.budget.offer(quote, task_left, rivals)
        if not isinstance(offer, Denial):
            self.budget.reserve(quote, offer)
        return offer

    def release(self, quote: Quote, amount: float) -> None:
        self.budget.release(quote, amount)
        for settled in self.waiters:
            settled.set()
        self.waiters.clear()
