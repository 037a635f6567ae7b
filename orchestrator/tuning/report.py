"""Where the money of some runs went, and whether escalation paid."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import fsum
from operator import attrgetter
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict

from orchestrator.auto.learning import AutoRecord
from orchestrator.core.budget import Spend
from orchestrator.core.judgements import AUTO_RULE
from orchestrator.core.samples import MATCH_TOP
from orchestrator.results.intervals import Estimate, spanning
from orchestrator.results.ledger import EXPLORE, CallCost, LadderUsed, Ledger, TaskRecord, spend_of
from orchestrator.tuning.estimates import Estimator, arrivals_of, project_sampled, workflow_edit
from orchestrator.tuning.tariffs import ListPrice


class Total(Struct, frozen=True):
    """`cost_usd` is None where it is unknown, by the same rule as a run's. `known_cost_usd` is a lower bound."""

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
    # What would end a loss, unless AUTO or `match_top` chose the rungs.
    change: str | None
    rule: str


class Comparison(Balance, frozen=True):
    """Spend against sending each task straight to the top of its ladder. A task with no ladder is the same in both."""

    ladders: list[LadderReport]
    # Counted against the saving, since going straight to the top needs no decision service.
    judging_usd: float
    # The rest of `cost_usd`: calls with no ladder or no estimate, which count the same on both sides.
    other_usd: float
    estimate: bool = True


class Caching(Struct, frozen=True):
    """`saved_usd` is against the same tokens at the plain rate, after what the writes added."""

    saved_usd: float
    read_tokens: int
    written_tokens: int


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
    auto: AutoRecord | None
    # Calls that had no known cost when they were made, and are counted at today's prices.
    repriced_calls: int = 0
    # None when no call to a model's API used the prompt cache.
    caching: Caching | None = None


def report(ledger: Ledger, list_price: ListPrice, auto: AutoRecord | None = None) -> Report:
    by_ladder = ledger.by_ladder()
    tasks = [record for records in by_ladder.values() for record in records]
    trials = [call for record in ledger.tasks if record.ladder.rule == EXPLORE for call in record.attempts]
    whole, exploring = _total(ledger.calls, ledger.spend), _total(trials)

    estimator = Estimator(tasks, list_price)
    laddered = {
        ladder: records for ladder, records in by_ladder.items() if len(ladder.models) > 1 or ladder.rule == MATCH_TOP
    }
    dearest: dict[str, float] = {}
    for call in ledger.calls:
        if call.cost_usd:
            dearest[call.model] = max(call.cost_usd, dearest.get(call.model, 0))
    reports = (_ladder_report(ladder, records, estimator, dearest) for ladder, records in laddered.items())
    ladders = sorted(filter(None, reports), key=attrgetter("saved_usd"))
    comparable = Counter(_is_comparable(record) for records in laddered.values() for record in records)
    spent = whole.known_cost_usd - fsum(call.paid_usd for call in trials)
    judgements = [call for call in ledger.calls if call.outcome == "judging"]
    judging = fsum(call.paid_usd for call in judgements)
    # A decision service that never gave a cost is taken to cost no more than a call to the cheapest model.
    top = spanning(spent - judging, spent - _most_usd(judgements, dearest, min(dearest.values(), default=0)))
    top = sum((Estimate(one.saved_usd, one.saved_low_usd, one.saved_high_usd) for one in ladders), top)
    other = max(spent - judging - fsum(one.cost_usd for one in ladders), 0.0)
    comparison = Comparison(ladders, round(judging, 10), round(other, 8), **_balance(spent, top))
    return Report(
        **asdict(whole),
        runs=ledger.runs,
        tasks=dict(Counter(record.status for record in tasks)),
        by_agent=_totals(ledger.calls, attrgetter("agent")),
        by_model=_totals(ledger.calls, attrgetter("model")),
        by_outcome=_totals(ledger.calls, attrgetter("outcome")),
        escalation_rate=_escalation_rate(tasks) if tasks else None,
        rejected=_total([call for record in tasks for call in record.attempts if call.outcome == "soft"]),
        exploring=exploring,
        always_top=comparison if ladders else None,
        unestimated=comparable[True] - sum(one.tasks for one in ladders),
        cut_short=comparable[False],
        auto=auto,
        caching=_caching(ledger.calls),
    )


