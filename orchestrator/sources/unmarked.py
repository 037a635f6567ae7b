"""Reading a source that was stored with no record of where values were taken out of it.

Each marker in it either stands for a variable's value or was typed by the user. The run's digests were made from the
text as it was written, so the right reading is the one that gives them again.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import combinations, count, islice
from typing import Any

from orchestrator.core.credentials import credentials_in
from orchestrator.core.digests import Digests
from orchestrator.core.errors import InputError
from orchestrator.core.events import Event, TaskStarted
from orchestrator.core.secrets import MARKER, each_text, marker
from orchestrator.project.agents import Agents
from orchestrator.project.root import Project
from orchestrator.sources.load import load_source
from orchestrator.workflow.items import read_items
from orchestrator.workflow.validate import prepare_tasks

_MOST_READINGS = 512
# A few items of each batch are evidence enough.
_ITEMS = 5

# The numbers of the markers that stand for values.
_Reading = frozenset[int]


def as_written(
    source: Mapping[str, Any], inputs: Mapping[str, str], cwd: str, events: Iterable[Event], temporal: bool
) -> dict[str, Any]:
    """Raises `InputError` where a wrong reading could repeat a call, or send a secret that was not typed.

    On `temporal` the digests were made from the text with its markers, and so say nothing.
    """
    if inputs:
        source = {**source, "inputs": {name: value for name, value in source["inputs"].items() if name not in inputs}}
    readings = _Readings(source, inputs, cwd)
    begun = [] if temporal else [event for event in events if isinstance(event, TaskStarted)]
    digests, tasks = {event.digest.partition(".")[0] for event in begun}, {event.task for event in begun}

    def proved(reading: _Reading) -> set[str]:
        return {task for task, digest in readings.digests(reading).items() if digest in digests}

    best: _Reading = frozenset()
    for reading in islice(readings.candidates(), _MOST_READINGS if begun else 0):
        best = max(best, reading, key=lambda one: len(proved(one)))
        if (known := readings.digests(best)) and proved(best) >= known.keys() & tasks:
            break
    settings = set()
    for number, name in enumerate(readings.names):
        ours, other = readings.digests(best), readings.digests(best ^ {number})
        touched = {task for task in ours.keys() | other.keys() if ours.get(task) != other.get(task)}
        if touched & proved(best):
            continue
        value = os.environ.get(name, "").strip()
        if value and not credentials_in(name, value) and not touched & tasks:
            settings.add(number)
        elif touched and not (temporal and "inputs" not in source):
            raise _undecided(name, source)
    return readings.source(best | settings)


class _Readings:
    """`names` has the variable of each marker in a source, in order."""

    def __init__(self, source: Mapping[str, Any], inputs: Mapping[str, str], cwd: str) -> None:
        self._source, self._inputs, self._cwd = source, inputs, cwd
        self._digests: dict[_Reading, dict[str, str]] = {}
        self.names: list[str] = []
        each_text(source, self._note)

    def _note(self, text: str) -> str:
        self.names += MARKER.findall(text)
        return text

    def candidates(self) -> Iterator[_Reading]:
        """First those in which a variable's markers are all of one kind. Only a variable that is set has a value."""
        numbers = [number for number, name in enumerate(self.names) if os.environ.get(name, "").strip()]
        names = sorted({self.names[number] for number in numbers})
        for size in range(len(names) + 1):
            for chosen in combinations(names, size):
                yield frozenset(number for number in numbers if self.names[number] in chosen)
        for size in range(1, len(numbers) // 2 + 1):
            for few in combinations(numbers, size):
                yield from (frozenset(few), frozenset(numbers).difference(few))

    def source(self, reading: _Reading) -> dict[str, Any]:
        numbers = count()

        def read(found: re.Match[str]) -> str:
            return os.environ.get(found[1], "").strip() if next(numbers) in reading else found[0]

        return dict(each_text(self._source, lambda text: MARKER.sub(read, text)))

    def digests(self, reading: _Reading) -> dict[str, str]:
        """What each task's digest starts with. A reading that gives no valid workflow has none."""
        if reading not in self._digests:
            self._digests[reading] = {}
            with suppress(InputError):
                self._digests[reading] = dict(self._worked_out(self.source(reading)))
        return self._digests[reading]

    def _worked_out(self, source: dict[str, Any]) -> Iterator[tuple[str, str]]:
        if self._inputs:
            source["inputs"] |= self._inputs
        workflow = load_source(source, self._cwd)
        tasks, _ = prepare_tasks(workflow, Agents(Project.find(self._cwd), workflow.agents), self._cwd, _ITEMS)
        digests = Digests(workflow)
        for task in tasks:
            items = None if task.for_each is None else read_items(task, workflow, self._cwd, _ITEMS)
            for each in [task] if items is None else map(task.for_item, count(), items):
                yield each.name, digests.of(each).partition(".")[0]


def _undecided(name: str, source: Mapping[str, Any]) -> InputError:
    held = [key for key, value in source.get("inputs", {}).items() if marker(name) in value]
    other = f"give the text again with `--input {held[0]}=VALUE`" if held else "start a new run"
    return InputError(
        f"the run was stored with {marker(name)} in its text, and its finished work does not show what stood there. "
        f"If {name} has changed since, set it as it was; otherwise {other}."
    )
