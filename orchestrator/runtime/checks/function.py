"""`function`: a Python callable, plain or async, that is given the reply."""

from collections.abc import Callable
from inspect import isawaitable, iscoroutinefunction, signature
from time import perf_counter
from traceback import extract_tb
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from orchestrator.core.errors import CallError, InputError
from orchestrator.core.findings import PASSED, Finding
from orchestrator.core.tasks import Check
from orchestrator.runtime.threads import in_thread

if TYPE_CHECKING:
    from orchestrator.runtime.checks import Scene

# A thread costs several times the rest of an attempt, so a function that is quick this often running goes without.
_QUICK_CALLS, _QUICK_SECONDS = 100, 0.002
_streaks: WeakKeyDictionary[Any, int] = WeakKeyDictionary()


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
        result = await _call(check.function, scene.output)
        if result is not True and isawaitable(result):
            result = await result
    except AssertionError as error:
        result = str(error) or f"This did not hold: {extract_tb(error.__traceback__)[-1].line or 'an assertion'}"
    if isinstance(result, str) and result:
        return Finding("FLAG", " ".join(result.split()), result)
    if isinstance(result, tuple | list):
        # `(False, "why")` and `["an error"]` are both true, and neither means a pass.
        raise CallError(f"the check {label(check)} returned a {type(result).__name__}; return a bool, or what is wrong")
    if result:
        return PASSED
    reason = f"the check {check.name or label(check)} returned {result!r}"
    return Finding("FLAG", reason, f"The reply was rejected: {reason}.")


async def _call(function: Callable[[str], Any], output: str) -> Any:
    if iscoroutinefunction(function):
        return function(output)
    # Lambdas that are made in a loop share their code.
    inner = getattr(function, "func", function)
    kind = getattr(inner, "__code__", type(inner))

    def timed(output: str) -> Any:
        start = perf_counter()
        try:
            return function(output)
        finally:
            _streaks[kind] = _streaks.get(kind, 0) + 1 if perf_counter() - start < _QUICK_SECONDS else 0

    return timed(output) if _streaks.get(kind, 0) >= _QUICK_CALLS else await in_thread(timed, output)
