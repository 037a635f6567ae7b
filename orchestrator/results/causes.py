"""Why a task did not succeed, on one short line."""

import re
from collections.abc import Iterable

from orchestrator.core.findings import one_line
from orchestrator.results.values import TaskResult
from orchestrator.results.words import without_colour

_ERROR = re.compile(r"(?:[\w.$]*(?:Error|Exception)\b|(?i:error|fatal|panic)\b|Caused by:|Uncaught )")


def cause_of(result: TaskResult) -> str | None:
    """Its reason, unless that is a crash's whole output: then the line of it that names the error."""
    if result.status == "failed" and result.attempts:
        last = result.attempts[-1]
        last = last.checks[-1] if last.checks else last
        first, *rest = last.findings.strip().splitlines() or [""]
        # A function's error has its own reason, with a traceback behind it.
        is_whole_output = rest and (result.reason or "").startswith(" ".join(first.split())[:100])
        if is_whole_output and (line := error_line(rest, "Traceback" in last.findings)):
            return line
    return result.reason and one_line(result.reason)


def error_line(lines: Iterable[str], has_traceback: bool = False) -> str | None:
    """The line of a crash's output that names the error. A traceback ends with it, whatever its class is called."""
    said = [line for line in map(without_colour, lines) if line.strip() and not line[0].isspace()]
    errors = [line for line in said if _ERROR.match(line)]
    return one_line((errors or said)[-1]) if errors or (said and has_traceback) else None
