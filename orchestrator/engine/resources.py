"""What all of an `Orchestrator`'s runs share: slots, money, the state of accounts, and back ends."""

import math
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager

from msgspec import Struct

from orchestrator.core.accounts import Accounts
from orchestrator.core.budget import Budget, Quote, Spend
from orchestrator.engine.backend_pool import BackendPool
from orchestrator.engine.budget_gate import BudgetGate
from orchestrator.engine.prepared_run import DEFAULT_CONCURRENCY, PreparedRun
from orchestrator.engine.worker_pool import Slots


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

    @contextmanager
    def set_aside(self, cap_usd: float | None, spend: Spend) -> Iterator[float | None]:
        """Give the cap of a run that keeps its budget elsewhere, and hold that money back from other runs meanwhile."""
        budget, quote = self.gate.budget, Quote("")
        if budget.cap_usd is None:
            yield cap_usd
            return
        amount = max(min(budget.left_usd, math.inf if cap_usd is None else cap_usd - spend.charged_usd), 0)
        budget.reserve(quote, amount)
        try:
            yield round(spend.charged_usd + amount, 10)
        finally:
            self.gate.release(quote, amount)

    def resume(self, run: str, spend: Spend) -> None:
        """Charge what the run has spent elsewhere, and forget the trouble that its user may since have mended."""
        self._accounts.reopen()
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
