"""Which of a run's tasks are ready, paused or ended, and the result that they add up to."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING, Any

from orchestrator.core import events as e
from orchestrator.core.graph import Graph, Items
from orchestrator.core.history import History
from orchestrator.core.tasks import Task
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.engine.recorder import Recorder
from orchestrator.results.run_state import gathered
from orchestrator.results.values import TaskResult, task_result

if TYPE_CHECKING:
    from orchestrator.sampling.batch import SampledBatch

# Hears of each task as it ends or pauses.
OnResult = Callable[[Task, TaskResult], None]


class TaskQueue:
    """Without `keep`, a batch's items are forgotten as they end, so that a batch of any length fits in memory.

    `on_unreadable` is told why a batch's items could not be read.
    """

    def __init__(
        self,
        prepared: PreparedRun,
        recorder: Recorder,
        on_unreadable: Callable[[str], None],
        on_result: OnResult | None = None,
        keep: bool = True,
    ) -> None:
        self.ended: Counter[e.Status] = Counter()
        self.paused: dict[str, Task] = {}
        # The batches with `match_top` that have been released.
        self.sampled: dict[str, SampledBatch] = {}
        self._is_closing = False
        self._prepared = prepared
        self._recorder = recorder
        self._on_unreadable = on_unreadable
        self._on_result = on_result
        self._keep = keep
        self._answered: deque[Task] = deque()
        # The item and the `output` type of each task whose result will need them.
        self._details: dict[str, tuple[Any, Any]] = {}
        self.graph = Graph(prepared.tasks, self._items)

    def has_ready(self) -> bool:
        return bool(self._answered or len(self.graph))

    def take(self) -> tuple[Task, History] | None:
        """The next ready task. One that an earlier session finished comes with a history that has ended."""
        if self._answered:
            task = self._answered.popleft()
            return task, self._recorder.histories[task.name]
        ready = self.graph.take()
        return None if ready is None else (ready, self._recorder.resume_or_start(ready))

    def take_earlier(self) -> Iterator[tuple[Task, History]]:
        """The tasks that an earlier session began and this one has not reached. Each belongs in the result."""
        earlier, self._is_closing = self._recorder.earlier, True
        for batch in self.sampled.values():
            batch.is_closing = True
        if earlier and earlier.has_unclaimed:
            self.graph.unshelve()
        while earlier and earlier.has_unclaimed and (task := self.graph.take()):
            if history := self._recorder.existing(task):
                yield task, history

    def put_back(self, task: Task) -> None:
        """Make a task ready again, since its question has been answered."""
        self.paused.pop(task.name, None)
        self._answered.append(task)

    def settle(self, task: Task, history: History, halted: str | None = None) -> None:
        """File a task that has gone as far as it can, and release or skip what waited for it."""
        if history.status in ("pending", "paused"):
            if history.status == "pending" and history.attempts:
                self._recorder.record(e.TaskPaused(task.name, "stopped", halted or "stopped"))
            self.paused[task.name] = task
            self._report(task, history)
            return
        self._count(task, history)
        for skipped, reason in self.graph.finish(task, history):
            self._count(skipped, self._recorder.mark_skipped(skipped, reason))

    def results(self) -> tuple[dict[str, int | None], dict[str, TaskResult], Counter[e.Status]]:
        """The size of each batch, each task's result, and the number of tasks with each status."""
        sizes = self._prepared.sizes
        batches = {**sizes, **{name: size for name, size in self.graph.sizes.items() if sizes[name] is None}}
        if self._keep and sum(filter(None, sizes.values())) > len(self._details):
            self._note_unreached_items()
        histories = self._recorder.histories
        return batches, *gathered(self._prepared.needs, batches, histories, self.ended, self._keep, self._details)

    def _count(self, task: Task, history: History) -> None:
        self.ended[history.status] += 1
        if self._recorder.digests and (task.batch or task.name) in self.graph.dependants:
            self._recorder.digests.ended(task, history)
        self._report(task, history)
        if task.batch and not self._keep:
            del self._recorder.histories[task.name]
            self._details.pop(task.name, None)

    def _report(self, task: Task, history: History) -> None:
        if task.item is not None or task.output is not None:
            self._details[task.name] = task.item, task.output
        if self._on_result:
            self._on_result(task, task_result(task.name, history, task.item, task.output))

    def _note_unreached_items(self) -> None:
        """Only a list gives its items again for nothing."""
        for task in self._prepared.tasks:
            if isinstance(task.for_each, list | tuple):
                for index, item in enumerate(task.for_each):
                    self._details.setdefault(f"{task.name}[{index}]", (item, task.output))

    def _items(self, task: Task) -> Items:
        try:
            items = self._sampled_items(task) if task.match_top else enumerate(self._prepared.items(task))
            yield from self._prepared.pace.paced(items) if self._prepared.pace else items
        # A file can go in the middle of a run, and a generator is the user's own code.
        except Exception as error:
            said = self._prepared.secrets.redact(str(error))
            self._on_unreadable(f"the items of {task.name} could not be read: {said}")
            # An item that never comes keeps the batch from passing for complete.
            yield from repeat(None)

    def _sampled_items(self, task: Task) -> Items:
        from orchestrator.sampling.batch import SampledBatch

        prepared, recorder = self._prepared, self._recorder
        read = partial(prepared.items, task)
        batch = SampledBatch(task, prepared.policy.current(), read, recorder.samples, recorder.record)
        batch.is_closing |= self._is_closing
        self.sampled[task.name] = batch
        definition = recorder.digests.of_batch(task) if recorder.digests else ""
        return batch.items(prepared.sizes[task.name] or 0, definition, f"{recorder.run}/{task.name}")
