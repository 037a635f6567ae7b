"""Reading an executor's summary file. It can fail or pause an attempt, but is never evidence of success."""

from pathlib import Path

from orchestrator.core.calls import Call
from orchestrator.core.errors import InputError
from orchestrator.core.extensions import Extension
from orchestrator.core.findings import Finding
from orchestrator.gsd.folders import Phase


def summary_finding(cwd: Path, plan: str) -> Finding | None:
    """A finding if the plan's summary in `cwd` is unreadable, or reports a failure or a halt."""
    file = cwd / plan
    phase = Phase(file.parents[1] if file.parent.name == "plans" else file.parent)
    try:
        name = next((name for name, path in phase.plans.items() if path == file), "")
        outcome = phase.outcome(name)
    except InputError as error:
        return Finding("INCONCLUSIVE", "its summary cannot be read", str(error))
    if outcome in (None, "done"):
        return None
    summary = phase.summary_path(name).relative_to(cwd)
    if outcome == "halted":
        question = f"The executor stopped on purpose: {summary} says `status: halted`. Read it, and say how to go on."
        return Finding("NEEDS_HUMAN", "its summary says `status: halted`", question)
    said = "`status: blocked`" if outcome == "blocked" else "`Self-Check: FAILED`"
    details = f"{summary} says {said}. Finish the plan, and then bring the summary up to date."
    return Finding("FLAG", f"its summary says {said}", details)


class PlanSummary(Extension):
    """A task's extra is the path of the plan that it carries out."""

    def review(self, plan: str, call: Call, /) -> Finding | None:
        return summary_finding(Path(call.cwd or "."), plan)

    def report_files(self, plan: str, /) -> list[str]:
        return [f"{Path(plan).parent}/*summary*.md"]


EXTENSION = PlanSummary()
