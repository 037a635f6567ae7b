"""What came of AUTO's decisions: how often each slot passed first time, and how they were rated."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean

from msgspec import Struct
from msgspec.structs import asdict

from orchestrator.auto.decisions import GRADES, decision_of, first_request
from orchestrator.auto.ratings import Grade, Rating, judged_runs, read_ratings
from orchestrator.core.judgements import SLOTS, Judgement, Slot
from orchestrator.core.tasks import Effort
from orchestrator.journal.store import Journal
from orchestrator.results.values import Attempt, TaskResult, task_result


class Placement(Struct, frozen=True):
    """Decisions that were routed alike. `slot` is None where only the effort was judged, as in a conversation."""

    family: str
    preset: str
    slot: Slot | None
    model: str
    # The recommended effort that `depth` moved from.
    start: Effort | None


class Tally(Placement, frozen=True):
    """`tried` counts first attempts that passed or failed softly: a crash or a pause says nothing of the model."""

    applied: int
    tried: int
    passed: int
    # Passes that a check confirmed. The others rest on the agent's word.
    verified: int
    ratings: Mapping[Grade, int]
    # The mean cost of a first attempt, and of the first on another model among tasks that climbed.
    cost_usd: float | None
    next_cost_usd: float | None


class Record(Struct, frozen=True):
    decisions: int
    applied: int
    slots: list[Tally]
    # By preset, then by grade.
    ratings: Mapping[str, Mapping[Grade, int]]


def read_record(journal: Journal, run: str | None = None) -> Record:
    """Of one run, or of them all. Ratings count even when their run has been pruned."""
    decisions, firsts = 0, defaultdict[Placement, list[_First]](list)
    for name in (name for name in judged_runs(journal) if run in (None, name)):
        state = journal.state(name)
        for history in {id(one): one for one in (*state.by_digest.values(), *state.histories.values())}.values():
            result = task_result(name, history)
            decision, request = decision_of(result), first_request(result)
            decisions += decision is not None
            if decision and decision.applied and request and history.judgement:
                firsts[_placement(history.judgement)].append(_first(result, request))

    ratings, by_preset = defaultdict[Placement, list[Rating]](list), defaultdict[str, list[Rating]](list)
    for rating in read_ratings(journal, run):
        ratings[placement := _placement(rating.judgement)].append(rating)
        by_preset[placement.preset].append(rating)
    order = (*SLOTS, None)
    placements = sorted({*firsts, *ratings}, key=lambda p: (p.family, p.preset, order.index(p.slot), repr(p)))
    tallies = [_tally(placement, firsts[placement], ratings[placement]) for placement in placements]
    graded = {preset: _graded(by_preset[preset]) for preset in sorted(by_preset)}
    return Record(decisions, sum(tally.applied for tally in tallies), tallies, graded)


class _First(Struct, gc=False):
    """A first attempt, without its prompt and its reply."""

    passed: bool | None
    verified: bool
    cost_usd: float | None
    next_cost_usd: float | None


def _first(history: TaskResult, request: Attempt) -> _First:
    # One that paused for a person is not spent, and the same attempt is made again.
    ended = next((one for one in history.attempts if one.attempt == request.attempt and one.outcome), request)
    passed = {"success": True, "soft": False}.get(ended.outcome or "")
    climbed = next((one for one in history.attempts if one.attempt > ended.attempt and one.model != ended.model), None)
    return _First(passed, bool(passed and history.verified), ended.cost_usd, climbed.cost_usd if climbed else None)


def _placement(judgement: Judgement) -> Placement:
    slot = next((slot for slot in SLOTS if slot == judgement.choice("capability")), None)
    start = judgement.start.effort if judgement.start else None
    return Placement(judgement.family or "", judgement.preset or "", slot, judgement.rungs[0].model, start)


def _tally(placement: Placement, firsts: list[_First], ratings: list[Rating]) -> Tally:
    return Tally(
        **asdict(placement),
        applied=len(firsts),
        tried=sum(first.passed is not None for first in firsts),
        passed=sum(first.passed is True for first in firsts),
        verified=sum(first.verified for first in firsts),
        ratings=_graded(ratings),
        cost_usd=_mean(first.cost_usd for first in firsts),
        next_cost_usd=_mean(first.next_cost_usd for first in firsts),
    )


def _graded(ratings: Iterable[Rating]) -> dict[Grade, int]:
    counts = Counter(rating.grade for rating in ratings)
    return {grade: counts[grade] for grade in GRADES}


def _mean(costs: Iterable[float | None]) -> float | None:
    known = [cost for cost in costs if cost is not None]
    return round(fmean(known), 10) if known else None
