"""Why a task did not succeed, on one short line."""

import re

from orchestrator.core.findings import one_line
from orchestrator.results.values import TaskResult

_ERROR = re.compile(r"(?:[\w.$]*(?:Error|Exception)\b|(?i:error|fatal|panic)\b|Caused by:|Uncaught )")


def cause_of(result: TaskResult) -> str | None:
    """Its reason, unless that is a crash's whole output: then the line of it that names the error."""
    if result.status == "failed" and result.attempts:
        last = result.attempts[-1]
        last = last.checks[-1] if last.checks else last
        first, *rest = last.findings.strip().splitlines() or [""]
        # A function's error has its own reason, with a traceback behind it.
        if rest and (result.reason or "").startswith(" ".join(first.split())[:100]):
            said = [line for line in rest if line.strip() and not line[0].isspace()]
            errors = [line for line in said if _ERROR.match(line)]
            if errors or (said and "Traceback" in last.findings):
                return one_line((errors or said)[-1])
    return result.reason and one_line(result.reason)
