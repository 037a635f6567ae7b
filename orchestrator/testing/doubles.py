"""What a harness passes to the engine in place of its clock, its store and its back ends."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import anyio

from orchestrator.core.budget import Spend
from orchestrator.core.calls import Call
from orchestrator.core.errors import JournalError
from orchestrator.core.events import Event, RunStatus, Status
from orchestrator.engine.session import POLL_SECONDS
from orchestrator.journal.writer import RunWriter
from orchestrator.simulation.virtual_time import real_time, virtual_time


class VirtualClock:
    """Seconds since the first run began. They pass only while it is `running`."""

    def __init__(self) -> None:
        self.elapsed = 0.0
        # The loop's time at our zero.
        self._zero: float | None = None

    def now(self) -> float:
        return self.elapsed if self._zero is None else round(asyncio.get_running_loop().time() - self._zero, 4)

    monotonic = now

    async def sleep_until(self, moment: float) -> None:
        await anyio.sleep(max(moment - self.now(), 0) + 0.001)

    @contextmanager
    def running(self) -> Iterator[None]:
        with virtual_time():
            self._zero = asyncio.get_running_loop().time() - self.elapsed
            try:
                yield
            finally:
                self.elapsed, self._zero = self.now(), None


class CrashableStore:
    """A journal that commits when a real run's poller would have, and after `crash` never again."""

    def __init__(self, writer: RunWriter, now: Callable[[], float]) -> None:
        self._writer, self._now = writer, now
        self._polled = now()
        self._crash: JournalError | None = None

    @property
    def failure(self) -> JournalError | None:
        return self._crash or self._writer.failure

    def crash(self) -> None:
        self._poll()
        self._crash = JournalError("the run crashed")

    def append(self, event: Event) -> None:
        if not self._crash:
            self._poll()
            self._writer.append(event)

    async def sync(self) -> None:
        # Attempts that are ready add their events first, and one of them may bring the crash.
        await anyio.lowlevel.checkpoint()
        if self.failure:
            raise self.failure
        self._writer.commit()

    def finish(self, status: RunStatus, spend: Spend, counts: Mapping[Status, int], waiting: int) -> None:
        if not self._crash:
            self._writer.finish(status, spend, counts, waiting)

    def _poll(self) -> None:
        if self._now() - self._polled >= POLL_SECONDS:
            self._polled = self._now()
            # The writer keeps its failure, and the run stops on it at the next attempt.
            with suppress(JournalError):
                self._writer.commit()


class Observed:
    """A back end or a judge whose calls are `note`d. One that is `real` may wait on a server."""

    # Virtual time cannot wait for a provider's batch, so each call is made by itself.
    batched = False

    def __init__(self, called: Any, real: bool, note: Callable[[Call], None] | None = None) -> None:
        self._called, self._real, self._note = called, real, note

    def __getattr__(self, name: str) -> Any:
        return getattr(self._called, name)

    async def __call__(self, *args: Any) -> Any:
        if self._note:
            self._note(*args)
        with real_time() if self._real else nullcontext():
            return await self._called(*args)
