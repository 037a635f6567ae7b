"""Running a command, and gathering the results of the runners that it started."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from orchestrator.checks.runners.junit import read_junit, stamps
from orchestrator.checks.runners.reach import hooked, may_run_tests
from orchestrator.checks.runners.records import read_record
from orchestrator.checks.runners.report import Suite, TestReport, UnreadableError, results_of
from orchestrator.checks.shell import line_of
from orchestrator.processes.children import Finished, run_process

# The closing lines of pytest, Jest, Vitest, cargo and go.
_SUMMARY = re.compile(
    r"^(?:=* ?\d+ (?:passed|failed)\b.{0,200} in [\d.]+s| {0,9}Tests:? +\d+ (?:passed|failed)|test result: |ok  \t)",
    re.MULTILINE,
)
_FALLBACK = "Only the exit code was used, because {}."


async def run_tests(
    argv: Sequence[str],
    *,
    stdin: str = "",
    cwd: str | os.PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
    junit: str | None = None,
) -> TestReport:
    """Run any command as `run_process` does. `junit` is a path or glob from `cwd`, read in place of the hooks."""
    if not junit and not may_run_tests(argv, line_of(argv)):
        return _plain(await run_process(argv, stdin=stdin, cwd=cwd, env=env))
    place = Path(cwd or ".").resolve()
    try:
        if junit:
            before = stamps(junit, place)
            report = _plain(await run_process(argv, stdin=stdin, cwd=cwd, env=env))
            suites = [read_junit(junit, place, before)]
        else:
            with TemporaryDirectory(prefix="orchestrator-tests-", ignore_cleanup_errors=True) as name:
                env = hooked(argv, place, env or {}, Path(name))
                report = _plain(await run_process(argv, stdin=stdin, cwd=cwd, env=env))
                suites = [read_record(path) for path in sorted(Path(name).glob("*.jsonl"))]
        if not suites and _SUMMARY.search(report.log[-4000:]):
            raise UnreadableError("the test runner was out of reach; have it write JUnit XML, and set `junit`")
    except UnreadableError as error:
        return replace(report, note=_FALLBACK.format(error))
    return _with_results(report, suites, place) if suites else report


def _plain(finished: Finished) -> TestReport:
    stdout, stderr = finished.stdout.strip(), finished.stderr.strip()
    # Test runners end stdout with the line that sums them up, whatever warnings went to stderr.
    last_line = (stdout or stderr).rpartition("\n")[2]
    return TestReport(finished.returncode, log="\n".join(filter(None, (stdout, stderr))), last_line=last_line)


def _with_results(report: TestReport, suites: list[Suite], cwd: Path) -> TestReport:
    top = next((folder for folder in (cwd, *cwd.parents) if (folder / ".git").exists()), cwd)
    stopped = sorted({suite.runner for suite in suites if not suite.complete})
    return replace(
        report,
        tests=results_of(suites, top),
        runner=", ".join(sorted({suite.runner for suite in suites})),
        complete=not stopped,
        note=f"{' and '.join(stopped)} did not reach every test." if stopped else "",
    )
