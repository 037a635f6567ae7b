"""What performing a step needs from whoever drives the run."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from orchestrator.core.events import Event


class WithdrawnError(Exception):
    """The run changed while a call waited its turn, so the step must be decided again."""


class Host(Protocol):
    def record(self, event: Event) -> None: ...

    async def started(self) -> None:
        """Return once the call just announced is on record, so that a crash cannot forget its reservation."""

    async def wait(self, until: Callable[[], Awaitable[object]]) -> None:
        """Wait without keeping other tasks from running. May raise `WithdrawnError`."""
