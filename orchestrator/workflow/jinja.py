"""Jinja, set up for `templates`, which imports this module only for a template that needs it."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from jinja2 import (
    ChainableUndefined,
    StrictUndefined,
    Template,
    TemplateSyntaxError,
    Undefined,
    UndefinedError,
    meta,
    nodes,
    pass_context,
)
from jinja2.filters import do_float, do_int
from jinja2.runtime import Context
from jinja2.utils import missing

from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.core.findings import one_line
from orchestrator.workflow import yes_or_no
from orchestrator.workflow.jinja_limits import MeteredEnvironment, bounded
from orchestrator.workflow.short_answers import ShortAnswer, UnclearError, with_short_answers
from orchestrator.workflow.templates import AS_CONDITION, STRICT_NUMBERS, Reference, as_json, as_text, from_json

_GUARDS = ("default", "d", "defined", "undefined")


class _Environment(MeteredEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        # Jinja tries the attribute first, which would make a column named `items` a method.
        return self.getitem(obj, attribute) if isinstance(obj, (dict, Mapping)) else super().getattr(obj, attribute)


class _Undefined(StrictUndefined):
    """An undefined value whose error lists a mapping's keys, and names the nearest."""

    __slots__ = ()

    def __init__(self, hint: str | None = None, obj: Any = missing, name: Any = None, exc: Any = UndefinedError):
        def error(message: str) -> Any:
            if hint or not isinstance(obj, Mapping):
                return exc(f"{message}.")
            keys = [str(key) for key in obj]
            return exc(f"there is no '{name}' among {one_line(str(keys))}.{did_you_mean(str(name), keys)}")

        super().__init__(hint, obj, name, error)  # type: ignore[arg-type]


class _Replies(dict[str, Any]):
    """`needs` without the tasks that did not run. Those are undefined, yet no error: they print as nothing."""

    def __init__(self, needs: Mapping[str, Any]) -> None:
        super().__init__((name, reply) for name, reply in needs.items() if reply is not None)
        self._names = needs.keys()

    def __missing__(self, name: str) -> Any:
        if name not in self._names:
            raise KeyError(name)
        return _NOT_RUN


_NOT_RUN = ChainableUndefined()


def _printed(value: Any) -> str:
    if type(value) is str:
        return value
    if not isinstance(value, Undefined) and callable(value):
        raise TypeError(f"there is no value named '{getattr(value, '__name__', value)}'.")
    return as_text(bounded(value))


def _from_json(text: Any) -> Any:
    if isinstance(text, str):
        return _parsed(text)
    return text if text is _NOT_RUN else from_json(text)


# Each item of a batch may read the reply that lists them all. The sandbox keeps a template from changing the value.
@lru_cache(maxsize=16, typed=True)
def _parsed(text: str) -> Any:
    return with_short_answers(from_json(str(text))) if isinstance(text, ShortAnswer) else from_json(text)


def _numeric(convert: Callable[..., Any]) -> Callable[..., Any]:
    """In a condition or a list, a reply that is no number is an error, unless the filter is given a default."""

    @pass_context
    def read(context: Context, value: Any, *default: Any, **named: Any) -> Any:
        if STRICT_NUMBERS in context and convert(value, None) is None:
            value = ShortAnswer(as_text(value).strip())
        if isinstance(value, ShortAnswer):
            with suppress(*[ValueError] if default or named else ()):
                value = value.number()
        return convert(value, *default, **named)

    return read


# Comments are off, since `{#` is common in shell and Markdown and would swallow what follows it.
_JINJA = _Environment(
    {"tojson": as_json, "fromjson": _from_json, "int": _numeric(do_int), "float": _numeric(do_float)},
    undefined=_Undefined,
    finalize=_printed,
    keep_trailing_newline=True,
    comment_start_string="\0{#",
)
_JINJA.tests["none"] = lambda value: value is None or value is _NOT_RUN
_JINJA.filters |= yes_or_no.FILTERS


def render(text: str, variables: Mapping[str, Any]) -> str:
    template = _compiled(text, AS_CONDITION in variables)
    if None in variables.get("needs", {}).values():
        variables = {**variables, "needs": _Replies(variables["needs"])}
    try:
        return _JINJA.fill(template, variables)
    except UnclearError:
        raise
    # An expression can raise whatever Python can.
    except Exception as error:
        raise InputError(f"the template cannot be filled in: {str(error) or type(error).__name__}") from None


@lru_cache(maxsize=4096)
def references(text: str) -> Mapping[Reference, bool]:
    _compiled(text, False)
    tree = _JINJA.parse(text)
    outside = meta.find_undeclared_variables(tree)
    found: list[Reference] = []
    guarded: list[Reference] = []
    waiting: list[nodes.Node] = [tree]
    while waiting:
        node = waiting.pop()
        children = list(node.iter_child_nodes())
        if reference := _reference(node):
            found.append(reference)
            continue
        match node:
            case nodes.Call(node=nodes.Getattr(node=owner)):
                children[0] = owner
            case nodes.Filter(name=name, node=subject) | nodes.Test(name=name, node=subject) if name in _GUARDS:
                guarded.append(_reference(subject))
            case nodes.Compare(expr=nodes.Const(value=key), ops=[nodes.Operand(op="in" | "notin", expr=owner)]):
                guarded.append((*_reference(owner), key))
        waiting += reversed(children)
    return {
        reference: not any(guard and reference[: len(guard)] == guard for guard in guarded)
        for reference in found
        if reference[0] in outside
    }


def _reference(node: nodes.Node | None) -> Reference:
    """Empty unless the node is a variable followed only by fixed keys."""
    match node:
        case nodes.Name(name=name, ctx="load"):
            return (name,)
        case nodes.Getattr(node=owner, attr=key) | nodes.Getitem(node=owner, arg=nodes.Const(value=key)):
            start = _reference(owner)
            return start and (*start, key)
    return ()


@lru_cache(maxsize=4096)
def _compiled(text: str, is_condition: bool) -> Template:
    try:
        tree = _JINJA.parse(text)
        return _JINJA.prepare(yes_or_no.as_condition(tree) if is_condition else tree)
    except TemplateSyntaxError as error:
        line = "".join(text.splitlines()[error.lineno - 1 : error.lineno])
        raise InputError(
            f"the template is not valid at `{one_line(line)}`: {str(error.message).rstrip('.')}. "
            "For plain braces, put them between {% raw %} and {% endraw %}, or set `template: false` on the task."
        ) from None
    except (RecursionError, SyntaxError):
        raise InputError("the template is nested too deeply.") from None
