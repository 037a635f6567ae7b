"""Makes `not`, `and`, `or` and `if` in a condition read text as a yes or a no. To Jinja, even "false" is true."""

from collections.abc import Iterator
from typing import Any

from jinja2 import nodes

from orchestrator.workflow.jinja_limits import through
from orchestrator.workflow.short_answers import UnclearError, truth

FILTER = "(yes or no)"

# A node, and the field of it whose value is taken as true or false.
_Place = tuple[nodes.Node, str]


def yes_or_no(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if (is_true := truth(value)) is None:
        raise UnclearError(str(value))
    return is_true


def as_condition(tree: nodes.Template) -> nodes.Template:
    """Put the filter on each value that is only tested.

    One that is used in another way too is left alone: in `item.note and 'x' in item.note` it guards against no text.
    """
    places = [place for owner in _tests(tree) for place in _operands(*owner)]
    tested = {id(getattr(*place)) for place in places}
    used = {repr(node) for node in tree.find_all(nodes.Expr) if id(node) not in tested}
    for owner, field in [place for place in places if repr(getattr(*place)) not in used]:
        setattr(owner, field, through(FILTER, getattr(owner, field)))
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
