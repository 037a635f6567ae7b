"""Following a run as it goes. After the first reading, the work grows with what changed, not with the run."""

from collections import Counter
from collections.abc import Iterable, Set
from itertools import takewhile
from secrets import token_hex

from orchestrator.core import events as e
from orchestrator.core.history import History
from orchestrator.core.tasks import batch_of
from orchestrator.results.costs import known_usd
from orchestrator.results.timeline import Timeline
from orchestrator.results.values import TaskResult, TaskResults, task_result


class RunFollower:
    """A run's tasks, and which of them have changed since an earlier `version`."""

    def __init__(self, run: str) -> None:
        self.timeline = Timeline(run)
        # Of the last event read.
        self.position = 0
        self.tasks = TaskResults({})
        self.states: dict[str, str] = {}
        self.counts = Counter[str]()
        self.questions: dict[str, str] = {}
        # What each call in flight has cost so far, where it says.
        self.in_flight_usd: dict[str, float] = {}
        # The known cost of all the tasks, and of each.
        self.tasks_usd = 0.0
        self._usd: dict[str, float] = {}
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
        timeline, touched, add = self.timeline, self._touched, self.timeline.add
        for position, event in events:
            add(event)
            self.position = position
            if not self._reshaped:
                self._revision += 1
                self._reshaped = self._reshapes(event)
                if isinstance(event, e.TaskEvent):
                    touched[event.task] = None
        situation = (live, approved, timeline.finished, timeline.are_batches_cancelled)
        if situation == self._situation and not self._reshaped:
            # A resume also closes the calls of tasks that the workflow no longer has, and those are left out.
            needs = self.started.needs
            names = (name for name in touched if name in needs or batch_of(name) in needs)
            histories: dict[str, History | None] = {name: timeline.histories[name] for name in names}
        else:
            self._revision += 1
            histories = timeline.current()
            self._situation, self.run = situation, timeline.overview(histories, live)
            histories = self._with_begun_items(histories)
            if self._reshaped or histories.keys() != self.states.keys():
                self._epoch, self.tasks, self._revised = token_hex(8), TaskResults({}), {}
                self.states, self.counts, self.questions, self.in_flight_usd = {}, Counter(), {}, {}
                self.tasks_usd, self._usd = 0.0, {}
        self.tasks.histories.update(histories)
        for name, history in histories.items():
            # The usual task, for which no result need be made.
            if history and history.status == "succeeded" and (cost := history.cost_usd) is not None:
                if name in touched or history.status != self.states.get(name):
                    self._set(name, history.status, cost)
                continue
            result = task_result(name, history)
            state = result.status if result.ended else self._state_of(result, live, approved)
            if name in touched or state != self.states.get(name):
                self._set(name, state, known_usd(result))
                if state == "running" and result.pending_call and result.pending_call.cost_usd:
                    self.in_flight_usd[name] = result.pending_call.cost_usd
                if state == "waiting":
                    self.questions[name] = result.question or ""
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

    def _with_begun_items(self, current: dict[str, History | None]) -> dict[str, History | None]:
        """A batch whose size is not known yet stands as the items that have begun."""
        histories = self.timeline.histories
        unsized = {name for name in self.started.batches if name in current and name not in histories}
        if not unsized:
            return current
        items = {name: one for name, one in histories.items() if batch_of(name) in unsized}
        return {name: one for name, one in current.items() if name not in unsized} | items

    def _set(self, name: str, state: str, usd: float) -> None:
        if name in self.states:
            self.counts[self.states[name]] -= 1
            self.tasks_usd -= self._usd[name]
            del self._revised[name]
            self.in_flight_usd.pop(name, None)
            if state != "waiting":
                self.questions.pop(name, None)
        self.counts[state] += 1
        self.tasks_usd += usd
        self._usd[name], self.states[name], self._revised[name] = usd, state, self._revision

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
