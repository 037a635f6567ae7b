"""Finding out whether a check function gives its verdict by returning it, or only by raising.

The result alone cannot tell: `None` comes from a function whose assertions held and from a search that found nothing,
and `False` from a predicate and from `json.loads("false")`. So this looks at what the function's `return`s return.
It reads bytecode, since a function from a notebook or `python -c` has no source. Where it cannot tell, the result
is the verdict.
"""

import builtins
import dis
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from enum import Enum, auto
from fractions import Fraction
from functools import lru_cache, partial, reduce
from inspect import isfunction, ismethod
from types import CodeType, FunctionType
from typing import Any, NamedTuple

_NUMBER_TYPES = (int, float, complex, Decimal, Fraction)
_PARSER_PACKAGES = {"ast", "json", "json5", "msgspec", "orjson", "pydantic", "pydantic_core", "tomllib", "xml", "yaml"}
_PYDANTIC_PARSERS = {"model_validate_json", "validate_json", "validate_python", "validate_strings"}
_PARSER_NAME = re.compile(r"(?:json_)?decode|from_json|fromstring|literal_eval|loads|parse|safe_load")
# A function that uses only these has nothing that could reject a reply.
_HARMLESS = {"re", "search", "match", "fullmatch", "startswith", "endswith", "strip", "lower", "len", "print"}
_MOST_WRAPPERS = 10

_CALLS = {"CALL", "CALL_KW", "CALL_FUNCTION_EX"}
_LOADS = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST")
_STORES = ("STORE_FAST", "STORE_DEREF")
_ATTRIBUTES = {"LOAD_ATTR", "LOAD_METHOD"}
# Left out, so that `await f(x)` reads as `f(x)`.
_AWAITING = {"GET_AWAITABLE", "SEND", "YIELD_VALUE", "RESUME", "JUMP_BACKWARD_NO_INTERRUPT", "END_SEND"}
_FILLING = {"EXTENDED_ARG", "NOP", "PRECALL", "PUSH_NULL"}


class Returns(Enum):
    VERDICT = auto()
    NOTHING = auto()
    PARSED_VALUE = auto()


class _Constant(NamedTuple):
    value: Any


class _Call(NamedTuple):
    """`names` is the callee, as in `("json", "loads")`. `of_reply` says that it is given a parameter as it came."""

    names: tuple[str, ...]
    of_reply: bool


def returns(function: Any, depth: int = 0) -> Returns:
    if function is None or depth > _MOST_WRAPPERS:
        return Returns.VERDICT
    if isinstance(function, partial):
        return returns(function.func, depth + 1)
    if _is_parser(function):
        return Returns.PARSED_VALUE
    owner, body = (function.__self__, function.__func__) if ismethod(function) else (None, function)
    wrapped = getattr(body, "__wrapped__", None)
    if not isfunction(body):
        owner, body = body, type(body).__call__
    results = _results(body.__code__) if isfunction(body) else {None}
    if results == {_Constant(None)}:
        return Returns.NOTHING
    # A decorator passes on its function's result, unless it has one of its own.
    if wrapped and not any(isinstance(result, _Constant) for result in results):
        return returns(wrapped, depth + 1)
    kinds = {_of_call(one, body, owner, depth) if isinstance(one, _Call) else Returns.VERDICT for one in results}
    return kinds.pop() if len(kinds) == 1 else Returns.VERDICT


def _is_parser(function: Any) -> bool:
    name = str(getattr(function, "__name__", ""))
    # A decorator takes the name and the module of the function that it wraps.
    if hasattr(function, "__wrapped__") or not (name in _PYDANTIC_PARSERS or _PARSER_NAME.fullmatch(name)):
        return function in _NUMBER_TYPES
    # A method written in C has no module of its own.
    module = function.__module__ or type(getattr(function, "__self__", None)).__module__
    return module.partition(".")[0] in _PARSER_PACKAGES


def _of_call(call: _Call, caller: Any, owner: Any, depth: int) -> Returns:
    if call.names[-1] in _PYDANTIC_PARSERS and call.names[0] == "":
        kind = Returns.PARSED_VALUE
    else:
        kind = returns(_callee(call.names, caller, owner), depth + 1)
    # `float(score(reply))` parses something else, which may well be a verdict.
    return Returns.VERDICT if kind is Returns.PARSED_VALUE and not call.of_reply else kind


