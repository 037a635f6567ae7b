"""`function`: a Python callable, plain or async, that is given the reply."""

from collections.abc import Iterator, Set
from inspect import isawaitable, iscoroutinefunction, signature
from numbers import Number
from traceback import extract_tb
from typing import Any

from orchestrator.checks.protocol import CheckInput
from orchestrator.checks.returns import Returns, returns
from orchestrator.core.calls import Reply
from orchestrator.core.errors import CallError, InputError
from orchestrator.core.findings import PASSED, Finding
from orchestrator.core.tasks import Check
from orchestrator.core.verdicts import read_verdict, spelled, worse
from orchestrator.processes.threads import in_thread

# Errors that reject a reply without being a `ValueError`. They go by name, so that their packages need no import.
_REJECTIONS = {("jsonschema", "ValidationError"), ("msgspec", "DecodeError"), ("yaml", "YAMLError")}
# Raised by a parser, these also reject the reply. Raised by other code, they are more likely bugs in the check.
_PARSER_REJECTIONS = (SyntaxError, ArithmeticError, RecursionError)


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


async def run(check: Check, given: CheckInput) -> Finding:
    function = check.function
    assert function is not None
    try:
        result = function(given.output) if iscoroutinefunction(function) else await in_thread(function, given.output)
        if result is not True and isawaitable(result):
            result = await result
    except Exception as error:
        if not _rejects(error, function):
            raise
        return _rejected(_message(error))
    if result is True:
        return PASSED
    kind = returns(function)
    if kind is Returns.PARSED_VALUE or (kind is Returns.NOTHING and result is None):
        return PASSED
    return _read(result, check.name or label(check))


def _read(result: Any, name: str) -> Finding:
    # A NumPy scalar.
    if getattr(result, "shape", None) == ():
        result = result.item()
    if isinstance(result, str) and result:
        return _rejected(result)
    if isinstance(result, BaseException):
        return _rejected(_message(result))
    if isinstance(result, Reply):
        return _read_reply(result, name)
    if isinstance(result, Number) and not isinstance(result, bool):
        raise CallError(
            f"the check {name} returned the number {result}, which is ambiguous; "
            "compare it with your threshold and return a bool"
        )
    if isinstance(result, tuple | list | Set | Iterator | type):
        # `(False, "why")` and `["an error"]` are both true, and neither means a pass.
        raise CallError(f"the check {name} returned a {type(result).__name__}; return a bool, or what is wrong")
    if result:
        return PASSED
    reason = f"the check {name} returned {result!r}"
    return Finding("FLAG", reason, f"The reply was rejected: {reason}.")


def _read_reply(reply: Reply, name: str) -> Finding:
    verdict = worse(read_verdict(reply.text, {})[0], (spelled(reply.verdict) or "FLAG") if reply.verdict else None)
    if reply.incomplete:
        return _rejected(reply.incomplete)
    if verdict is None:
        raise CallError(f"the check {name} returned a Reply with no verdict; give it one, or return a bool")
    if verdict == "PASS":
        return PASSED
    why = reply.text or f"the check {name} returned the verdict {verdict}"
    return Finding("NEEDS_HUMAN", why, why) if verdict == "NEEDS_HUMAN" else _rejected(why)


def _rejects(error: Exception, function: object) -> bool:
    """Whether the error is about the reply, and not a fault of the check."""
    if isinstance(error, AssertionError | ValueError):
        return not isinstance(error, InputError)
    if any((kind.__module__.partition(".")[0], kind.__name__) in _REJECTIONS for kind in type(error).__mro__):
        return True
    return isinstance(error, _PARSER_REJECTIONS) and returns(function) is Returns.PARSED_VALUE


def _message(error: BaseException) -> str:
    if isinstance(error, AssertionError) and error.__traceback__ and not str(error):
        return f"This did not hold: {extract_tb(error.__traceback__)[-1].line or 'an assertion'}"
    return str(error) or type(error).__name__


def _rejected(why: str) -> Finding:
    return Finding("FLAG", why, why)
