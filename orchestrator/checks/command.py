"""`command`: a program that gets the reply on stdin, and must exit with the expected code."""

import posixpath
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING

from orchestrator.checks.protocol import CheckInput
from orchestrator.checks.shell import argv_of_check, line_of
from orchestrator.checks.wrappers import lines_behind, wrappers_in
from orchestrator.core.errors import CallError, NotReadyError
from orchestrator.core.findings import PASSED, Finding
from orchestrator.core.renames import Changes
from orchestrator.core.tasks import Check
from orchestrator.processes.children import argv_of, run_process
from orchestrator.processes.machine import unhindered
from orchestrator.results.causes import error_line
from orchestrator.results.words import without_colour
from orchestrator.workflow.templates import is_template

if TYPE_CHECKING:
    from orchestrator.checks.runners import TestReport

# A shell's exit codes for a program that it cannot execute or find.
_CANNOT_START = (126, 127)
# The first word of a shell line that has no fallback for it and does not define it.
_FIRST_WORD = re.compile(r"\s*([\w./+-]+)(?:\s|$)(?!\s*\(|.*\|\|)", re.DOTALL)
_LEADING_CD = re.compile(r"^cd \S+ *&& *")
_SEQUENCE = re.compile(r"&&|\n")
# The line in which a test runner or a linter sums up, which says more than any one error above it.
_TOTALS = re.compile(r"\b\d+ (?:failed|failing|failures?|passed|errors?|problems?)\b|^FAIL(?:ED)?\b")
# A file that is run, by itself or by an interpreter, and whose exit code counts. One that feeds a pipe is under test.
_SCRIPT = re.compile(
    r"(?:^|[;&|\n])\s*(?:\w+=\S*\s+)*(?:uv run\s+)?"
    r"(?:(?:\S*/)?(?:(?:ba|z)?sh|python[\d.]*|node|ruby|perl)\s+(?:-\w+\s+)*)?"
    r"([\w./-]+)(?![\w./-]|[^;&|\n]*\|(?!\||\s*(?:tee|tail|head)\b))"
)


def rendered_command(check: Check, render: Callable[[str], str]) -> str | list[str]:
    """A shell line is never a template, so nothing that an agent or a data file says can become part of one."""
    return check.command if isinstance(check.command, str) else [render(word) for word in check.command or ()]


def shown(command: str | Sequence[str]) -> str:
    """A command as someone would type it, without the wrapper that gives a plan's line its `pipefail`."""
    return line_of(command) or shlex.join(command)


def label(check: Check) -> str:
    return shown(check.command or ())


def verify(check: Check, cwd: str) -> None:
    if isinstance(check.command, str):
        first = _FIRST_WORD.match(check.command)
        program = first[1] if first else ""
    else:
        program = next(iter(check.command or ()), "")
    # The task itself may make a program that is named by a relative path.
    if not program or is_template(program) or program.find("/") > 0:
        return
    if shutil.which(program) or (isinstance(check.command, str) and _is_shell_word(program)):
        return
    advice = "Give each argument its own item in the list" if " " in program else "Install it, or put it on PATH"
    raise NotReadyError(f"the check's program '{program}' was not found. {advice}.")


async def run(check: Check, given: CheckInput) -> Finding:
    command = rendered_command(check, given.render)
    finished = await unhindered(
        partial(run_process, argv_of_check(command), stdin=given.output, cwd=given.cwd, env=given.env),
        lambda done: None if done.returncode == check.exit_code else done.stdout + done.stderr,
        given.cwd,
        given.env.get("ORCHESTRATOR_CHECKOUT"),
    )
    _require_start(check, command, finished.returncode, finished.stderr.strip())
    if finished.returncode == check.exit_code:
        return PASSED
    stdout, stderr = finished.stdout.strip(), finished.stderr.strip()
    # Test runners end stdout with the line that sums them up, whatever warnings went to stderr.
    last_line = (stdout or stderr).rpartition("\n")[2]
    return _failure(check, finished.returncode, "\n".join(filter(None, (stdout, stderr))), last_line)


async def run_for_tests(check: Check, given: CheckInput) -> "TestReport":
    """As `run`, with the result of each test where the command has such."""
    from orchestrator.checks.runners import run_tests

    command = rendered_command(check, given.render)
    report = await unhindered(
        partial(run_tests, argv_of_check(command), stdin=given.output, cwd=given.cwd, env=given.env, junit=check.junit),
        # A runner that could not write its results leaves a note, and less evidence.
        lambda done: None if done.returncode == check.exit_code and not done.note else done.log,
        given.cwd,
        given.env.get("ORCHESTRATOR_CHECKOUT"),
    )
    _require_start(check, command, report.returncode, report.log)
    return report


