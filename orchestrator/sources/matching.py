"""Finding the run in a journal that some tasks belong to. One journal may hold many jobs' runs."""

from collections.abc import Iterator
from itertools import chain, count, islice

from msgspec.structs import replace

from orchestrator.core.digests import Digests, definition_of
from orchestrator.core.errors import InputError
from orchestrator.core.events import RunStarted, TaskStarted
from orchestrator.core.tasks import Task
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.journal.store import Journal

# How many items of each batch are compared.
_SAMPLE = 10_000


def find_run(journal: Journal, prepared: PreparedRun) -> str:
    """Of the runs that these tasks could be an edit of, the one that shares most of their work, and then the latest."""
    definitions = _definitions(prepared)
    best: tuple[tuple[float, bool], str] | None = None
    for summary in journal.runs():
        if summary.name != prepared.workflow.name:
            continue
        try:
            started = journal.started(summary.run)
        except InputError:
            continue
        if started.needs.keys().isdisjoint(prepared.needs):
            continue
        same, changed = _compare(journal, summary.run, definitions)
        if _could_be_an_edit(started, prepared, same, changed):
            # A run that had not begun any task says nothing either way.
            fit = (same / (same + changed) if same + changed else 0.5, started.batches == prepared.sizes)
            if best is None or fit > best[0]:
                best = (fit, summary.run)
            if fit == (1, True):
                break
    if best is None:
        raise InputError(
            f"no run in {journal.path} has these tasks. Start one with `run`, or name the one to go on with in `run=`."
        )
    return best[1]


def _could_be_an_edit(started: RunStarted, prepared: PreparedRun, same: int, changed: int) -> bool:
    then, now = started.needs.keys(), prepared.needs.keys()
    alike = then <= now or now <= then or 2 * len(then & now) >= len(then | now)
    # With no work in common, only the same names over as many items are taken for the same job.
    same_outline = then == now and (not changed or started.batches in ({}, prepared.sizes))
    return (same > 0 and alike) or same_outline


def _compare(journal: Journal, run: str, definitions: dict[str, str]) -> tuple[int, int]:
    """How many of the tasks the run has begun as they are now, and how many only in another form."""
    wanted, found, begun = set(definitions.values()), set(), set()
    for _, event in journal.events(run, kind=TaskStarted):
        assert isinstance(event, TaskStarted)
        found |= wanted & {definition_of(event.digest)}
        begun |= definitions.keys() & {event.task}
    return len(found), sum(definitions[name] not in found for name in begun)


def _definitions(prepared: PreparedRun) -> dict[str, str]:
    """By task name. Items that can be read only once are put back in the prepared."""
    digests, tasks = Digests(prepared.workflow), list(prepared.tasks)
    definitions: dict[str, str] = {}
    for place, task in enumerate(tasks):
        sample: list[Task] = [task]
        if isinstance(task.for_each, Iterator):
            items = list(islice(task.for_each, _SAMPLE))
            tasks[place] = replace(task, for_each=chain(items, task.for_each))
            sample = list(map(task.for_item, count(), items))
        elif task.for_each is not None:
            step = (prepared.sizes[task.name] or 0) // _SAMPLE + 1
            sample = list(map(task.for_item, count(0, step), islice(prepared.items(task), 0, None, step)))
        definitions |= {each.name: definition_of(digests.of(each)) for each in sample}
    prepared.tasks = tasks
    return definitions
