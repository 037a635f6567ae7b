"""Time during which this process did not run, as after Ctrl-Z or in a paused machine. No timeout counts it.

No signal says when a SIGSTOP began, so a thread notes the time twice a second, and a long gap is a stop.
"""

import asyncio
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import anyio

_TICK = 0.5
_LONG_GAP = 1.0


class StoppedTime:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        # The seconds of the stops that the thread has seen. Cheap to read, but it may lack one that has just ended.
        self.noted = 0.0
        self._latest: tuple[float, float] | None = None

    def watch(self) -> None:
        if self._latest is None:
            self._latest = (time.monotonic(), self.noted)
            try:
                threading.Thread(target=self._tick, name="orchestrator-stops", daemon=True).start()
            except RuntimeError:
                self._latest = None

    def since(self, noted: float, loop_time: float) -> float:
        """The seconds stopped since `noted` was read. None pass on a loop whose time is virtual."""
        now = time.monotonic()
        # Less than a stop is only rounding.
        owed = self._total(now) - noted
        return owed if owed > _TICK / 10 and abs(loop_time - now) < 60 else 0.0

    def _total(self, now: float) -> float:
        seen, total = self._latest or (now, self.noted)
        return total + (now - seen if now - seen > _LONG_GAP else 0.0)

    def _tick(self) -> None:
        never = threading.Event()
        while not never.wait(_TICK):
            now = time.monotonic()
            self._latest = (now, self._total(now))
            self.noted = self._latest[1]


stops = StoppedTime()
os.register_at_fork(after_in_child=stops.reset)


class Countdown:
    """Cancels `scope` after this many seconds of running, unless `stop` comes first."""

    def __init__(self, scope: anyio.CancelScope, seconds: float) -> None:
        stops.watch()
        self._scope, self._loop, self._noted = scope, asyncio.get_running_loop(), stops.noted
        self._timer = self._loop.call_later(seconds, self._expire)

    def stop(self) -> None:
        self._timer.cancel()

    def _expire(self) -> None:
        if (owed := stops.since(self._noted, self._loop.time())) > 0:
            self._noted += owed
            self._timer = self._loop.call_later(owed, self._expire)
        else:
            self._scope.cancel()


@contextmanager
def move_on_after(seconds: float) -> Iterator[anyio.CancelScope]:
    """As anyio's, in seconds of running."""
    with anyio.CancelScope() as scope:
        countdown = Countdown(scope, seconds)
        try:
            yield scope
        finally:
            countdown.stop()
