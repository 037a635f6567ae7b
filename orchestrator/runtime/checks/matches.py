"""`matches`: a regular expression that must be found in the reply."""

import re
from typing import TYPE_CHECKING

from orchestrator.core.errors import InputError
from orchestrator.core.findings import PASSED, Finding, one_line
from orchestrator.core.tasks import Check

if TYPE_CHECKING:
    from orchestrator.runtime.checks import Scene


def label(check: Check) -> str:
    return f"matches {check.matches}"


def verify(check: Check, cwd: str) -> None:
    try:
        re.compile(check.matches or "")
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"`{one_line(check.matches or '')}` is not a regular expression: {error}.") from None


async def run(check: Check, scene: "Scene") -> Finding:
    if re.search(check.matches or "", scene.output.strip()):
        return PASSED
    return Finding(
        "FLAG",
        one_line(f"the reply does not match {check.matches}"),
        f"The reply must match this regular expression, and did not: {check.matches}\nThe reply was:\n{scene.output}",
    )
