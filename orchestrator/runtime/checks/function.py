"""`function`: a Python callable, plain or async, that is given the reply."""

from inspect import isawaitable, signature
from traceback import extract_tb
from typing import TYPE_CHECKING

from orchestrator.core.errors import InputError
from orchestrator.core.findings import PASSED, Finding
from orchestrator.core.tasks import Check

if TYPE_CHECKING:
    from orchestrator.runtime.checks import Scene


def label(check: Check) -> str:
    return getattr(check.function, "__name__", type(check.function).__name__)


def verify(check: Check, cwd: str) -> None:
    assert check.function is not None
    try:
        signature(check.function).bind("")
    except TypeError as error:
        raise InputError(f"the check {label(check)} must take one argument, the reply's text: {error}.") from None
    except ValueError:
        # Some built-in functions have no signature to look at.
        return


async def run(check: Check, scene: "Scene") -> Finding:
    assert check.function is not None
    try:
        result = check.function(scene.output)
        if result is not True and isawaitable(result):
            result = await result
    except AssertionError as error:
        result = str(error) or f"This did not hold: {extract_tb(error.__traceback__)[-1].line or 'an assertion'}"
    if isinstance(result, str) and result:
        return Finding("FLAG", " ".join(result.split()), result)
    if result:
        return PASSED
    reason = f"the check {check.name or label(check)} returned {result!r}"
    return Finding("FLAG", reason, f"The reply was rejected: {reason}.")
