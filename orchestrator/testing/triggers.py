"""What a test wants done during a run: at a virtual time, or at an event."""

from collections.abc import Callable
from typing import Any

import anyio
from anyio.abc import TaskGroup

from orchestrator.core.events import Event
from orchestrator.testing.names import Names

Action = Callable[[], object]


class Triggers:
    """A trigger that one run does not reach waits for the next. `on_fault` hears of an action that raised."""

    def __init__(self, names: Names, now: Callable[[], float], on_fault: Callable[[Exception], None]) -> None:
        self._names, self._now, self._on_fault = names, now, on_fault
        self._timed: list[tuple[float, Action]] = []
        self._awaited: list[tuple[str, dict[str, Any], Action]] = []
        self._group: TaskGroup | None = None

    def at(self, seconds: float, action: Action) -> None:
        self._timed.append(trigger := (seconds, action))
        self._start(trigger)

    def on(self, event: str, fields: dict[str, Any], action: Action) -> None:
        self._awaited.append((event, fields, action))
        if self._group:
            self.check()

    def check(self) -> None:
        """Refuse a trigger that names what no run has had, since it would never be acted on."""
        for _, fields, _ in self._awaited:
            self._names.check_fields(fields)

    def hear(self, event: Event) -> None:
        for trigger in [trigger for trigger in self._awaited if self._names.matches(event, trigger[0], trigger[1])]:
            self._awaited.remove(trigger)
            self.at(event.time, trigger[2])

    async def keep(self) -> None:
        """Act on cues until cancelled."""
        async with anyio.create_task_group() as self._group:
            try:
                for trigger in sorted(self._timed, key=lambda trigger: trigger[0]):
                    self._start(trigger)
                await anyio.sleep_forever()
            finally:
                self._group = None

    def _start(self, trigger: tuple[float, Action]) -> None:
        if self._group and trigger[0] <= self._now():
            self._act(trigger)
        elif self._group:
            self._group.start_soon(self._wait, trigger)

    async def _wait(self, trigger: tuple[float, Action]) -> None:
        await anyio.sleep(trigger[0] - self._now())
        self._act(trigger)

    def _act(self, trigger: tuple[float, Action]) -> None:
        self._timed.remove(trigger)
        try:
            trigger[1]()
        except Exception as error:
            self._on_fault(error)
