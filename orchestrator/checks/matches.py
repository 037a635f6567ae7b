"""`matches`: a regular expression that must be found in the reply."""

from orchestrator.checks.patterns import compiled, found, time_limited
from orchestrator.checks.protocol import CheckInput
from orchestrator.core.errors import InputError
from orchestrator.core.findings import PASSED, Finding, one_line
from orchestrator.core.tasks import Check


def label(check: Check) -> str:
    return f"matches {check.matches}"


def verify(check: Check, cwd: str) -> None:
    import regex

    try:
        compiled(check.matches or "")
    except (regex.error, OverflowError, RecursionError) as error:
        raise InputError(f"`{one_line(check.matches or '')}` is not a regular expression: {error}.") from None


async def run(check: Check, given: CheckInput) -> Finding:
    if await time_limited(lambda: found(check.matches or "", given.output.strip())):
        return PASSED
    return Finding(
        "FLAG",
        one_line(f"the reply does not match {check.matches}"),
        f"The reply must match this regular expression, and did not: {check.matches}\nThe reply was:\n{given.output}",
    )
