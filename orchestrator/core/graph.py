"""The ready set: which task may start now. Batches are read an item at a time, as workers ask."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from orchestrator.core.history import History
from orchestrator.core.tasks import Task

# A batch's items with their indexes, in any order. None says that the next must wait until an earlier one has ended.
Items = Iterator[tuple[int, Any] | None]

_END = (-1, None)


class _Batch:
    def __init__(self, task: Task, items: Items, needed: bool) -> None:
        self.task = task
        self.items = items
        # Reading one item ahead means that a batch is known to be complete when its last item ends.
        self.ahead: tuple[int, Any] | None = None
        self.taken = self.open = self.failures = 0
        self.results: dict[int, dict[str, Any]] | None = {} if needed else None


class Graph:
    """`tasks` have unique names and no cycle. `items` opens the stream of a task with `for_each`."""

    def __init__(self, tasks: Sequence[Task], items: Callable[[Task], Items]) -> None:
        self._items = items
        self._unmet: dict[str, int] = {}
        self._batches: dict[str, _Batch] = {}
        self._outputs: dict[str, Any] = {}
        self._ready: deque[Task | _Batch] = deque()
        self._shelved: list[_Batch] = []
        self.dependants: dict[str, list[Task]] = {}
        for task in tasks:
            if task.needs or task.after:
                earlier = dict.fromkeys((*task.needs, *task.after))
                self._unmet[task.name] = len(earlier)
                for name in earlier:
                    self.dependants.setdefault(name, []).append(task)
        for task in tasks:
            if not (task.needs or task.after or self._release(task)):
                self._settle(task, None, [])

    def __len__(self) -> int:
        """How many tasks and batches are ready."""
        return len(self._ready)

    def ready(self, most: int) -> int:
        """How many tasks could start now, counted no further than `most`."""
        entries = list(islice(self._ready, most))
        return most if any(isinstance(entry, _Batch) for entry in entries) else len(entries)

    @property
    def sizes(self) -> dict[str, int]:
        """The number of items seen so far in each batch that has started."""
        return {name: batch.taken + (batch.ahead is not _END) for name, batch in self._batches.items()}

    def take(self) -> Task | None:
        if not self._ready:
            return None
        entry = self._ready.popleft()
        if not isinstance(entry, _Batch):
            return entry
        assert entry.ahead is not None
        index, item = entry.ahead
        entry.taken += 1
        entry.open += 1
        self._read_ahead(entry)
        return entry.task.for_item(index, item)

    def shelve(self, batch: str) -> None:
        """Give out no more of a batch's items, until `unshelve`."""
        if self._batches[batch] in self._ready:
            self._ready.remove(self._batches[batch])
            self._shelved.append(self._batches[batch])

    def unshelve(self) -> None:
        """Also ask again for the items that had to wait."""
        self._ready += self._shelved
        self._shelved = []
        for batch in self._batches.values():
            if batch.ahead is None:
                self._read_ahead(batch)

    def outputs(self, task: Task) -> dict[str, Any]:
        return {name: self._outputs[name] for name in task.needs}

    def finish(self, task: Task, history: History) -> Sequence[tuple[Task, str]]:
        """Release what waited for a task that has ended. Returns the tasks that must be skipped, and why."""
        if task.batch is None:
            if task.name not in self.dependants:
                return ()
            return self._settle(task, None if history.status == "succeeded" else history.status, history.output)
        batch = self._batches[task.batch]
        batch.open -= 1
        batch.failures += history.status != "succeeded"
        if batch.results is not None:
            batch.results[task.index] = {"item": task.item, "status": history.status, "output": history.output}
        if batch.ahead is None:
            self._read_ahead(batch)
        if batch.open or batch.ahead is not _END:
            return ()
        trouble = f"{batch.failures} of {batch.taken} items did not succeed" if batch.failures else None
        return self._settle(batch.task, trouble, [row for _, row in sorted((batch.results or {}).items())])

    def _read_ahead(self, batch: _Batch) -> None:
        batch.ahead = next(batch.items, _END)
        if batch.ahead is not None and batch.ahead is not _END:
            # To the back, so that a long batch does not keep other ready tasks waiting.
            self._ready.append(batch)

    def _release(self, task: Task) -> bool:
        """Make a task ready, unless it is a batch with no items."""
        if task.for_each is None:
            self._ready.append(task)
            return True
        batch = self._batches[task.name] = _Batch(task, self._items(task), task.name in self.dependants)
        self._read_ahead(batch)
        return batch.ahead is not _END

    def _settle(self, first: Task, trouble: str | None, output: Any) -> list[tuple[Task, str]]:
        skipped = []
        ended = [(first, trouble, output)]
        while ended:
            task, trouble, output = ended.pop()
            self._outputs[task.name] = output
            for dependant in self.dependants.get(task.name, ()):
                if dependant.name not in self._unmet:
                    continue
                forgiven = task.name in self._batches and (dependant.allow_failures or task.allow_failures)
                if trouble and task.name in dependant.needs and not forgiven:
                    del self._unmet[dependant.name]
                    skipped.append((dependant, f"needs {task.name} ({trouble})"))
                    ended.append((dependant, "skipped", None))
                    continue
                self._unmet[dependant.name] -= 1
                if not self._unmet[dependant.name] and not self._release(dependant):
                    ended.append((dependant, None, []))
        return skipped
