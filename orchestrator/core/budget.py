"""What a run has spent, and whether the next call fits. Reserving first keeps parallel calls from racing past a cap."""

import math
from collections import Counter
from typing import Literal

from msgspec import Struct

from orchestrator.core.events import Event, Judged, NoReply, ProviderBatch, Replied

CHARGES = frozenset({Replied, NoReply, Judged, ProviderBatch})

# Sums of cents are not exact in binary.
_SLACK = 1e-9
# With no cost to go by, a budget stops a model after this many calls that failed, or one that answered.
_MOST_UNPRICED = 5
# In tokens. OpenAI takes no lower limit.
_SHORTEST_REPLY = 16


class Spend(Struct, gc=False):
    """The running total of a run's events."""

    known_usd: float = 0.0
    assumed_usd: float = 0.0
    unpriced_calls: int = 0
    # Whether a model answered at a cost that we do not know, as opposed to a call failing without a bill.
    unpriced_reply: bool = False
    dearest: dict[str, float] = {}
    # For each model, a count of calls with unknown cost. At `_MOST_UNPRICED` a budget stops the model.
    blind: dict[str, int] = {}

    @property
    def cost_usd(self) -> float | None:
        unknown = self.unpriced_reply or (self.unpriced_calls and not (self.dearest or self.known_usd))
        return None if unknown else round(self.known_usd, 10)

    @property
    def charged_usd(self) -> float:
        """What a budget has been charged: the known costs, and the reservations of calls whose cost is unknown."""
        return self.known_usd + self.assumed_usd

    def add(self, event: Event) -> None:
        if type(event) is Replied or type(event) is NoReply:
            answered = type(event) is Replied and event.answered
            self.assumed_usd += event.assumed_usd
            self.unpriced_calls += event.lost_tries
            if event.cost_usd is None:
                self.unpriced_calls += 1
                self.unpriced_reply |= answered
                self.blind[event.model] = self.blind.get(event.model, 0) + (_MOST_UNPRICED if answered else 1)
            else:
                self.known_usd += event.cost_usd
                if answered and event.cost_usd >= self.dearest.get(event.model, 0.0):
                    self.dearest[event.model] = event.cost_usd
        elif type(event) is Judged:
            self.known_usd += event.judgement.cost_usd or 0.0
            self.unpriced_calls += event.judgement.cost_usd is None
        elif type(event) is ProviderBatch:
            self.known_usd += event.unclaimed_usd


class Quote(Struct, frozen=True):
    """What is known of a call's cost beforehand: an upper bound, or that the back end stops at a share."""

    model: str
    most_usd: float | None = None
    enforced: bool = False
    # The share that an earlier try at this call ran out of.
    outgrown_usd: float = 0.0
    # Where the task's `max_tokens` sets a part of `most_usd`: that limit, and that part.
    max_tokens: int = 0
    reply_usd: float = 0.0
    # Whether a try goes on from the one before, so that a smaller share than that one's is not wasted.
    continues: bool = False


class Denial(Struct, frozen=True):
    """Why a call may not start: it should `wait` for others to settle, or the `run` or the `task` is out of money."""

    scope: Literal["wait", "run", "task"]
    reason: str = ""


