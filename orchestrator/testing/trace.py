"""What happened in a test's runs, and assertions on it that show every task's path when they fail."""

from collections.abc import Sequence
from typing import Any, NoReturn

from orchestrator.core.calls import Call, Role
from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.core.events import KINDS, Event
from orchestrator.core.tasks import batch_of
from orchestrator.testing.paths import paths

__tracebackhide__ = True

_EVENTS = {str(kind.__struct_config__.tag): kind.__struct_fields__ for kind in KINDS}


def check_event(name: str, fields: Sequence[str] = ()) -> None:
    """A misspelt name would match nothing, and so pass any test that expects nothing."""
    if name not in _EVENTS:
        raise InputError(f"there is no event '{name}'.{did_you_mean(name, _EVENTS)}")
    for field in fields:
        if field not in _EVENTS[name]:
            raise InputError(f"'{name}' has no field '{field}'. It has {', '.join(_EVENTS[name])}.")


def matches(event: Event, name: str, fields: dict[str, Any]) -> bool:
    return event.event == name and all(getattr(event, field) == value for field, value in fields.items())


class Trace:
    """`calls` has every `Call` that a back end received, repeats included, and `events` every event, over all runs."""

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.events: list[Event] = []

    def calls_of(self, task: str, role: Role = "producer") -> list[Call]:
        return [call for call in self.calls if (call.task, call.role) == (task, role)]

    def models(self, task: str, role: Role = "producer") -> list[str]:
        return [call.model for call in self.calls_of(task, role)]

    def heard(self, name: str, **fields: Any) -> list[Any]:
        """The events of this name whose fields have these values."""
        check_event(name, list(fields))
        return [event for event in self.events if matches(event, name, fields)]

    def paths(self) -> str:
        return paths(self.events)

    def assert_models(self, task: str, *models: str, role: Role = "producer") -> None:
        """The task called exactly these models, in this order. A call repeated after a 429 counts again."""
        self._check_task(task)
        if self.models(task, role) != list(models):
            self._fail(f"{task} called {self.models(task, role)}, not {list(models)}", task)

    def assert_events(self, task: str, *names: str) -> None:
        """The task had these events in this order, with any others between them."""
        self._check_task(task)
        had = (event.event for event in self.events if getattr(event, "task", None) == task)
        for index, name in enumerate(names):
            check_event(name)
            if name not in had:
                self._fail(f"{task} had no '{name}'" + (f" after {list(names[:index])}" if index else ""), task)

    def assert_never(self, name: str, **fields: Any) -> None:
        if "task" in fields:
            self._check_task(fields["task"])
        if heard := self.heard(name, **fields):
            self._fail(f"there was '{name}' at {heard[0].time:g}s", getattr(heard[0], "task", None))

    def _check_task(self, task: str) -> None:
        known = {name for started in self.heard("run started") for name in started.needs}
        if task not in known and batch_of(task) not in known:
            self._fail(f"there is no task '{task}'.{did_you_mean(task, known)}", None)

    def _fail(self, message: str, task: str | None) -> NoReturn:
        raise AssertionError(f"{message}\n\n{paths(self.events, task)}")
