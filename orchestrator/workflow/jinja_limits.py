"""A Jinja sandbox that stops a template which takes too much time or memory.

Jinja's own has no such limits. Here each turn of a loop, call, filter and operator checks the time, and the size of a
result that could be huge is estimated first.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from functools import wraps
from time import monotonic
from typing import Any

from jinja2 import Template, nodes
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment, SandboxedFormatter
from jinja2.visitor import NodeTransformer

from orchestrator.workflow import result_sizes as sizes
from orchestrator.workflow.result_sizes import size_of
from orchestrator.workflow.templates import MAX_TEXT
from orchestrator.workflow.time_limit import OutOfTimeError, TimeLimit

MAX_SECONDS = 2.0
MAX_MEMORY = 2**29
# A template is filled in on the event loop. So that a batch does not hold that up for each of its items, a template
# that has just run out of time gets only a share of it.
_SHARE, _SHARE_SECONDS = 0.05, 60.0
# More time for each character in the template's variables.
_SECONDS_A_CHARACTER = 1e-6
_CHECK_SECONDS = 0.02

# Filters that go through a list, and others that never turn their subject into text. It may be of any size.
_WALKING = {"batch", "groupby", "join", "list", "map", "max", "min", "slice", "sort", "sum", "unique"}
_WALKING |= {"reject", "rejectattr", "select", "selectattr"}
_QUICK = {"attr", "count", "d", "default", "first", "items", "last", "length", "random", "reverse"}
_SHORT = 1000


class _Meter:
    """The time and memory limits of one rendering. Most renderings end before the first check."""

    __slots__ = ("_memory", "_seconds", "_template", "_time_limit", "_variables", "next_check")

    def __init__(self, template: Template, variables: Mapping[str, Any]) -> None:
        self._template = template
        self._variables = variables
        self._time_limit: TimeLimit | None = None
        self.next_check = monotonic() + _CHECK_SECONDS

    def check(self) -> None:
        import psutil

        memory = psutil.Process().memory_info().rss
        if self._time_limit is None:
            share = _SHARE if monotonic() < _slow_until.get(self._template, 0) else 1
            self._seconds = MAX_SECONDS + min(size_of(self._variables), MAX_TEXT) * _SECONDS_A_CHARACTER
            self._time_limit, self._memory = TimeLimit(self._seconds * share), memory
        if memory - self._memory > MAX_MEMORY:
            raise OverflowError(f"it needs over {MAX_MEMORY // 2**20} MiB of memory. Make it build less.")
        if not self._time_limit.left():
            _slow_until[self._template] = monotonic() + _SHARE_SECONDS
            raise OutOfTimeError(f"it is too slow: the limit is {self._seconds:.3g} s. Look at its loops and macros.")
        self.next_check = monotonic() + _CHECK_SECONDS


_slow_until: dict[Template, float] = {}
# Unset while Jinja compiles. It then tries filters on constants, and leaves for later any that raises.
_meter: ContextVar[_Meter] = ContextVar("meter")


def _tick(_: object = None) -> bool:
    if monotonic() > (meter := _meter.get()).next_check:
        meter.check()
    return True


def _ticking(items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        _tick()
        yield item


def _refuse_over(size: float) -> None:
    if size > MAX_TEXT:
        raise OverflowError(f"it would make a value that is too large. The limit is {MAX_TEXT:,} characters.")


def bounded(value: Any) -> Any:
    """The value, unless it is too large to be turned into text."""
    _refuse_over(len(value) if type(value) is str else size_of(value))
    return value


def _checked_result(value: Any) -> Any:
    """The result of an operation, unless it is too large to be the operand of another."""
    _tick()
    if isinstance(value, (str, bytes)):
        _refuse_over(len(value))
    elif isinstance(value, int):
        _refuse_over(value.bit_length() * MAX_TEXT // sizes.MAX_BITS)
    elif isinstance(value, (list, tuple)):
        _refuse_over(len(value) * sizes.ITEM)
    return value


def _estimate(estimate: Callable[..., int], *args: Any, **kwargs: Any) -> None:
    try:
        _refuse_over(estimate(*args, **kwargs))
    except (TypeError, AttributeError):
        # The operation itself has the better error for wrong arguments.
        return


def _joined(parts: Iterable[str]) -> str:
    parts = list(parts)
    _refuse_over(sum(map(len, parts)))
    return "".join(parts)


def _metered(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    # Some filters are passed Jinja's own state first.
    at = int(hasattr(function, "jinja_pass_arg"))
    estimate, walks = sizes.FILTERS.get(name), name in _WALKING

    @wraps(function)
    def metered(*given: Any, **kwargs: Any) -> Any:
        if len(given) == at + 1 and type(given[at]) is str and len(given[at]) < _SHORT and not kwargs:
            return function(*given)
        _meter.get()
        args = list(given)
        if name == "join" and type(args[at]) is not list:
            args[at] = list(_ticking(args[at]))
        elif not walks:
            bounded(args[at])
        if estimate:
            _estimate(estimate, *args[at:], **kwargs)
        if walks and (name == "sum" or not isinstance(args[at], list) or len(args[at]) > _SHORT) and args[at]:
            args[at] = _ticking(args[at])
        return _checked_result(function(*args, **kwargs))

    return metered


class _FormatSizeCheck(SandboxedFormatter):
    """Goes through a `str.format`, to stop before a field that is too wide."""

    size = 0

    def convert_field(self, value: Any, conversion: str | None) -> Any:
        return super().convert_field(bounded(value), conversion)

    def format_field(self, value: Any, format_spec: str) -> Any:
        self.size += size_of(value) + sum(map(int, re.findall(r"\d+", format_spec)))
        _refuse_over(self.size)
        return super().format_field(value, format_spec)


class _Instrumenter(NodeTransformer):
    """Adds a filter at each place that Jinja has no hook for."""

    def visit_For(self, node: nodes.For) -> nodes.Node:
        self.generic_visit(node)
        tick = through("(tick)", nodes.Const(None, lineno=node.lineno))
        node.body.insert(0, nodes.ExprStmt(tick, lineno=node.lineno))
        node.test = node.test and nodes.And(tick, node.test, lineno=node.lineno)
        return node

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        self.generic_visit(node)
        return through("(concat)", nodes.List(node.nodes, lineno=node.lineno))

    def visit_List(self, node: nodes.List | nodes.Tuple | nodes.Dict) -> nodes.Node:
        """`[a, a]` doubles `a` at no cost, until it is compared or printed."""
        self.generic_visit(node)
        doubles = getattr(node, "ctx", "load") == "load" and len(list(node.find_all(nodes.Name))) > 1
        return through("(bounded)", node) if doubles else node

    visit_Tuple = visit_Dict = visit_List


def through(name: str, node: nodes.Expr) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)


def _concatenated(values: list[Any]) -> str:
    _tick()
    return _joined([value if type(value) is str else str(bounded(value)) for value in values])


class MeteredEnvironment(ImmutableSandboxedEnvironment):
    """Compile a template with `prepare`, and render it with `fill`."""

    intercepted_binops = frozenset(("+", *sizes.OPERATORS))
    concat = staticmethod(_joined)

    def __init__(self, filters: Mapping[str, Callable[..., Any]], **options: Any) -> None:
        super().__init__(**options)
        every = {**self.filters, **filters}
        self.filters = {name: each if name in _QUICK else _metered(name, each) for name, each in every.items()}
        self.filters |= {"(tick)": _tick, "(concat)": _concatenated, "(bounded)": bounded}

    def prepare(self, tree: nodes.Template) -> Template:
        template = self.from_string(_Instrumenter().visit(tree).set_environment(self))
        # Each rendering copies these, which is slow for the ChainMap that Jinja makes.
        template.globals = dict(template.globals)
        return template

    def fill(self, template: Template, variables: Mapping[str, Any]) -> str:
        token = _meter.set(_Meter(template, variables))
        try:
            return template.render(variables)
        finally:
            _meter.reset(token)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator != "+":
            _refuse_over(sizes.OPERATORS[operator](left, right))
        return _checked_result(self.binop_table[operator](left, right))

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        _tick()
        # The sandbox wraps `str.format`.
        method = getattr(function, "__wrapped__", function)
        name, owner = getattr(method, "__name__", ""), getattr(method, "__self__", None)
        # Jinja adds the variables of a loop or a block, and takes them out again.
        own = {key: value for key, value in kwargs.items() if key not in ("_loop_vars", "_block_vars")}
        if isinstance(owner, str) and name == "format":
            _FormatSizeCheck(self).vformat(owner, args, own)
        elif isinstance(owner, str) and name == "format_map" and args:
            _FormatSizeCheck(self).vformat(owner, (), args[0])
        elif name in sizes.CALLS and isinstance(owner, str | bytes | int | None):
            args = tuple(list(_ticking(each)) if isinstance(each, Iterator) else each for each in args)
            _estimate(sizes.CALLS[name], *(() if owner is None else (owner,)), *args, **own)
        return _checked_result(super().call(context, function, *args, **kwargs))
