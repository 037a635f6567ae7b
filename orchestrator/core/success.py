"""Whether a task that has succeeded is also verified, and if not, why."""

from orchestrator.core.events import TaskFinished
from orchestrator.core.evidence import Evidence, combined
from orchestrator.core.history import AttemptRecord, History
from orchestrator.core.tasks import SIGNALS, Task

_ON_THE_REPLY = ("schema", "matches", "function")


def succeeded(task: Task, attempt: AttemptRecord, history: History) -> TaskFinished:
    if attempt.work is not None:
        evidence = _final_evidence(task, attempt)
        why = _why_unverified(task, attempt, evidence or Evidence())
        where = (dict(attempt.work.files), history.branch, history.commit)
        return TaskFinished(task.name, "succeeded", why, not why, evidence, why, *where)
    if not task.checks:
        return TaskFinished(task.name, "succeeded", _denial(attempt) if attempt.denied else None)
    if task.checks[0].kind in SIGNALS and all(check.kind in SIGNALS for check in task.checks):
        return TaskFinished(task.name, "succeeded", unverified="its checks show only that the model was sure")
    if task.check_first and attempt.checks_only and all(check.kind in ("schema", "matches") for check in task.checks):
        why = "its checks on the reply passed before there was one"
        return TaskFinished(task.name, "succeeded", why, unverified=why)
    return TaskFinished(task.name, "succeeded", None, True)


def _final_evidence(task: Task, attempt: AttemptRecord) -> Evidence | None:
    """Where the commands ran again on a merged tree, that run stands for them."""
    if attempt.last.index != len(task.checks) or attempt.last.evidence is None:
        return attempt.all_evidence
    others = (each.evidence for each in attempt.checks[:-1] if task.checks[each.index or 0].files)
    return combined((*others, attempt.last.evidence))


def _why_unverified(task: Task, attempt: AttemptRecord, evidence: Evidence) -> str | None:
    """For a task in a worktree, where the claim is about the commit."""
    assert attempt.work is not None
    kinds = {check.kind for check in task.checks}
    if not kinds:
        return _denial(attempt) if attempt.denied else "it has no checks"
    if evidence.doubt:
        return evidence.doubt
    if evidence.shows_change or "agent" in kinds:
        return None
    if attempt.checks_only:
        return "its checks passed before any work"
    if kinds.issubset(_ON_THE_REPLY):
        # With no file changed, the reply is all that the user receives.
        return "its checks read only the reply, and not the files that it changed" if attempt.work.diff else None
    if not attempt.work.diff:
        return "its checks passed on an unchanged tree"
    if evidence.weakened:
        return f"no test needs the change: the work weakened {evidence.weakened}, which would now pass without it"
    if evidence.flaky:
        return f"no test needs the change, and a pass of {evidence.flaky} may be chance"
    return "no test needs the change: " + (evidence.note or "its checks pass without it too")


def _denial(attempt: AttemptRecord) -> str:
    return f"the agent was denied {', '.join(attempt.denied)}"
