"""Finding out what a check function means by its result.

The result alone cannot tell: `None` comes from a function whose assertions held, from a search that found nothing and
from a forgotten `return`, and `False` from a predicate and from `json.loads("false")`. So this looks at what each of
the function's `return`s returns. Where it cannot tell, the result is the verdict.
"""

import builtins
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from enum import Enum, Flag, auto
from fractions import Fraction
from functools import partial, reduce
from inspect import isclass, isfunction, ismethod
from operator import or_
from types import FunctionType
from typing import Any

from orchestrator.checks.bytecode import CALLS, CONSTANTS, Body

_NUMBER_TYPES = (int, float, complex, Decimal, Fraction)
_PARSER_PACKAGES = {"ast", "json", "json5", "msgspec", "orjson", "pydantic", "pydantic_core", "tomllib", "xml", "yaml"}
_PYDANTIC_PARSERS = {"model_validate", "model_validate_json", "validate_json", "validate_python", "validate_strings"}
_PARSER_NAME = re.compile(r"(?:json_)?decode|from_json|fromstring|literal_eval|loads|parse|safe_load")
# What these return is still the reply, or a part of it.
_TIDYING = re.compile(r"[lr]?strip|remove(?:pre|suf)fix|replace|sub|lower|upper|encode|r?split(?:lines)?|r?partition")
# Names of functions that are called for their answer, and of those that are called because they may raise.
_ASKING = re.compile(
    r"search|(?:full)?match|(?:starts|ends)with|is\w+|has_\w+|all|any|bool|len|count|find|get|run|call"
)
_RAISING = re.compile(r"validate|assert\w*|fail|raise_\w+|check_(?:call|output|returncode|schema)")
_PARSING = re.compile(r"parse\w*|loads?|\w*decode|compile|execute\w*|strptime|from_?[a-z]+|ip_address")
_PRAISE = re.compile(r"\W*(?:ok(?:ay)?|pass(?:ed)?|(?:all |looks )?good|valid|correct|success|yes|true|)\W*", re.I)
_TESTS = {"BINARY_SUBSCR", "COMPARE_OP", "CONTAINS_OP", "IS_OP", "UNARY_NOT"}
_FORMATTING = {"BUILD_STRING", "FORMAT_SIMPLE", "FORMAT_VALUE"}
# The last instruction before a `return` within an `except`.
_HANDLED = {"DELETE_FAST", "POP_EXCEPT"}
_DEEPEST = 5


class Returns(Enum):
    VERDICT = auto()
    NONE_FOR_A_PASS = auto()
    PARSED_VALUE = auto()
    # What a parser makes of a text that may or may not be the reply.
    PARSED_TEXT = auto()
    # It can neither pass nor fail a reply, or it works out an answer and drops it.
    UNCLEAR = auto()


class _Value(Flag):
    """What an expression may give."""

    NONE = auto()
    # None, from a function that would have raised or complained.
    NO_FAULT = auto()
    COMPLAINT = auto()
    PARSED = auto()
    PARSED_TEXT = auto()
    TEST = auto()
    OTHER = auto()
    UNCLEAR = auto()


_KINDS = {_Value.PARSED: Returns.PARSED_VALUE, _Value.PARSED_TEXT: Returns.PARSED_TEXT, _Value.UNCLEAR: Returns.UNCLEAR}
# By identity, since a callable object need not be hashable. Each is kept, so that its id is not used again.
_known: dict[int, tuple[object, Returns]] = {}


def returns(function: object) -> Returns:
    if id(function) not in _known:
        if len(_known) > 256:
            _known.clear()
        value = _result(function, 0)
        kind = _KINDS.get(value, Returns.VERDICT)
        _known[id(function)] = function, Returns.NONE_FOR_A_PASS if _passes_with_none(value) else kind
    return _known[id(function)][1]


def _passes_with_none(value: _Value) -> bool:
    return value & ~_Value.COMPLAINT == _Value.NO_FAULT


def _result(function: Any, depth: int) -> _Value:
    if isinstance(function, partial):
        return _result(function.func, depth)
    if _is_parser(function):
        return _Value.PARSED
    if isclass(function):
        return _Value.COMPLAINT if issubclass(function, BaseException) else _Value.OTHER
    owner, body = (function.__self__, function.__func__) if ismethod(function) else (None, function)
    wrapped = getattr(body, "__wrapped__", None)
    if callable(body) and not isfunction(body):
        owner, body = body, type(body).__call__
    # Logging raises only for faults of its own.
    if depth > _DEEPEST or not isfunction(body) or str(body.__module__).startswith(("logging", "structlog")):
        return _result(wrapped, depth + 1) if wrapped and depth <= _DEEPEST else _Value.OTHER
    value = _Function(body, owner, depth).result()
    # A decorator passes on its function's result, unless it has one of its own.
    return _result(wrapped, depth + 1) if wrapped and value == _Value.OTHER else value


