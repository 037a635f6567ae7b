"""Waiting for money: a call that does not fit in the budget may once the calls in flight have settled."""

import anyio

from orchestrator.core.budget import Budget, Denial, Quote
from orchestrator.engine.worker_pool import Slots


class BudgetGate:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._settled = anyio.Event()
        self._queues: dict[str, anyio.Lock] = {}

    async def reserve(self, quote: Quote, task_left: float | None, rivals: int, slots: Slots) -> float | Denial:
        """The amount set aside, or why the run or the task is out of money. May raise `WithdrawnError`."""

        def must_wait() -> bool:
            offer = self._budget.offer(quote, task_left, rivals)
            return isinstance(offer, Denial) and offer.scope == "wait"

        async def turn() -> None:
            # One waiter for each model watches the budget, so that a settlement does not wake them all.
            async with self._queues.setdefault(quote.model, anyio.Lock(fast_acquire=True)):
                while must_wait():
                    await self._settled.wait()

        while must_wait():
            # The slot is lent, or a call that holds money could not get one back after a wait of its own.
            await slots.wait(turn)
        offer = self._budget.offer(quote, task_left, rivals)
        if not isinstance(offer, Denial):
            self._budget.reserve(quote, offer)
        return offer

    def release(self, quote: Quote, amount: float) -> None:
        self._budget.release(quote, amount)
        self._settled.set()
        self._settled = anyio.Event()
