"""What a comparison of tests tells a person in a line, and the next attempt in full."""

from collections.abc import Iterator

from orchestrator.checks.runners import TestReport
from orchestrator.core.comparison import Rows
from orchestrator.core.evidence import group_of
from orchestrator.core.findings import MAX_FINDINGS, Finding, clip

_FAILING = {
    "broken": ("broke", "These tests fail, and did not before the work:"),
    "still_failing": ("still failing:", "These tests failed before the work, and still do:"),
}
_LOST = "These tests ran before the work, and are now missing, skipped or expected to fail. They must run again:"
_MOST_LISTED = 20
# What the tests' messages may take in all. The log gets the rest.
_ROOM = MAX_FINDINGS // 2


def rejection(name: str, rows: Rows, report: TestReport, by_exit_code: Finding) -> Finding:
    """`name` is the command's as a test, and `by_exit_code` what the check finds without results per test."""
    failing = {row: tests for row in _FAILING if (tests := [test for test in rows[row] if test != name])}
    if not (failing or rows["lost"]):
        return Finding("FLAG", by_exit_code.reason, "\n\n".join(filter(None, (report.note, by_exit_code.details))))
    reasons = [f"{_FAILING[row][0]} {group_of(tests)}" for row, tests in failing.items()]
    parts = ["\n".join(_listed(row, tests, report, _ROOM // len(failing))) for row, tests in failing.items()]
    if lost := group_of(rows["lost"]):
        # Tests that could not be loaded or built are lost too, and then the failure says more.
        reasons += [by_exit_code.reason] if by_exit_code.reason and not failing else []
        reasons.append(f"lost {lost}")
        more = [f"and {lost.count - len(lost.names)} more"] * (lost.count > len(lost.names))
        parts.append(clip("\n- ".join((_LOST, *lost.names, *more)), _ROOM // 3))
    lead = "\n\n".join(filter(None, (*parts, report.note)))
    log = clip(by_exit_code.details, max(MAX_FINDINGS - len(lead) - 100, 500))
    return Finding("FLAG", "; ".join(reasons), f"{lead}\n\n{log}".strip())


def _listed(row: str, tests: list[str], report: TestReport, room: int) -> Iterator[str]:
    yield _FAILING[row][1]
    results, shown = report.tests or {}, 0
    each = max(room // min(len(tests), _MOST_LISTED), 300)
    for test in tests[:_MOST_LISTED]:
        entry = clip(f"- {test}\n{results[test].message}".strip().replace("\n", "\n    "), each)
        yield entry
        shown, room = shown + 1, room - len(entry)
        if room <= 0:
            break
    if shown < len(tests):
        yield f"- and {len(tests) - shown} more"
