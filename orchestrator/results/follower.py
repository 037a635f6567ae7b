"""Following a run as it goes. After the first reading, the work grows with what changed, not with the run."""

from collections import Counter
from collections.abc import Iterable, Set
from itertools import takewhile
from secrets import token_hex

from orchestrator.core import events as e
from orchestrator.core.tasks import batch_of
from orchestrator.results.costs import known_usd
from orchestrator.results.timeline import Timeline
from orchestrator.results.values import TaskResult, task_result

_UNENDED = ("pending", "paused")


class RunFollower:
    """A run's tasks, and which of them have changed since an earlier `version`."""

    def __init__(self, run: str) -> None:
        self.timeline = Timeline(run)
        # Of the last event read.
        self.position = 0
        self.tasks: dict[str, TaskResult] = {}
        self.states: dict[str, str] = {}
        self.counts = Counter[str]()
        self.questions: dict[str, str] = {}
        # What each call in flight has cost so far, where it says.
        self.in_flight_usd: dict[str, float] = {}
        # The known cost of all the tasks.
        self.tasks_usd = 0.0
        self._situation: object = None
        # What has been read and is not yet in `tasks`. It is kept here in case a reading fails part-way.
        self._touched: dict[str, None] = {}
        self._reshaped = False
        # A new `_epoch` begins whenever the set of tasks may have changed. `_revised` has the latest revised last.
        self._epoch = ""
        self._revision = 0
        self._revised: dict[str, int] = {}

    @property
    def version(self) -> str:
        return f"{self._epoch}.{self._revision}"

    def update(self, events: Iterable[tuple[int, e.Event]], live: bool, approved: Set[str]) -> None:
        """Read the events after `position`. `approved` tasks have an answer that the run has yet to pick up."""
        timeline, touched = self.timeline, self._touched
        for position, event in events:
            timeline.add(event)
            self.position = position
            if not self._reshaped:
                self._revision += 1
                self._reshaped = self._reshapes(event)
                if isinstance(event, e.TaskEvent):
                    touched[event.task] = None
        situation = (live, approved, timeline.finished)
        if situation == self._situation and not self._reshaped:
            # A resume also closes the calls of tasks that the workflow no longer has, and those are left out.
            needs = self.started.needs
            names = (name for name in touched if name in needs or batch_of(name) in needs)
            tasks = {name: task_result(name, timeline.histories[name]) for name in names}
        else:
            self._revision += 1
            self._situation, self.run = situation, timeline.result(live)
            tasks = self._every_task()
            if self._reshaped or tasks.keys() != self.tasks.keys():
                self._epoch, self.tasks, self._revised = token_hex(8), {}, {}
                self.states, self.counts, self.questions, self.in_flight_usd = {}, Counter(), {}, {}
                self.tasks_usd = 0.0
        for name, result in tasks.items():
            state = self._state_of(result, live, approved) if result.status in _UNENDED else result.status
            if name in touched or state != self.states.get(name):
                self._set(name, result, state)
        self._touched, self._reshaped = {}, False

    def revise(self) -> None:
        """Begin a new version, for a change that no event records."""
        self._revision += 1

    def changed(self, since: str) -> list[str] | None:
        """The tasks that have changed since that version, in order. None if it is unknown, or of another epoch."""
        epoch, _, revision = since.partition(".")
        if epoch != self._epoch or not revision.isdecimal():
            return None
        seen, revised = int(revision[:18]), self._revised
        return [*takewhile(lambda name: revised[name] > seen, reversed(revised))][::-1]

    @property
    def started(self) -> e.RunStarted:
        assert self.timeline.started is not None
        return self.timeline.started

    def _reshapes(self, event: e.Event) -> bool:
        """Whether the event may change which tasks there are, or the history of a task that it does not name."""
        if type(event) is e.TaskStarted or type(event) is e.TaskFinished:
            # A batch that is skipped whole stands in place of its items.
            return event.task in self.started.batches or (type(event) is e.TaskStarted and event.redo is not None)
        return type(event) is e.RunStarted or type(event) is e.BatchOpened

    def _every_task(self) -> dict[str, TaskResult]:
        """A batch whose size is not known yet stands as the items that have begun."""
        tasks, histories = self.run.tasks, self.timeline.histories
        unsized = {name for name in self.started.batches if name in tasks and name not in histories}
        if not unsized:
            return dict(tasks)
        items = {name: task_result(name, one) for name, one in histories.items() if batch_of(name) in unsized}
        return {name: result for name, result in tasks.items() if name not in unsized} | items

    def _set(self, name: str, result: TaskResult, state: str) -> None:
        if name in self.states:
            self.counts[self.states[name]] -= 1
            self.tasks_usd -= known_usd(self.tasks[name])
            del self._revised[name]
        self.counts[state] += 1
        self.tasks_usd += known_usd(result)
        self.tasks[name], self.states[name], self._revised[name] = result, state, self._revision
        self.in_flight_usd.pop(name, None)
        if state == "running" and result.pending_call and result.pending_call.cost_usd:
            self.in_flight_usd[name] = result.pending_call.cost_usd
        if state == "waiting":
            self.questions[name] = result.question or ""
        else:
            self.questions.pop(name, None)

    def _state_of(self, result: TaskResult, live: bool, approved: Set[str]) -> str:
        """For a task that has not ended. It is `waiting` for a person, and `sleeping` if it goes on by itself.

        One that a stop or a crash caught at work is `stopped`.
        """
        if result.question:
            return "approved" if result.name in approved else "waiting"
        if result.status == "paused":
            return "sleeping" if live and result.name in self.timeline.waiting.sleeping else "paused"
        begun, cut = result.pending_call or result.attempts, result.cut_short
        if live:
            # A call of this session that had no reply is about to be made again.
            return "running" if (cut.started >= self.timeline.starts[-1] if cut else begun) else "pending"
        return "stopped" if (begun or cut) and self.run.status != "detached" else "pending"
