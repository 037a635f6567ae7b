"""Where the money of some runs went, and whether escalation paid."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from math import fsum
from operator import attrgetter

from msgspec import Struct

from orchestrator.auto.learning import Record
from orchestrator.core.judgements import AUTO_RULE
from orchestrator.tuning.estimates import Estimator, ListPrice, arrivals_of, workflow_edit
from orchestrator.tuning.ledger import EXPLORE, Bill, Climb, Course, Ledger


class Total(Struct, frozen=True):
    """`cost_usd` is None once a model has answered at an unknown price; `known_cost_usd` is then a lower bound."""

    calls: int
    cost_usd: float | None
    known_cost_usd: float
    unpriced_calls: int


class LadderReport(Struct, frozen=True):
    """One agent on one ladder, over the tasks whose cost on the top model can be estimated."""

    agent: str
    ladder: tuple[str, ...]
    tasks: int
    escalation_rate: float
    cost_usd: float
    top_cost_usd: float
    # Below zero for a loss, and then `change` says what would end it, unless AUTO chose the start.
    saved_usd: float
    change: str | None
    rule: str


class Comparison(Struct, frozen=True):
    """Spend against sending each task straight to the top of its ladder. A task with no ladder is the same in both."""

    cost_usd: float
    top_cost_usd: float
    saved_usd: float
    ladders: list[LadderReport]
    # Counted against the saving, since going straight to the top needs no decision service.
    judging_usd: float
    estimate: bool = True


class Report(Total, frozen=True):
    runs: int
    # Those that a model worked on, by status. Trials are not tasks: they count only towards spend.
    tasks: dict[str, int]
    by_agent: dict[str, Total]
    by_model: dict[str, Total]
    by_outcome: dict[str, Total]
    escalation_rate: float | None
    rejected: Total
    exploring: Total
    # None when no task had a ladder, or none could be estimated.
    always_top: Comparison | None
    # Tasks with a ladder that the comparison counts the same on both sides: for want of a price, or because they
    # stopped below the top without succeeding.
    unestimated: int
    cut_short: int
    # None when nothing was judged or rated.
    auto: Record | None


def report(ledger: Ledger, list_price: ListPrice, auto: Record | None = None) -> Report:
    courses = ledger.by_course()
    work = [climb for climbs in courses.values() for climb in climbs]
    trials = [bill for climb in ledger.climbs if climb.course.rule == EXPLORE for bill in climb.attempts]
    whole, exploring = _total(ledger.bills), _total(trials)

    estimator = Estimator(work, list_price)
    laddered = {course: climbs for course, climbs in courses.items() if len(course.models) > 1}
    ladders = [found for course, climbs in laddered.items() if (found := _ladder_report(course, climbs, estimator))]
    comparable = Counter(_is_comparable(climb) for climbs in laddered.values() for climb in climbs)
    spent = whole.known_cost_usd - fsum(bill.paid_usd for bill in trials)
    judging = fsum(bill.paid_usd for bill in ledger.bills if bill.outcome == "judging")
    saved = fsum(ladder.saved_usd for ladder in ladders) - judging
    ladders.sort(key=attrgetter("saved_usd"))
    comparison = Comparison(round(spent, 10), round(spent + saved, 10), round(saved, 10), ladders, round(judging, 10))
    return Report(
        whole.calls,
        whole.cost_usd,
        whole.known_cost_usd,
        whole.unpriced_calls,
        runs=ledger.runs,
        tasks=dict(Counter(climb.status for climb in work)),
        by_agent=_totals(ledger.bills, attrgetter("agent")),
        by_model=_totals(ledger.bills, attrgetter("model")),
        by_outcome=_totals(ledger.bills, attrgetter("outcome")),
        escalation_rate=_escalation_rate(work) if work else None,
        rejected=_total([bill for climb in work for bill in climb.attempts if bill.outcome == "soft"]),
        exploring=exploring,
        always_top=comparison if ladders else None,
        unestimated=comparable[True] - sum(ladder.tasks for ladder in ladders),
        cut_short=comparable[False],
        auto=auto,
    )


def _ladder_report(course: Course, climbs: list[Climb], estimator: Estimator) -> LadderReport | None:
    known = [
        (climb, costs) for climb in filter(_is_comparable, climbs) if (costs := estimator.costs(climb))[-1] is not None
    ]
    if not known:
        return None
    climbs = [climb for climb, _ in known]
    columns = enumerate(zip(*(costs for _, costs in known), strict=True))
    totals = {start: round(fsum(column), 10) for start, column in columns if None not in column}
    spent, top = totals[0], totals[len(course.models) - 1]
    change = None
    if spent > top and course.rule != AUTO_RULE:
        best = min(totals, key=totals.__getitem__)
        change = workflow_edit((climb.task for climb in climbs), course.models[best], course.tier_of(best))
    rate, saved = _escalation_rate(climbs), round(top - spent, 10)
    return LadderReport(course.agent, course.models, len(climbs), rate, spent, top, saved, change, course.rule)


def _is_comparable(climb: Climb) -> bool:
    """Giving up early is no saving."""
    return climb.status == "succeeded" or len(arrivals_of(climb)) == len(climb.course.models)


def _escalation_rate(climbs: Sequence[Climb]) -> float:
    return sum(any(bill.escalated for bill in climb.attempts) for climb in climbs) / len(climbs)


def _total(bills: Sequence[Bill]) -> Total:
    known = round(fsum(bill.cost_usd or 0.0 for bill in bills), 10)
    unpriced = [bill for bill in bills if bill.cost_usd is None]
    # A call that failed often comes with no bill at all, which leaves the cost of the others no less known.
    unknown = any(bill.answered for bill in unpriced) or 0 < len(bills) == len(unpriced)
    return Total(len(bills), None if unknown else known, known, len(unpriced))


def _totals(bills: Sequence[Bill], key: Callable[[Bill], str]) -> dict[str, Total]:
    """The dearest first."""
    groups = defaultdict(list)
    for bill in bills:
        groups[key(bill)].append(bill)
    totals = {name: _total(group) for name, group in sorted(groups.items())}
    return dict(sorted(totals.items(), key=lambda item: -item[1].known_cost_usd))
