"""What happened in a test's runs, and assertions on it that show every task's path when they fail."""

from collections import defaultdict
from typing import Any, NoReturn

from orchestrator.core.calls import Call, Role
from orchestrator.core.errors import InputError
from orchestrator.core.events import BatchOpened, Event, RunFinished, RunStarted, TaskEvent
from orchestrator.testing.failure_report import paths
from orchestrator.testing.names import Names, check_event, check_value

__tracebackhide__ = True


class Assertions:
    """`calls` has every `Call` that a back end received, repeats included, and `events` every event, over all runs.

    A batch's name stands for all its items. A name that no run has had fails the test.
    """

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.events: list[Event] = []
        self.names = Names()

    def calls_of(self, task: str, role: Role = "producer") -> list[Call]:
        check_value("role", role, Role)
        self._check({"task": task})
        return [call for call in self.calls if call.role == role and self.names.covers(task, call.task)]

    def models(self, task: str, role: Role = "producer") -> list[str]:
        return [call.model for call in self.calls_of(task, role)]

    def heard(self, name: str, /, **fields: Any) -> list[Any]:
        """The events of this name whose fields have these values."""
        check_event(name, fields)
        self._check(fields)
        return [event for event in self.events if self.names.matches(event, name, fields)]

    def paths(self) -> str:
        return paths(self.events)

    def assert_models(self, task: str, *models: str, role: Role = "producer") -> None:
        """The task, or each item, called exactly these models in this order. A repeat after a 429 counts again."""
        called = defaultdict(list)
        for call in self.calls_of(task, role):
            called[call.task].append(call.model)
        for subject in self._subjects(task):
            if called[subject] != list(models):
                self._fail(f"{subject} called {called[subject]}, not {list(models)}", subject)

    def assert_events(self, task: str, *names: str) -> None:
        """The task, or each item, had these events in this order, with any others between them."""
        if not names:
            raise InputError("`assert_events` takes a task, and then the name of at least one event.")
        for name in names:
            check_event(name)
        self._check({"task": task})
        by_task = self._events_by_task()
        for subject in self._subjects(task):
            had = iter(by_task[subject])
            for index, name in enumerate(names):
                if name not in had:
                    after = f" after {list(names[:index])}" if index else ""
                    self._fail(f"{subject} had no '{name}'{after}", subject)

    def assert_never(self, name: str, /, **fields: Any) -> None:
        if heard := self.heard(name, **fields):
            self._fail(f"there was '{name}' at {heard[0].time:g}s", getattr(heard[0], "task", None))
        self._check_started()

    def _events_by_task(self) -> defaultdict[str, list[str]]:
        by_task = defaultdict(list)
        for event in self.events:
            if isinstance(event, TaskEvent):
                by_task[event.task].append(event.event)
        return by_task

    def _subjects(self, task: str) -> list[str]:
        """A batch's items. A batch that has none, or was skipped whole, stands under its own name as any task does."""
        if task not in self.names.sizes:
            return [task]
        seen = [name for name in self._events_by_task() if self.names.covers(task, name)]
        if seen == [task]:
            return seen
        sizes = [event.batches.get(task) or 0 for event in self.events if isinstance(event, RunStarted | RunFinished)]
        sizes += (event.size or 0 for event in self.events if isinstance(event, BatchOpened) and event.batch == task)
        items = [f"{task}[{index}]" for index in range(max(sizes, default=0))]
        return list(dict.fromkeys((*items, *(name for name in seen if name != task)))) or [task]

    def _check(self, fields: dict[str, Any]) -> None:
        task = fields.get("task")
        if task is not None:
            self._check_started()
        self.names.check_fields(fields)
        # Only the events tell how long a batch was that came from a generator, or was cut by `limit`.
        batch = self.names.batch_of(task) if isinstance(task, str) else None
        if batch and self.names.sizes[batch] is None and task not in self._subjects(batch):
            self._fail(f"there is no task '{task}'.", None)

    def _check_started(self) -> None:
        if not self.events:
            raise AssertionError("no run has started, so there is nothing to look at. Is `run` awaited?")

    def _fail(self, message: str, task: str | None) -> NoReturn:
        raise AssertionError(f"{message}\n\n{paths(self.events, task)}")
