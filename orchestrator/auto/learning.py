"""What came of AUTO's decisions: how often each slot passed first time, and how they were rated."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean

from msgspec import Struct
from msgspec.structs import asdict

from orchestrator.auto.decisions import GRADES, applied_request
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


class SlotStats(Placement, frozen=True):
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


class AutoRecord(Struct, frozen=True):
    decisions: int
    applied: int
    slots: list[SlotStats]
    # By preset, then by grade.
    ratings: Mapping[str, Mapping[Grade, int]]


def read_record(journal: Journal, run: str | None = None) -> AutoRecord:
    """Of one run, or of them all. Ratings count even when their run has been pruned."""
    decisions, firsts = 0, defaultdict[Placement, list[_FirstAttempt]](list)
    for name in (name for name in judged_runs(journal) if run in (None, name)):
        state = journal.state(name)
        for history in {id(one): one for one in (*state.by_digest.values(), *state.histories.values())}.values():
            if history.judgement:
                decisions += 1
                result = task_result(name, history)
                if request := applied_request(result):
                    firsts[_placement(history.judgement)].append(_first(result, request))

    ratings, by_preset = defaultdict[Placement, list[Rating]](list), defaultdict[str, list[Rating]](list)
    for rating in read_ratings(journal, run):
        ratings[placement := _placement(rating.judgement)].append(rating)
        by_preset[placement.preset].append(rating)
    order = (*SLOTS, None)
    placements = sorted({*firsts, *ratings}, key=lambda p: (p.family, p.preset, order.index(p.slot), repr(p)))
    slots = [_stats(placement, firsts[placement], ratings[placement]) for placement in placements]
    graded = {preset: _graded(by_preset[preset]) for preset in sorted(by_preset)}
    return AutoRecord(decisions, sum(stats.applied for stats in slots), slots, graded)


class _FirstAttempt(Struct, gc=False):
    """A first attempt, without its prompt and its reply."""

    passed: bool | None
    verified: bool
    cost_usd: float | None
    next_cost_usd: float | None


def _first(result: TaskResult, request: Attempt) -> _FirstAttempt:
    # One that paused for a person is not spent, and the same attempt is made again.
    ended = next((one for one in result.attempts if one.attempt == request.attempt and one.outcome), request)
    passed = {"success": True, "soft": False}.get(ended.outcome or "")
    climbed = next((one for one in result.attempts if one.attempt > ended.attempt and one.model != ended.model), None)
    return _FirstAttempt(
        passed, bool(passed and result.verified), ended.cost_usd, climbed.cost_usd if climbed else None
    )


def _placement(judgement: Judgement) -> Placement:
    slot = next((slot for slot in SLOTS if slot == judgement.choice("capability")), None)
    start = judgement.start.effort if judgement.start else None
    return Placement(judgement.family or "", judgement.preset or "", slot, judgement.rungs[0].model, start)


def _stats(placement: Placement, firsts: list[_FirstAttempt], ratings: list[Rating]) -> SlotStats:
    return SlotStats(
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