class _Function:
    def __init__(self, function: FunctionType, owner: Any, depth: int) -> None:
        self._function, self._owner, self._depth = function, owner, depth
        self._body = Body(function.__code__)
        self._steps = self._body.steps

    def result(self) -> _Value:
        returned = self._body.returned()
        value = reduce(or_, map(self._value, returned), _Value(0)) or _Value.NO_FAULT
        if _Value.NONE not in value or value & ~(_Value.NONE | _Value.NO_FAULT | _Value.COMPLAINT):
            return value
        # It can pass a reply only by returning None, which must then mean that nothing was wrong.
        if any(self._is_none(at) and self._steps[at - 1].opname in _HANDLED for at in returned):
            return _Value.UNCLEAR
        if any(map(self._is_answer, self._body.dropped())):
            return _Value.UNCLEAR
        if value != _Value.NONE or self._body.where("RAISE_VARARGS") or self._ends_in_a_check():
            return value & ~_Value.NONE | _Value.NO_FAULT
        return _Value.UNCLEAR

    def _ends_in_a_check(self) -> bool:
        """Whether the last thing that it works out and drops is a call that may raise."""
        work = set(self._body.where(*CALLS, "BINARY_OP")).intersection(self._body.dropped())
        # A `with` ends in a call that is given None.
        last = max((at for at in work if not self._is_none(at - 1)), default=None)
        return last is not None and self._steps[last].opname in CALLS and self._raises(last)

    def _is_none(self, at: int) -> bool:
        return self._steps[at].opname in CONSTANTS and self._steps[at].argval is None

    def _is_answer(self, at: int) -> bool:
        value = self._value(at) if self._steps[at].opname not in CONSTANTS | _HANDLED | _FORMATTING else _Value.OTHER
        return bool(value & (_Value.TEST | _Value.COMPLAINT | _Value.NONE))

    def _value(self, at: int) -> _Value:
        step = self._steps[at]
        if step.opname in CONSTANTS:
            fault = step.argval is False or (isinstance(step.argval, str) and not _PRAISE.fullmatch(step.argval))
            return _Value.NONE if step.argval is None else _Value.COMPLAINT if fault else _Value.OTHER
        if step.opname in _FORMATTING | _HANDLED or (step.opname == "BINARY_OP" and self._joins_text(at)):
            return _Value.COMPLAINT
        if step.opname in _TESTS or (step.opname, step.argrepr) == ("BINARY_OP", "[]"):
            return _Value.TEST
        return self._of_call(at) if step.opname in CALLS else _Value.OTHER

    def _joins_text(self, at: int) -> bool:
        """As in `"no " + name` and `"no %s" % name`."""
        operands = (step for step in self._steps[at - 2 : at] if step.opname in CONSTANTS)
        text = self._body.callee(at)[0][0] == "str" or any(isinstance(step.argval, str) for step in operands)
        return text and self._steps[at].argrepr in ("+", "%")

    def _of_call(self, at: int) -> _Value:
        names = self._body.callee(at)[0]
        callee = self._callee(names)
        value = _Value.PARSED if names[-1] in _PYDANTIC_PARSERS else _result(callee, self._depth + 1)
        if value == _Value.PARSED:
            # `float(score(reply))` parses something else, which may well be a verdict.
            return value if all(map(self._keeps_reply, self._body.arguments(at))) else _Value.PARSED_TEXT
        if names in (("str", "format"), ("str", "join")):
            return _Value.COMPLAINT
        if _RAISING.fullmatch(names[-1]) and not (isfunction(callee) or ismethod(callee)):
            return _Value.NO_FAULT
        if _ASKING.fullmatch(names[-1]) and value in _Value.OTHER | _Value.TEST and not self._is_checked(at):
            return _Value.TEST
        return value

    def _keeps_reply(self, at: int) -> bool:
        step = self._steps[at]
        if step.opname not in CALLS:
            return step.opname not in _TESTS - {"BINARY_SUBSCR"} and "JUMP" not in step.opname
        names = self._body.callee(at)[0]
        return bool(_TIDYING.fullmatch(names[-1])) or self._of_call(at) == _Value.PARSED

    def _raises(self, at: int) -> bool:
        """Whether the call is one that rejects a reply by raising."""
        names = self._body.callee(at)[0]
        callee = self._callee(names)
        if (
            _is_parser(callee)
            or names[-1] in _PYDANTIC_PARSERS
            or _PARSING.fullmatch(names[-1])
            or self._is_checked(at)
        ):
            return True
        # A model or another class that is built from the reply.
        built = isclass(callee) and callee.__module__ != "builtins"
        return built or self._of_call(at) == _Value.NO_FAULT

    def _is_checked(self, at: int) -> bool:
        """Whether the call has the keyword `check`, as in `subprocess.run(..., check=True)`."""
        step, constants = self._steps[at - 1], self._function.__code__.co_consts
        keywords = constants[step.arg or 0] if step.opname == "KW_NAMES" else step.argval
        if not isinstance(keywords, tuple) or "check" not in keywords:
            return False
        return not any(self._steps[one].argval is False for one in self._body.arguments(at))

    def _callee(self, names: Sequence[str]) -> Any:
        function, code, name = self._function, self._function.__code__, names[0]
        with suppress(AttributeError, ValueError):
            if name in code.co_freevars and function.__closure__:
                first = function.__closure__[code.co_freevars.index(name)].cell_contents
            elif name in code.co_varnames + code.co_cellvars:
                first = self._owner if name == code.co_varnames[0] else None
            else:
                first = function.__globals__.get(name, getattr(builtins, name, None))
            # What calling a class gives has the class's methods.
            return reduce(lambda one, step: one if not step and isclass(one) else getattr(one, step), names[1:], first)
        return None


def _is_parser(function: Any) -> bool:
    name = str(getattr(function, "__name__", ""))
    # A decorator takes the name and the module of the function that it wraps.
    if hasattr(function, "__wrapped__") or not (name in _PYDANTIC_PARSERS or _PARSER_NAME.fullmatch(name)):
        return any(function is kind for kind in _NUMBER_TYPES)
    # A method written in C has no module of its own.
    module = function.__module__ or type(getattr(function, "__self__", None)).__module__
    return module.partition(".")[0] in _PARSER_PACKAGES
