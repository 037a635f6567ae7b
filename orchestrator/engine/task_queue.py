"""Which of a run's tasks are ready, paused or ended, and the result that they add up to."""

from collections import Counter, deque
from collections.abc import Callable, Container, Iterator
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING, Any

from orchestrator.core import events as e
from orchestrator.core.errors import InputError
from orchestrator.core.graph import Graph, Items, Skipped
from orchestrator.core.history import History
from orchestrator.core.tasks import Task
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.engine.recorder import Recorder
from orchestrator.journal.records import with_pending
from orchestrator.results.run_state import gathered
from orchestrator.results.values import TaskResult, task_result

if TYPE_CHECKING:
    from orchestrator.engine.growth import Growth
    from orchestrator.sampling.batch import SampledBatch

# Hears of each task as it ends or pauses.
OnResult = Callable[[Task, TaskResult], None]


class TaskQueue:
    """Without `keep`, a batch's items are forgotten as they end, so that a batch of any length fits in memory.

    `on_unreadable` is told why a batch's items could not be read.
    `reached` names the tasks that this session has given out before, through another queue.
    """

    def __init__(
        self,
        prepared: PreparedRun,
        recorder: Recorder,
        on_unreadable: Callable[[str], None],
        on_result: OnResult | None = None,
        keep: bool = True,
        reached: Container[str] = (),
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
        self._sizes = dict(prepared.sizes)
        self.growth: Growth | None = None
        self.graph = Graph(prepared.tasks, self._items)
        if prepared.attached and recorder.digests:
            recorder.digests.contents = partial(prepared.attached.contents_digest, needs=self.graph.outputs)
        if prepared.decided_late:
            from orchestrator.engine import growth

            self.growth = growth.Growth(prepared)
            # A reader forgets all that comes after a task that is redone, yet a new list may have the same items.
            if listed := self.graph.onward(task.name for task in prepared.decided_late if task.items_from):
                recorder.may_be_forgotten = lambda t: (t.batch or t.name) in listed and t.name not in reached

    @property
    def waiting(self) -> int:
        """How many tasks wait for a person."""
        return sum(bool(self._recorder.histories[name].question) for name in self.paused)

    @property
    def batches(self) -> dict[str, int | None]:
        """The size of each batch, as far as it is known."""
        sizes = self._sizes
        return {**sizes, **{name: size for name, size in self.graph.sizes.items() if sizes[name] is None}}

    @property
    def counts(self) -> Counter[e.Status]:
        begun = self.ended + Counter[e.Status]({"paused": len(self.paused)})
        return with_pending(begun, len(self._prepared.needs), self.batches)

    def has_ready(self) -> bool:
        return bool(self._answered or len(self.graph))

    def take(self) -> tuple[Task, History] | None:
        """The next ready task. One that an earlier session finished comes with a history that has ended."""
        if self._answered:
            task = self._answered.popleft()
            return task, self._recorder.histories[task.name]
        while ready := self.graph.take():
            if self.growth is None or ready.batch in self.growth.plain_batches or not ready.is_decided_late:
                return ready, self._recorder.resume_or_start(ready)
            task, ending = self._decide(ready, self.growth)
            if ending:
                return task, self._recorder.end_without_a_call(task, *ending)
            if not task.is_batch:
                return task, self._recorder.resume_or_start(task)
        return None

    def take_earlier(self) -> Iterator[tuple[Task, History]]:
        """The tasks that an earlier session began and this one has not reached. Each belongs in the result."""
        earlier, self._is_closing = self._recorder.earlier, True
        for batch in self.sampled.values():
            batch.is_closing = True
        if earlier and earlier.has_unclaimed:
            self.graph.unshelve()
        while earlier and (earlier.has_unclaimed or self.graph.has_urgent) and (task := self.graph.take()):
            task, ending = self._decide(task, self.growth) if self.growth else (task, None)
            if (ending or not task.is_batch) and (history := self._recorder.existing(task, ending and ending[1])):
                yield task, history

    def put_back(self, task: Task) -> None:
        """Make a task ready again, since its question has been answered."""
        self.paused.pop(task.name, None)
        self._answered.append(task)

    def settle(self, task: Task, history: History, halted: str | None = None) -> None:
        """File a task that has gone as far as it can, and release or skip what waited for it."""
        if history.status in ("pending", "paused"):
            if history.status == "pending" and history.attempts and not history.request:
                self._recorder.record(e.TaskPaused(task.name, "stopped", halted or "stopped"))
            self.leave(task, history)
            return
        self._count(task, history)
        if skipped := self.graph.finish(task, history):
            self._skip(skipped)

    def leave(self, task: Task, history: History) -> None:
        """File a task that has not ended, as it stands."""
        self.paused[task.name] = task
        self._report(task, history)

    def results(self) -> tuple[dict[str, int | None], dict[str, TaskResult], Counter[e.Status]]:
        """The size of each batch, each task's result, and the number of tasks with each status."""
        sizes, batches = self._sizes, self.batches
        if self._keep and sum(filter(None, sizes.values())) > len(self._details):
            self._note_unreached_items()
        histories = self._recorder.histories
        return batches, *gathered(self._prepared.needs, batches, histories, self.ended, self._keep, self._details)

    def close(self) -> None:
        del self._on_unreadable
        self.graph.close()

    def _decide(self, task: Task, growth: "Growth") -> tuple[Task, tuple[e.Status, str] | None]:
        """The task as it is to run, or else how it ends. A batch that is to run is opened."""
        graph, redact = self.graph, self._prepared.secrets.redact
        if task.follows and task.batch:
            task = growth.with_own_item(task)
        if skip := graph.skip_of(task):
            if not skip.is_trouble:
                graph.pass_over(task)
            return task, ("skipped", skip.reason)
        try:
            if task.when is not None and (reason := growth.why_not(task, graph.outputs(task))):
                graph.pass_over(task)
                return task, ("skipped", redact(reason))
            if task.is_batch:
                self._open(task, growth.items(task, graph.outputs(task)) if task.items_from else None)
            elif task.agent_from:
                task = growth.with_agent(task)
        except InputError as error:
            return task, ("failed", redact(str(error).partition("\n")[0]))
        return task, None

    def _open(self, task: Task, listed: list[Any] | None) -> None:
        if listed is not None:
            listed = listed[: self._prepared.options.limit]
            self._sizes[task.name] = len(listed)
        elif task.follows:
            self._sizes[task.name] = self._sizes[task.follows]
        self._recorder.record(e.BatchOpened(task.name, self._sizes[task.name]))
        self._skip(self.graph.open(task, None if task.follows else self._items(task, listed)))

    def _skip(self, skipped: Skipped) -> None:
        recorder = self._recorder
        for task, (reason, is_trouble) in skipped:
            if is_trouble and not task.is_decided_late:
                self._count(task, recorder.mark_skipped(task, reason))
            else:
                self._count(task, recorder.end_without_a_call(task, "skipped", reason))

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

    def _items(self, task: Task, listed: list[Any] | None = None) -> Items:
        read = partial(self._prepared.items, task) if listed is None else listed.__iter__
        try:
            items = self._sampled_items(task, read) if task.match_top else enumerate(read())
            yield from self._prepared.pace.paced(items) if self._prepared.pace else items
        # A file can go in the middle of a run, and a generator is the user's own code.
        except Exception as error:
            said = self._prepared.secrets.redact(str(error))
            self._on_unreadable(f"the items of {task.name} could not be read: {said}")
            # An item that never comes keeps the batch from passing for complete.
            yield from repeat(None)

    def _sampled_items(self, task: Task, read: Callable[[], Iterator[Any]]) -> Items:
        from orchestrator.sampling.batch import SampledBatch

        prepared, recorder = self._prepared, self._recorder
        batch = SampledBatch(task, prepared.policy.current(), read, recorder.samples, recorder.record)
        batch.is_closing |= self._is_closing
        self.sampled[task.name] = batch
        definition = recorder.digests.of_batch(task) if recorder.digests else ""
        return batch.items(self._sizes[task.name] or 0, definition, f"{recorder.run}/{task.name}")
