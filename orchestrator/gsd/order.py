"""Which of a phase's plans must wait for which."""

import posixpath
from collections import defaultdict
from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from pathlib import Path

from orchestrator.core.errors import InputError
from orchestrator.gsd.plan_file import Plan


def implied_needs(plans: Mapping[str, Plan], written: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """The `written` dependencies, plus those implied by a plan's wave or, with no front matter, by file order."""
    needs = {name: [*written[name]] for name in plans}
    dependants = defaultdict(list)
    for name in plans:
        for need in needs[name]:
            dependants[need].append(name)
    names = [*plans]
    for position, (name, plan) in enumerate(plans.items()):
        if not plan.has_front_matter:
            earlier = names[max(position - 1, 0) : position]
        elif not plan.depends_on and (wave := plan.wave or 0) > 1:
            earlier = [other for other, each in plans.items() if each.wave is not None and each.wave < wave]
        else:
            continue
        # Skip any implied dependency that would form a cycle with written ones.
        later, frontier = {name}, [name]
        while frontier:
            found = set(dependants[frontier.pop()]) - later
            later |= found
            frontier += found
        needs[name] = [other for other in earlier if other not in later]
        for need in needs[name]:
            dependants[need].append(name)
    return needs


def in_order(needs: Mapping[str, Sequence[str]], files: Mapping[str, Path]) -> list[str]:
    """File order, as far as the dependencies allow."""
    sorter = TopologicalSorter(needs)
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise InputError(
            f"{files[cycle[0]]}: these plans depend on each other in a cycle: {' -> '.join(cycle)}. "
            "Remove one from a `depends_on`."
        ) from None
    positions = {name: position for position, name in enumerate(needs)}
    ready: list[tuple[int, str]] = []
    order = []
    while sorter.is_active():
        for name in sorter.get_ready():
            heappush(ready, (positions[name], name))
        order.append(heappop(ready)[1])
        sorter.done(order[-1])
    return order


def file_conflicts(
    order: Sequence[str], plans: Mapping[str, Plan], needs: Mapping[str, Sequence[str]]
) -> dict[str, list[str]]:
    """For each plan, the earlier ones that must have ended because they change one of its files."""
    writers: dict[str, list[str]] = defaultdict(list)
    after = {}
    for name in order:
        waits: dict[str, None] = {}
        for path in dict.fromkeys(posixpath.normpath(path.replace("\\", "/")) for path in plans[name].files_modified):
            for other in reversed(writers[path]):
                if other in needs[name]:
                    break
                waits[other] = None
                # A plan with needs can be skipped, and so end, while an earlier writer still runs.
                if not needs[other]:
                    break
            writers[path].append(name)
        after[name] = [*waits]
    return after