def _callee(names: Sequence[str], caller: FunctionType, owner: Any) -> Any:
    code, name = caller.__code__, names[0]
    with suppress(AttributeError, ValueError):
        if name in code.co_freevars and caller.__closure__:
            first = caller.__closure__[code.co_freevars.index(name)].cell_contents
        elif name in code.co_varnames + code.co_cellvars:
            first = owner if name == code.co_varnames[0] else None
        else:
            first = caller.__globals__.get(name, getattr(builtins, name, None))
        return reduce(getattr, names[1:], first)
    return None


@lru_cache(maxsize=256)
def _results(code: CodeType) -> set[_Constant | _Call | None]:
    """What each `return` returns, with None for any other expression."""
    steps = list(_instructions(code))
    # Such a function lacks its `return`, and must not pass every reply.
    if not _may_reject(code, {step.opname for step in steps}):
        return {None}
    joins = {step.argval for step in steps if step.opcode in dis.hasjrel}

    def value_before(at: int) -> _Constant | _Call | None:
        last = steps[at - 1]
        if steps[at].offset in joins:
            return None
        if last.opname in ("LOAD_CONST", "LOAD_SMALL_INT"):
            return _Constant(last.argval)
        if last.opname.startswith("LOAD_FAST") and len(stores := _stores(steps, last.argval)) == 1:
            return value_before(stores[0]) if stores[0] < at and last.argval not in _parameters(code) else None
        return _call_at(steps, at - 1, code) if last.opname in _CALLS else None

    return {
        _Constant(step.argval) if step.opname == "RETURN_CONST" else value_before(at)
        for at, step in enumerate(steps)
        if step.opname in ("RETURN_CONST", "RETURN_VALUE")
    }


def _may_reject(code: CodeType, operations: set[str]) -> bool:
    harmless = code.co_names and not code.co_freevars and _HARMLESS.issuperset(code.co_names)
    return "RAISE_VARARGS" in operations or bool(operations & _CALLS and not harmless)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    previous = ""
    for step in dis.get_instructions(code):
        if step.opname not in _FILLING:
            if step.opname not in _AWAITING and previous != "GET_AWAITABLE":
                yield step
            previous = step.opname


def _call_at(steps: Sequence[dis.Instruction], at: int, code: CodeType) -> _Call | None:
    """The instructions that load the callee start at the same place in the source as the call does."""
    callee = [index for index in range(at) if _start(steps[index]) == _start(steps[at])]
    loads = [index for index in callee if steps[index].opname.startswith(_LOADS) or steps[index].opname in _ATTRIBUTES]
    if not loads or None in _start(steps[at]):
        return None
    names = tuple(steps[index].argval for index in loads)
    if loads != list(range(loads[0], loads[-1] + 1)) or not steps[loads[0]].opname.startswith(_LOADS):
        # A method of something that is computed, as in `TypeAdapter(int).validate_json`.
        names = ("", names[-1])
    argument = steps[loads[-1] + 1]
    alone = sum(_start(step) == _start(argument) for step in steps) == 1
    given = argument.opname.startswith(_LOADS) and argument.argval in _parameters(code)
    return _Call(names, alone and given and not _stores(steps, argument.argval))


def _start(step: dis.Instruction) -> tuple[int | None, int | None]:
    return (step.positions.lineno, step.positions.col_offset) if step.positions else (None, None)


def _parameters(code: CodeType) -> tuple[str, ...]:
    """With none named, the first variable is `*args`."""
    return code.co_varnames[: code.co_argcount or 1]


def _stores(steps: Sequence[dis.Instruction], name: str) -> list[int]:
    def stored(step: dis.Instruction) -> Sequence[str]:
        # From Python 3.13, one instruction may do two things, as STORE_FAST_LOAD_FAST does.
        names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
        return names[: step.opname.count("STORE")]

    return [at for at, step in enumerate(steps) if step.opname.startswith(_STORES) and name in stored(step)]
