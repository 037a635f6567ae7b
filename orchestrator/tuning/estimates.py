"""What tasks would have cost had they started higher up their ladder.

Stronger models see only the tasks that weaker ones failed, so their average cost and pass rate say little about the
rest. A task that got to a rung counts what it really cost from there on. A task that ended below it counts as ending
there in one call, priced from that task's own last call.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import combinations

from orchestrator.core.calls import Usage
from orchestrator.core.tasks import Tier
from orchestrator.tuning.ledger import Bill, Climb

ListPrice = Callable[[str, Usage | None], float | None]

# With this many tasks seen on two models, their measured costs outrank the price list: models differ in wordiness.
_ENOUGH_PAIRS = 5
_MOST_NAMES = 5


class Estimator:
    def __init__(self, climbs: Iterable[Climb], list_price: ListPrice) -> None:
        self._list_price = list_price
        # For two models: the tasks that both answered, and what each charged for them.
        self._pairs: dict[tuple[str, str], list[float]] = defaultdict(lambda: [0, 0.0, 0.0])
        for climb in climbs:
            firsts = {bill.model: bill.cost_usd for bill in reversed(climb.attempts) if bill.answered}
            for (high, high_usd), (low, low_usd) in combinations(firsts.items(), 2):
                if low_usd is not None and high_usd is not None:
                    pair = self._pairs[low, high]
                    pair[:] = pair[0] + 1, pair[1] + low_usd, pair[2] + high_usd

    def costs(self, climb: Climb) -> list[float | None]:
        """The task's cost, checkers included, from each model of its ladder. The first is what it did cost."""
        models, last = climb.course.models, climb.attempts[-1]
        if not climb.priced:
            return [None] * len(models)
        paid = [bill.paid_usd for bill in climb.attempts]
        arrivals = arrivals_of(climb)
        costs: list[float | None] = [sum(paid[arrival:]) for arrival in arrivals]
        for model in models[len(arrivals) :]:
            call = self._on(model, last)
            costs.append(None if call is None else call + last.checks_usd)
        return costs

    def _on(self, model: str, bill: Bill) -> float | None:
        count, low_usd, high_usd = self._pairs.get((bill.model, model), (0, 0.0, 0.0))
        if count < _ENOUGH_PAIRS and (listed := self._list_price(model, bill.usage)) is not None:
            return listed
        if low_usd:
            return (bill.cost_usd or 0.0) * high_usd / low_usd
        return high_usd / count if count else None


def arrivals_of(climb: Climb) -> list[int]:
    """For each model of the ladder that the task got to, its first attempt there or above."""
    models, arrivals = climb.course.models, [0]
    for at, bill in enumerate(climb.attempts):
        if bill.model in models:
            arrivals += [at] * (models.index(bill.model) + 1 - len(arrivals))
    return arrivals


def workflow_edit(tasks: Iterable[str], model: str, tier: Tier | None) -> str:
    """The edit that makes these tasks start on a model, which fills `tier` or else is a rung of their own ladder."""
    names = sorted({task.partition("[")[0] for task in tasks})
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    where = f"{'task' if len(names) == 1 else 'tasks'} {', '.join(names[:_MOST_NAMES])}{more}"
    return f"set `tier: {tier}` on {where}" if tier else f"begin the `ladder` of {where} at {model}"