def _caching(calls: Sequence[CallCost]) -> Caching | None:
    if not (cached := [(call.cache_saved_usd, call.usage) for call in calls if call.cache_saved_usd and call.usage]):
        return None
    read, written = zip(*((usage.cache_read_tokens, usage.cache_write_tokens) for _, usage in cached), strict=True)
    return Caching(round(fsum(saved for saved, _ in cached), 10), sum(read), sum(written))


def _ladder_report(
    ladder: LadderUsed, records: list[TaskRecord], estimator: Estimator, dearest: Mapping[str, float]
) -> LadderReport | None:
    comparable, last = list(filter(_is_comparable, records)), len(ladder.models) - 1
    if not (priced := [record for record in comparable if record.priced]):
        return None
    # An `agree` check is there to decide on a climb, so the top model alone would not be asked twice.
    projection = project_sampled(priced) if ladder.rule == MATCH_TOP else estimator.project(priced, last, False)
    known = [record for record, cost in zip(priced, projection.costs, strict=True) if cost is not None]
    if not known:
        return None
    spent, top = estimator.project(known, 0).total.value, projection.total
    usual, estimated = top.high / len(known), set(map(id, known))
    top = sum((_left_out(record, dearest, usual) for record in comparable if id(record) not in estimated), top)
    balance = _balance(spent, top)
    change = None
    if balance["verdict"] == "loss" and ladder.rule not in (AUTO_RULE, MATCH_TOP):
        middles = {start: estimator.project(known, start) for start in range(1, last)}
        totals = {start: one.total.value for start, one in middles.items() if None not in one.costs}
        totals[last] = top.value
        best = min(totals, key=totals.__getitem__)
        change = workflow_edit((record.task for record in known), ladder.models[best], ladder.tier_of(best))
        if best == last and any(call.repeats for record in known for call in record.attempts):
            change += ", and take out the `agree` check"
    return LadderReport(
        ladder.agent, ladder.models, len(known), _escalation_rate(known), change, ladder.rule, **balance
    )


def _left_out(record: TaskRecord, dearest: Mapping[str, float], top_call_usd: float) -> Estimate:
    """What a task with no estimate adds to the interval: it may have wasted all that it spent, or saved a call."""
    wasted = _most_usd(record.calls, dearest, top_call_usd)
    return Estimate(0, -wasted, 0 if _reached_top(record) else top_call_usd)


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


def _most_usd(calls: Iterable[CallCost], dearest: Mapping[str, float], otherwise: float) -> float:
    """A call of unknown cost counts as its model's dearest."""
    return fsum(dearest.get(call.model, otherwise) if call.cost_usd is None else call.cost_usd for call in calls)


def _is_comparable(record: TaskRecord) -> bool:
    """Giving up early is no saving."""
    return record.status == "succeeded" or _reached_top(record)


def _reached_top(record: TaskRecord) -> bool:
    if record.ladder.rule == MATCH_TOP:
        return len(record.attempts) > record.below_top
    return len(arrivals_of(record)) == len(record.ladder.models)


def _escalation_rate(records: Sequence[TaskRecord]) -> float:
    """Sampled items climb on purpose, and are left out."""
    escalated = [record.escalated for record in records if not record.sampled]
    return sum(escalated) / max(len(escalated), 1)


def _total(calls: Sequence[CallCost], spend: Spend | None = None) -> Total:
    spend = spend or spend_of(calls)
    return Total(len(calls), spend.cost_usd, round(spend.known_usd, 10), spend.unpriced_calls)


def _totals(calls: Sequence[CallCost], key: Callable[[CallCost], str]) -> dict[str, Total]:
    """The dearest first."""
    groups = defaultdict(list)
    for call in calls:
        groups[key(call)].append(call)
    totals = {name: _total(group) for name, group in sorted(groups.items())}
    return dict(sorted(totals.items(), key=lambda item: -item[1].known_cost_usd))
