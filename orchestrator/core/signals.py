"""The checks `confidence` and `agree`, which ask how sure a model is and not whether it is right."""

from collections.abc import Mapping

from msgspec.structs import replace

from orchestrator.core.answers import is_same
from orchestrator.core.findings import PASSED, Finding, one_line
from orchestrator.core.history import AttemptRecord
from orchestrator.core.routes import Ladder, Route
from orchestrator.core.samples import MATCH_TOP
from orchestrator.core.steps import AGREE
from orchestrator.core.tasks import SIGNALS, Check, Task


def signal_label(check: Check) -> str:
    if isinstance(check.confidence, int | float):
        return f"confidence {check.confidence:g}"
    return f"agree {check.agree}" if check.agree else "confidence"


def confidence_finding(task: Task, check: Check, attempt: AttemptRecord) -> Finding:
    least = check.confidence
    if isinstance(least, Mapping):
        # Under `match_top` a rung may have been passed over, so the attempt's number says nothing.
        rungs = () if task.match_top else task.ladder or ()
        written = rungs[min(attempt.attempt, len(rungs) - 1)].model if rungs else attempt.model
        least = least.get(written, least.get(attempt.model))
    if least is None or (attempt.confidence is not None and attempt.confidence >= least):
        return PASSED
    if attempt.confidence is None:
        return Finding("INCONCLUSIVE", "the reply gave no confidence")
    return Finding("INCONCLUSIVE", f"its confidence of {attempt.confidence:.6g} is below {least:g}")


def repeats_left(check: Check, index: int, attempt: AttemptRecord) -> int:
    return (check.agree or 1) - 1 - sum(each.index == index for each in attempt.checks)


def repeat_route(ladder: Ladder, attempt: AttemptRecord) -> Route:
    """The attempt's own route, whatever has happened to the config since."""
    same = (route for route in (*ladder.routes, *ladder.fallbacks) if route.model == attempt.model)
    route = next(same, None) or Route(attempt.model)
    return replace(route, effort=attempt.effort, rule=AGREE, tier=attempt.tier, backend=attempt.backend)


def agreement_finding(task: Task, first: str, repeat: str, own: Finding) -> Finding:
    """`own` is what the repeat says of itself."""
    if own.verdict not in (None, "PASS"):
        return Finding("INCONCLUSIVE", one_line(f"a repeat gave no answer: {own.reason}"))
    if is_same(task, first, repeat):
        return PASSED
    return Finding("INCONCLUSIVE", one_line(f"a repeat gave another answer: {repeat}"))


def is_doubt(task: Task, last: AttemptRecord) -> bool:
    """Whether an attempt fell short on a signal alone. The next rung is told nothing, so that it answers by itself."""
    if last.index is None:
        return False
    return last.check == MATCH_TOP or (last.index < len(task.checks) and task.checks[last.index].kind in SIGNALS)
