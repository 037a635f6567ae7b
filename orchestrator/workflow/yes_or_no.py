"""Makes `not`, `and`, `or` and `if` in a condition read text as a yes or a no. To Jinja, even "false" is true."""

from collections.abc import Iterator
from typing import Any

from jinja2 import nodes

from orchestrator.workflow.jinja_limits import through
from orchestrator.workflow.short_answers import UnclearError, is_bare_no, truth

# A node, and the field of it whose value is taken as true or false.
_Place = tuple[nodes.Node, str]


def _yes_or_no(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if (is_true := truth(value)) is None:
        raise UnclearError(str(value))
    return is_true


def _free_text(value: Any) -> Any:
    return False if isinstance(value, str) and is_bare_no(value) else value


FILTERS = {"(yes or no)": _yes_or_no, "(free text)": _free_text}


def as_condition(tree: nodes.Template) -> nodes.Template:
    """Put a filter on each value that is tested.

    One that is used in another way too may be free text: in `item.note and 'x' in item.note` it guards against none.
    """
    places = [place for owner in _tests(tree) for place in _operands(*owner)]
    tested = {id(getattr(*place)) for place in places}
    used = {repr(node) for node in tree.find_all(nodes.Expr) if id(node) not in tested}
    filters = ["(free text)" if repr(getattr(*place)) in used else "(yes or no)" for place in places]
    for (owner, field), name in zip(places, filters, strict=True):
        setattr(owner, field, through(name, getattr(owner, field)))
    return tree


def _tests(tree: nodes.Template) -> Iterator[_Place]:
    # `evaluate` puts a condition that is one expression through this filter.
    match tree.body:
        case [nodes.Output(nodes=[nodes.Filter(name="tojson") as whole])]:
            yield whole, "node"
    yield from ((node, "node") for node in tree.find_all(nodes.Not))
    yield from ((node, "test") for node in tree.find_all((nodes.If, nodes.CondExpr)))


def _operands(owner: nodes.Node, field: str) -> Iterator[_Place]:
    match node := getattr(owner, field):
        case nodes.And() | nodes.Or():
            yield from (*_operands(node, "left"), *_operands(node, "right"))
        case nodes.CondExpr():
            yield from (*_operands(node, "expr1"), *_operands(node, "expr2"))
        case nodes.Not() | nodes.Compare() | nodes.Test() | None:
            return
        case _:
            yield owner, field
