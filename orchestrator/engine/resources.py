"""What all of an `Orchestrator`'s runs share: slots, money, the state of accounts, and back ends."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager

import anyio
from msgspec import Struct

from orchestrator.core.accounts import Accounts
from orchestrator.core.budget import Budget, Quote, Spend
from orchestrator.engine.backend_pool import BackendPool
from orchestrator.engine.budget_gate import BudgetGate
from orchestrator.engine.prepared_run import DEFAULT_CONCURRENCY, PreparedRun
from orchestrator.engine.worker_pool import Slots

# Reservations that have all been released need not sum to exactly nothing.
_SLACK = 1e-9


class SharedCap(Struct, frozen=True):
    """A budget that several runs share, and what the others have spent of it."""

    cap_usd: float
    others_usd: float


class Share(Struct, frozen=True):
    """The most that a run may spend, and the `shared` budget if that is what limits it."""

    cap_usd: float | None
    shared: SharedCap | None = None


class Limits(Struct):
    """What one run works within. `backends` tells its back ends from other runs' where their names would not."""

    slots: Slots
    gate: BudgetGate
    accounts: Accounts
    backends: Mapping[str | None, Hashable] = {}

    @classmethod
    def alone(cls, prepared: PreparedRun, spend: Spend) -> "Limits":
        return cls(Slots(prepared.concurrency), BudgetGate(Budget(prepared.budget_usd, spend)), Accounts())


class Resources:
    def __init__(self, backends: BackendPool, concurrency: int | None = None, budget_usd: float | None = None) -> None:
        self.backends = backends
        self.spend = Spend()
        self.gate = BudgetGate(Budget(budget_usd, self.spend))
        self._concurrency = concurrency
        self._slots = Slots(concurrency or DEFAULT_CONCURRENCY)
        self._accounts = Accounts()
        # How much of each journalled run's spend the shared budget has been charged.
        self._charged: dict[str, float] = {}
        # What it has been charged besides for each run that went on out of sight.
        self._unseen: dict[str, float] = {}

    def limits(self, prepared: PreparedRun, spend: Spend, nested: bool = False) -> Limits:
        """`spend` is the run's own. A run `nested` in a call of another never waits for that call's slot or money."""
        own_slots = nested or (self._concurrency is None and prepared.has_own_concurrency)
        slots = Slots(prepared.concurrency) if own_slots else self._slots
        shared, cap = self.gate.budget, prepared.budget_usd
        if shared.cap_usd is None:
            gate = BudgetGate(Budget(cap, spend))
        else:
            cap = shared.cap_usd if cap is None else min(cap, shared.cap_usd)
            gate = BudgetGate(Budget(cap, spend, shared, nested), self.gate)
        return Limits(slots, gate, self._accounts, {name: id(each) for name, each in prepared.backends.items()})

    async def wait_for_money(self, cap_usd: float | None, spend: Spend) -> None:
        """Return when other runs hold none of the money that this one could be given."""
        while self._allowance(cap_usd, spend) > max(self.gate.budget.left_usd, 0) + _SLACK:
            self.gate.waiters.append(settled := anyio.Event())
            await settled.wait()

    @contextmanager
    def set_aside(self, run: str, cap_usd: float | None, spend: Spend, goes_on: Callable[[], bool]) -> Iterator[Share]:
        """Give the share of a run that keeps its budget elsewhere, and hold that money back from other runs meanwhile.

        If the run `goes_on` afterwards, the whole share counts as spent until `resume` learns the true figure.
        """
        budget, quote, before = self.gate.budget, Quote(""), spend.charged_usd
        if budget.cap_usd is None:
            yield Share(cap_usd)
            return
        amount = max(min(self._allowance(cap_usd, spend), budget.left_usd), 0)
        others = round(self.spend.charged_usd - before, 8)
        is_tighter = others > 0 and (cap_usd is None or cap_usd + others > budget.cap_usd)
        budget.reserve(quote, amount)
        try:
            yield Share(round(before + amount, 10), SharedCap(budget.cap_usd, others) if is_tighter else None)
        finally:
            if goes_on():
                self._unseen[run] = max(before + amount - spend.charged_usd, 0)
                self.spend.assumed_usd += self._unseen[run]
            self.gate.release(quote, amount)

    def _allowance(self, cap_usd: float | None, spend: Spend) -> float:
        """What a run could spend of the shared budget if no money were held."""
        if (shared := self.gate.budget.cap_usd) is None:
            return 0.0
        return min(shared - self.spend.charged_usd, math.inf if cap_usd is None else cap_usd - spend.charged_usd)

    def resume(self, run: str, spend: Spend) -> None:
        """Charge what the run has spent elsewhere, and forget the trouble that its user may since have mended."""
        self._accounts.reopen()
        self.spend.assumed_usd -= self._unseen.pop(run, 0.0)
        if self.gate.budget.cap_usd is not None:
            self.gate.budget.adopt(spend, spend.charged_usd - self._charged.get(run, 0.0))
            self._charged[run] = spend.charged_usd

    @property
    def shared_spend(self) -> Spend | None:
        """What each charge must also be added to. Without a budget, `ended` adds a session's total instead."""
        return None if self.gate.budget.cap_usd is None else self.spend

    def ended(self, run: str, spend: Spend, before_usd: float, resumable: bool) -> None:
        """A session has ended, which began when the run had been charged `before_usd`."""
        if self.shared_spend is None:
            self.spend.known_usd += spend.charged_usd - before_usd
        elif resumable:
            self._charged[run] = spend.charged_usd
