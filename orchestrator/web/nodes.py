"""The nodes of a run's graph, which stay few however many tasks run side by side."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec import Struct

# More tasks than this, with the same needs and the same dependants, are one node.
_MOST_SIBLINGS = 12


class Node(Struct, gc=False, omit_defaults=True):
    """A task, a batch, or a group of siblings under the name of the first."""

    name: str
    needs: Sequence[str]
    kind: str = "task"
    follows: str | None = None
    when: str | None = None


def nodes_of(
    needs: Mapping[str, Sequence[str]],
    batches: Mapping[str, int | None],
    follows: Mapping[str, str] = {},
    conditions: Mapping[str, str] = {},
) -> dict[str, Node]:
    """The node that each declared task is drawn in."""
    dependants, siblings = defaultdict(list), defaultdict(list)
    for name, needed in needs.items():
        for need in needed:
            dependants[need].append(name)
    for name, needed in needs.items():
        if name not in batches:
            siblings[frozenset(needed), tuple(dependants.get(name, ()))].append(name)
    first = {name: group[0] for group in siblings.values() if len(group) > _MOST_SIBLINGS for name in group}
    nodes: dict[str, Node] = {}
    for name, needed in needs.items():
        kind = "batch" if name in batches else "group" if name in first else "task"
        # A group's tasks may each have another condition.
        when = None if kind == "group" else conditions.get(name)
        nodes[name] = nodes.get(first.get(name, name)) or Node(
            name, list(dict.fromkeys(first.get(need, need) for need in needed)), kind, follows.get(name), when
        )
    return nodes
