"""Where the money of some runs went, and whether escalation paid."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import fsum
from operator import attrgetter
from typing import Any, Literal

from msgspec import Struct

from orchestrator.auto.learning import Record
from orchestrator.core.judgements import AUTO_RULE
from orchestrator.tuning.estimates import Estimator, arrivals_of, workflow_edit
from orchestrator.tuning.intervals import Estimate, spanning
from orchestrator.tuning.ledger import EXPLORE, Bill, Climb, Course, Ledger
from orchestrator.tuning.tariffs import ListPrice


class Total(Struct, frozen=True):
    """`cost_usd` is None once a model has answered at an unknown price; `known_cost_usd` is then a lower bound."""

    calls: int
    cost_usd: float | None
    known_cost_usd: float
    unpriced_calls: int


class Balance(Struct, frozen=True, kw_only=True):
    """Spend against an estimate of the top model's. A saving is below zero for a loss, and has a 95% interval."""

    cost_usd: float
    top_cost_usd: float
    saved_usd: float
    saved_low_usd: float
    saved_high_usd: float
    # `unclear` while the interval holds zero.
    verdict: Literal["saving", "loss", "unclear"]


class LadderReport(Balance, frozen=True):
    """One agent on one ladder, over the tasks whose cost on the top model can be estimated."""

    agent: str
    ladder: tuple[str, ...]
    tasks: int
    escalation_rate: float
    # What would end a loss, unless AUTO chose the start.
    change: str | None
    rule: str


class Comparison(Balance, frozen=True):
    """Spend against sending each task straight to the top of its ladder. A task with no ladder is the same in both."""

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
    dearest: dict[str, float] = {}
    for bill in ledger.bills:
        if bill.cost_usd:
            dearest[bill.model] = max(bill.cost_usd, dearest.get(bill.model, 0))
    reports = (_ladder_report(course, climbs, estimator, dearest) for course, climbs in laddered.items())
    ladders = sorted(filter(None, reports), key=attrgetter("saved_usd"))
    comparable = Counter(_is_comparable(climb) for climbs in laddered.values() for climb in climbs)
    spent = whole.known_cost_usd - fsum(bill.paid_usd for bill in trials)
    judgements = [bill for bill in ledger.bills if bill.outcome == "judging"]
    judging = fsum(bill.paid_usd for bill in judgements)
    # A decision service that never gave a cost is taken to cost no more than a call to the cheapest model.
    top = spanning(spent - judging, spent - _most_usd(judgements, dearest, min(dearest.values(), default=0)))
    top = sum((Estimate(one.saved_usd, one.saved_low_usd, one.saved_high_usd) for one in ladders), top)
    comparison = Comparison(ladders, round(judging, 10), **_balance(spent, top))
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


def _ladder_report(
    course: Course, climbs: list[Climb], estimator: Estimator, dearest: Mapping[str, float]
) -> LadderReport | None:
    comparable, last = list(filter(_is_comparable, climbs)), len(course.models) - 1
    if not (priced := [climb for climb in comparable if climb.priced]):
        return None
    projection = estimator.project(priced, last)
    known = [climb for climb, cost in zip(priced, projection.costs, strict=True) if cost is not None]
    if not known:
        return None
    spent, top = estimator.project(known, 0).total.value, projection.total
    usual, estimated = top.high / len(known), set(map(id, known))
    top = sum((_left_out(climb, dearest, usual) for climb in comparable if id(climb) not in estimated), top)
    balance = _balance(spent, top)
    change = None
    if balance["verdict"] == "loss" and course.rule != AUTO_RULE:
        middles = {start: estimator.project(known, start) for start in range(1, last)}
        totals = {start: one.total.value for start, one in middles.items() if None not in one.costs}
        totals[last] = top.value
        best = min(totals, key=totals.__getitem__)
        change = workflow_edit((climb.task for climb in known), course.models[best], course.tier_of(best))
    return LadderReport(
        course.agent, course.models, len(known), _escalation_rate(known), change, course.rule, **balance
    )


def _left_out(climb: Climb, dearest: Mapping[str, float], top_call_usd: float) -> Estimate:
    """What a task with no estimate adds to the interval: it may have wasted all that it spent, or saved a call."""
    wasted = _most_usd(climb.calls, dearest, top_call_usd)
    return Estimate(0, -wasted, 0 if _reached_top(climb) else top_call_usd)


def _balance(spent: float, top: Estimate) -> dict[str, Any]:
    """The fields of `Balance`."""
    saved, low, high = (round(cost - spent, 10) for cost in (top.value, top.low, top.high))
    return {
        "cost_usd": round(spent, 10),
        "top_cost_usd": round(top.value, 10),
        "saved_usd": saved,
        "saved_low_usd": low,
        "saved_high_usd": high,
        "verdict": "saving" if low > 0 else "loss" if high < 0 else "unclear",
    }


def _most_usd(bills: Iterable[Bill], dearest: Mapping[str, float], otherwise: float) -> float:
    """A call of unknown cost counts as its model's dearest."""
    return fsum(dearest.get(bill.model, otherwise) if bill.cost_usd is None else bill.cost_usd for bill in bills)


def _is_comparable(climb: Climb) -> bool:
    """Giving up early is no saving."""
    return climb.status == "succeeded" or _reached_top(climb)


def _reached_top(climb: Climb) -> bool:
    return len(arrivals_of(climb)) == len(climb.course.models)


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
