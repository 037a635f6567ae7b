"""`RunHandle`: reading and steering one run in progress."""

import asyncio
from collections.abc import AsyncIterator, Callable, Generator
from typing import Any

import anyio
import anyio.lowlevel

from orchestrator.core.events import Event
from orchestrator.engine.feed import Feed
from orchestrator.engine.protocols import Controls
from orchestrator.hooks.announcer import Announcer
from orchestrator.results.values import Run, TaskResult

STOP = "it was told to stop"


class RunHandle:
    """A run in progress. Await it for the `Run`; cancelling that wait does not stop the run."""

    def __init__(self, run: str, approve: Callable[[str, str, str], bool], feed: Feed | None) -> None:
        self.run = run
        self.task: asyncio.Task[Run] | None = None
        self.ended = anyio.Event()
        self.announcer: Announcer | None = None
        # Whether the run goes on only as its results are read, as a `map` does.
        self.is_paced = False
        self._approve = approve
        self._feed = feed
        self._controls: Controls | None = None
        self._stops: list[tuple[str, bool]] = []

    def __await__(self) -> Generator[Any, None, Run]:
        assert self.task is not None
        self.stop_reading()
        return asyncio.shield(self.task).__await__()

    def events(self) -> AsyncIterator[Event]:
        """Each event, from the run's first, as it comes."""
        return self._read(Event)

    def results(self) -> AsyncIterator[TaskResult]:
        """Each task as it ends or pauses. One that pauses and goes on comes again."""
        return self._read(TaskResult)

    def stop(self, now: bool = False, reason: str = STOP) -> None:
        """Pause the run. Attempts in flight finish, unless `now`."""
        if self.announcer:
            self.announcer.stop(now)
        if self._controls:
            self._controls.stop(reason, now)
        else:
            self._stops.append((reason, now))

    def approve(self, task: str, note: str = "") -> bool:
        """As `Orchestrator.approve`, for this run."""
        return self._approve(task, note, self.run)

    def answer(self, task: str, note: str) -> bool:
        """Whether the run is in progress, and took the answer."""
        return bool(self._controls and not self.ended.is_set() and self._controls.approve(task, note))

    @property
    def is_halted(self) -> bool:
        """Whether the run starts no more calls."""
        return bool(self._controls and self._controls.is_halted)

    def connect(self, controls: Controls) -> None:
        """Called by the engine as the run starts."""
        self._controls = controls
        for reason, now in self._stops:
            controls.stop(reason, now)

    def stop_reading(self) -> None:
        """Let the run go on without waiting for the current task to read."""
        if self._feed:
            self._feed.leave()

    async def _read(self, kind: Any) -> AsyncIterator[Any]:
        assert self._feed is not None
        entries = self._feed.read(kind)
        try:
            async for entry in entries:
                yield entry
        finally:
            await entries.aclose()
        await self
