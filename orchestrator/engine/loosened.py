"""Whether a check passes only because the work made it less strict."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from orchestrator.checks import CheckInput, command
from orchestrator.checks.loosening import earlier_settings, without_suppressions
from orchestrator.core.comparison import Question, Results, matcher
from orchestrator.core.errors import CallError
from orchestrator.core.evidence import group_of
from orchestrator.core.findings import Edits
from orchestrator.core.renames import Changes
from orchestrator.core.tasks import Check
from orchestrator.engine.check_runs import CheckRuns
from orchestrator.git.command import Git, blocking
from orchestrator.git.protocol import WorkDir

_Overlay = Mapping[str, bytes | None]


async def doubt_about_loosening(
    runs: CheckRuns, index: int, work: Edits, place: WorkDir, reply: str, question: Question, changes: Changes
) -> str:
    """Run a check that has passed again, with all that may have loosened it undone. Returns why it then fails.

    One run undoes it all, since either of two changes may be enough to hide a fault.
    """
    check = runs.task.checks[index]
    if not (changes and command.may_run_tools(check)):
        return ""
    undone = await blocking(_undone, check, runs.given(place, reply), work.base, question.before, changes)
    if not (overlay := {path: text for files in undone.values() for path, text in files.items()}):
        return ""
    earlier = [other for other in range(index) if runs.task.checks[other].command]
    with suppress(CallError):
        results = (await runs.alone_on(work.commit, overlay, index, reply, earlier)).results
        if results.passed or _only_excused_tests_fail(question, results):
            return ""
    what = " and ".join(f"{change} in {group_of(files)}" for change, files in undone.items() if files)
    return f"the work {what}, and `{question.name}` fails without that"


def _undone(check: Check, given: CheckInput, base: str, before: Results, changes: Changes) -> dict[str, _Overlay]:
    """The files that undo each kind of change, by the words for it."""
    tree, lines = Path(given.env["ORCHESTRATOR_WORKTREE"]), command.lines_of(check, given)
    comments = without_suppressions(changes, before.own_outcome == "failed")
    settings = earlier_settings(changes, lines, tree, Path(given.cwd), base, Git(tree).paths)
    # A script that failed as a whole is the test that the work fixed, so it has a run of its own later.
    runs_now = comments or settings or before.passed or before.tests
    return {
        "turned a tool off with comments": comments,
        "changed a tool's settings": settings,
        "changed what the check runs": command.earlier_wrappers(check, given, changes) if runs_now else {},
    }


def _only_excused_tests_fail(question: Question, results: Results) -> bool:
    """Those that fail on the work too, are flaky, or may be taken out, which settings can do."""
    excused = matcher((*question.removable, *question.ignored))
    failed, known = _failed(results), {*question.flaky, *_failed(question.after)}
    return bool(failed) and all(test in known or excused(test, file) for test, file in failed.items())


def _failed(results: Results) -> dict[str, str | None]:
    return {test: result.file for test, result in (results.tests or {}).items() if result.outcome == "failed"}
