"""`function`: a Python callable, plain or async, that is given the reply or its typed value, and may take the item."""

import json
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import suppress
from enum import Enum
from functools import partial
from inspect import isawaitable, iscoroutinefunction, signature
from numbers import Number
from traceback import extract_tb
from typing import Any

from orchestrator.checks.protocol import CheckInput
from orchestrator.checks.returns import Returns, returns
from orchestrator.core.calls import Reply
from orchestrator.core.errors import CallError, InputError
from orchestrator.core.findings import PASSED, Finding
from orchestrator.core.json_values import json_value
from orchestrator.core.outputs import output_type
from orchestrator.core.tasks import Check
from orchestrator.core.verdicts import read_verdict, spelled, worse
from orchestrator.processes.threads import in_thread

# Errors that reject a reply without being a `ValueError`. They go by name, so that their packages need no import.
_REJECTIONS = {
    ("decimal", "InvalidOperation"),
    ("jsonschema", "ValidationError"),
    ("msgspec", "DecodeError"),
    ("subprocess", "CalledProcessError"),
    ("yaml", "YAMLError"),
    # From `pytest.fail`, which gives its class this module.
    ("builtins", "Failed"),
}
# Raised by a parser, these also reject the reply. Raised by other code, they are more likely bugs in the check.
_PARSER_REJECTIONS = (ArithmeticError, RecursionError)
# The fields in which a mapping or an object gives a verdict, and those that show it to be a report of another kind.
_FLAGS = ("passed", "pass", "ok", "success", "valid", "is_valid")
_REPORTS = ("score", "verdict", "error", "errors")
# By identity, since a callable object need not be hashable. Each is kept, so that its id is not used again.
_takes_item: dict[int, tuple[object, bool]] = {}


def label(check: Check) -> str:
    return getattr(check.function, "__name__", type(check.function).__name__)


def verify(check: Check, cwd: str) -> None:
    assert check.function is not None
    if returns(check.function) is Returns.UNCLEAR:
        raise InputError(
            f"the check {label(check)} may lack a `return`: nothing shows that its None means a pass. "
            "Return True for a good reply, and False or what is wrong for a bad one."
        )
    try:
        signature(check.function).bind(*["", ""][: 1 + takes_item(check.function)])
    except TypeError as error:
        raise InputError(
            f"the check {label(check)} must take one argument, the reply, or two, the reply and its item: {error}."
        ) from None
    except ValueError:
        # Some built-in functions have no signature to look at.
        return


def takes_item(function: Callable[..., Any]) -> bool:
    """Whether it has a second required parameter."""
    if id(function) not in _takes_item:
        if len(_takes_item) > 256:
            _takes_item.clear()
        try:
            second = list(signature(function).parameters.values())[1]
            takes = second.default is second.empty and second.kind <= second.POSITIONAL_OR_KEYWORD
        except (IndexError, TypeError, ValueError):
            takes = False
        _takes_item[id(function)] = function, takes
    return _takes_item[id(function)][1]


async def run(check: Check, given: CheckInput) -> Finding:
    function, task = check.function, given.task
    assert function is not None
    value = output_type(task.output).value(given.output) if task and task.output is not None else given.output
    call: Callable[[Any], Any] = function
    if task and takes_item(function):
        call = partial(_with_item, function, task.item)
    try:
        result = call(value) if iscoroutinefunction(function) else await in_thread(call, value)
        if result is not True and isawaitable(result):
            result = await result
    except BaseException as error:
        if not _rejects(error, function):
            raise
        return _rejected(_message(error))
    # A validator may hand back the record that it was given, whose own fields are no verdict.
    if result is True or (result is value and not isinstance(value, str | Number | Enum | list | None)):
        return PASSED
    kind = returns(function)
    if kind is Returns.PARSED_VALUE or (kind is Returns.NONE_FOR_A_PASS and result is None):
        return PASSED
    # A check that parses the reply in a way of its own. A list may also be the reply's faulty items.
    if isinstance(result, dict) or (isinstance(result, list) and kind is Returns.PARSED_TEXT):
        with suppress(ValueError):
            if result == json.loads(json_value(given.output, {})):
                return PASSED
    return _read(result, check.name or label(check), given.output)


def _with_item(function: Callable[..., Any], item: Any, value: Any) -> Any:
    return function(value, item)


def _read(result: Any, name: str, output: str) -> Finding:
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
    if hasattr(result, "returncode"):
        said = (getattr(result, stream, None) for stream in ("stdout", "stderr"))
        texts = [one.decode(errors="replace") if isinstance(one, bytes) else one for one in said]
        why = "\n".join([f"exit code {result.returncode}", *(text for text in texts if isinstance(text, str))])
        return PASSED if result.returncode == 0 else _rejected(why.strip())
    fields = (result.get(flag) if isinstance(result, Mapping) else getattr(result, flag, None) for flag in _FLAGS)
    flags = [flag for flag in fields if flag is not None and not callable(flag)]
    if flags and all(flag in (True, False) for flag in flags):
        return PASSED if all(flags) else _rejected(f"the check {name} returned {result!r}")
    # `(False, "why")`, `["an error"]` and `Grade.FAIL` are all true, and none means a pass.
    unclear = flags or callable(result) or any(hasattr(result, one) and f'"{one}"' not in output for one in _REPORTS)
    if isinstance(result, tuple | list | Set | Iterator) or (
        result and (unclear or isinstance(result, Mapping | Enum | bytes))
    ):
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


def _rejects(error: BaseException, function: object) -> bool:
    """Whether the error is about the reply, and not a fault of the check."""
    if isinstance(error, AssertionError | ValueError | SyntaxError):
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