def finding_of(check: Check, report: "TestReport") -> Finding:
    """What the exit code alone says."""
    if report.returncode == check.exit_code:
        return PASSED
    return _failure(check, report.returncode, report.log, report.last_line)


def goes_on_after_a_pass(check: Check) -> bool:
    """Whether a failure may keep a later part of the command from running."""
    return bool(_SEQUENCE.search(_LEADING_CD.sub("", label(check).strip())))


def may_run_tools(check: Check) -> bool:
    """False if the command is made only of programs such as `grep` and `test`."""
    from orchestrator.checks.runners.reach import may_run_tests

    return may_run_tests(argv_of(check.command or ""), line_of(check.command or ""))


def lines_of(check: Check, given: CheckInput) -> list[str]:
    """The command, and then the text of the `make` targets, `package.json` scripts and `.sh` files that it calls."""
    lines = lines_behind(shown(rendered_command(check, given.render)), wrappers_in(given.cwd), prerequisites=True)
    scripts = {Path(given.cwd, found[1]) for line in lines for found in _SCRIPT.finditer(line)}
    return lines + [file.read_text(errors="replace") for file in scripts if file.suffix == ".sh" and file.is_file()]


def own_scripts(
    check: Check, given: CheckInput, changes: Changes, prerequisites: bool = False
) -> dict[str, bytes | None]:
    """The changed files that the command runs as its test, itself or through `make` or `npm`, in their final text."""
    line = _LEADING_CD.sub("", shown(rendered_command(check, given.render)).strip())
    lines = lines_behind(line, wrappers_in(given.cwd), prerequisites) if changes else []
    scripts = {posixpath.normpath(found[1]) for each in lines for found in _SCRIPT.finditer(each)}
    return {path: new for path, (_, new) in changes.items() if any(f"/{path}".endswith(f"/{s}") for s in scripts)}


def earlier_wrappers(check: Check, given: CheckInput, changes: Changes) -> dict[str, bytes]:
    """The earlier text of the shell scripts, Makefile or package.json in which the work changed what the check runs."""
    scripts = own_scripts(check, given, changes, prerequisites=True)
    found = {path: old for path in scripts if path.endswith(".sh") and (old := changes[path][0])}
    line, now = shown(rendered_command(check, given.render)), wrappers_in(given.cwd)
    folder = posixpath.relpath(given.cwd, given.env["ORCHESTRATOR_WORKTREE"])
    for name in now:
        path = posixpath.normpath(posixpath.join(folder, name))
        if old := changes.get(path, (None, None))[0]:
            before = lines_behind(line, now | {name: old}, prerequisites=True)
            if not set(before).issubset(lines_behind(line, now, prerequisites=True)):
                found[path] = old
    return found


def _require_start(check: Check, command: str | Sequence[str], code: int, error: str) -> None:
    argv = argv_of_check(command)
    if code != check.exit_code and code in _CANNOT_START and argv[0].endswith("sh") and "-c" in argv[1:2]:
        line = command if isinstance(command, str) else shlex.join(command)
        raise CallError(f"cannot start `{line}`: {error or f'exit code {code}'}")


def _failure(check: Check, code: int, printed: str, last_line: str) -> Finding:
    ending = f"was killed by signal {-code}" if code < 0 else f"exited with {code}"
    if check.exit_code:
        ending += f", not {check.exit_code}"
    name = check.name or shorten(label(check), 60, placeholder=" …")
    # As written, not as rendered: an argument may be the expected answer.
    details = f"The check `{check.runs_as or label(check)}` {ending}." + (printed and f" It printed:\n{printed}")
    cause = without_colour(last_line)
    if not _TOTALS.search(cause):
        cause = error_line(printed.splitlines(), "Traceback (most recent call last)" in printed) or cause
    return Finding("FLAG", f"`{name}` {ending}{cause and f': {cause}'}", details)


@lru_cache
def _is_shell_word(word: str) -> bool:
    """Whether the shell has this built in, as it has `cd` and `if`."""
    asked = subprocess.run(["/bin/sh", "-c", 'command -v -- "$0"', word], env={"PATH": ""}, capture_output=True)
    return asked.returncode == 0