class Budget:
    """A run's own budget may lie within a `shared` one, and a call must then fit both.

    The run waits for other runs' calls to settle, unless it is `nested` in one of them, which would never end.
    """

    def __init__(
        self, cap_usd: float | None, spend: Spend, shared: "Budget | None" = None, nested: bool = False
    ) -> None:
        self.cap_usd = cap_usd
        self._spend = spend
        self._all: tuple[Budget, ...] = (self, shared) if shared else (self,)
        self._nested = nested
        # A resume may have mended the cause.
        self._unpriced_before = dict(spend.blind)
        self._reserved = 0.0
        self._in_flight: Counter[str] = Counter()

    @property
    def left_usd(self) -> float:
        return math.inf if self.cap_usd is None else self.cap_usd - self._spend.charged_usd - self._reserved

    def offer(self, quote: Quote, task_left: float | None, rivals: int) -> float | Denial:
        """What to set aside for a call. `rivals` is how many could be in flight at once, this one included."""
        widest = self._all[-1]
        tightest = self if self.left_usd < widest.left_usd else widest
        run_left, flying = tightest.left_usd, (self if self._nested else tightest)._in_flight.total()
        task_left = math.inf if task_left is None else task_left
        dearest = widest._spend.dearest
        seen = dearest.get(quote.model)

        if quote.most_usd is not None:
            need = amount = quote.most_usd
        elif quote.enforced:
            # A share that runs out is wasted, so it is worth waiting for one that is likely to be enough.
            likely = max(seen or 0.0, 2 * quote.outgrown_usd)
            if flying and run_left < likely:
                return Denial("wait")
            need = quote.outgrown_usd + 2 * _SLACK if quote.outgrown_usd and not quote.continues else 0.0
            amount = min(max(likely, run_left / max(rivals - flying, 1)), run_left, task_left)
        elif seen is not None:
            need = amount = seen
            if min(task_left, self.left_usd) < seen <= widest.left_usd:
                # Another run's dear call does not show that this run's call breaks a limit of its own.
                need = self._spend.dearest.get(quote.model, 0.0)
                amount = need or seen
        elif (self if self._nested else widest)._in_flight[quote.model]:
            return Denial("wait")
        else:
            need, amount = 0.0, max(dearest.values(), default=0.0)
            # Calls that failed in other runs do not show that a back end reports no cost. One that answered does.
            judge = widest if widest._spend.unpriced_reply else self
            unpriced = judge._spend.blind.get(quote.model, 0) - judge._unpriced_before.get(quote.model, 0)
            if not amount and unpriced >= _MOST_UNPRICED:
                return Denial("run", f"the budget cannot be kept: {price_advice(quote.model)}")

        # A call of no known price needs some money left; one known to be free does not.
        least = need - _SLACK if need or (0 in (seen, quote.most_usd) and not quote.enforced) else _SLACK
        if min(task_left, run_left) >= least:
            return amount
        also = f", and the next call may cost {'over ' * quote.enforced}${need:.4g}" if need else ""
        also += _max_tokens_advice(quote, min(task_left, run_left))
        if task_left < least:
            return Denial("task", f"the task's budget_usd has ${max(task_left, 0):.4g} left{also}")
        spent = f"${tightest._spend.charged_usd:.4g} of the ${tightest.cap_usd:g} budget is spent{also}"
        return Denial("wait" if flying else "run", spent)

    def reserve(self, quote: Quote, amount: float) -> None:
        for budget in self._all:
            budget._reserved += amount
            budget._in_flight[quote.model] += 1

    def release(self, quote: Quote, amount: float) -> None:
        """The call has settled, and its charge has been added to the spend."""
        for budget in self._all:
            budget._reserved -= amount
            budget._in_flight[quote.model] -= 1

    def adopt(self, resumed: Spend, uncounted_usd: float) -> None:
        """Take on a run that is being resumed, with what it has learnt of prices."""
        self._spend.known_usd += uncounted_usd
        self._unpriced_before = dict(self._spend.blind)
        for model, cost in resumed.dearest.items():
            self._spend.dearest[model] = max(cost, self._spend.dearest.get(model, 0.0))


def _max_tokens_advice(quote: Quote, left_usd: float) -> str:
    if not (quote.most_usd and quote.reply_usd):
        return ""
    fitting = int((left_usd - quote.most_usd + quote.reply_usd) / quote.reply_usd * quote.max_tokens)
    if fitting < _SHORTEST_REPLY:
        return ""
    return (
        f"; that allows for a reply of {quote.max_tokens:,} tokens, "
        f"so lowering the task's `max_tokens` to {fitting:,} or less would let it start"
    )


def assumed_cost(reserved_usd: float, known_usd: float | None, request_usd: float | None) -> float:
    """What a budget is charged for the unknown part of a try that broke off.

    A share may be the whole budget, so an agent that reports each request is charged for only one more.
    """
    return min(max(reserved_usd - (known_usd or 0.0), 0.0), request_usd or math.inf)


def price_advice(model: str) -> str:
    return (
        f"the back end reports no cost, and '{model}' has no price. In orchestrator.toml, under [prices.\"{model}\"], "
        "set `per_call` in dollars, or `input` and `output` in dollars per million tokens where tokens are reported."
    )
