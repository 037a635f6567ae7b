"""Timeouts that cost almost nothing until they expire.

A cancel scope with a timer for each call would be a third of our cost per attempt. So each worker keeps one scope
open, and replaces it only after a timeout, and one timer serves all of a run's workers.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from types import TracebackType
from typing import Protocol

import anyio
import anyio.lowlevel

from orchestrator.processes.stopped_time import move_on_after, stops


class Timeout(Protocol):
    @property
    def cancelled_caught(self) -> bool: ...


class SharedTimer:
    def __init__(self) -> None:
        # `anyio.current_time` finds the running loop each time, which takes a system call.
        self.clock: Callable[[], float] = getattr(
            anyio.lowlevel.current_token().native_token, "time", anyio.current_time
        )
        self.scope = anyio.CancelScope()
        self.next = math.inf
        self.timeouts: dict[WorkerTimeout, None] = {}

    async def run_until(self, done: anyio.Event) -> None:
        """Expire each timeout when it is due."""
        while True:
            with self.scope:
                return await done.wait()
            now = max(self.clock(), self.next)
            for each in self.timeouts:
                if each.due <= now and (owed := stops.since(each.stopped, now)) > 0:
                    each.stopped += owed
                    each.due += owed
                if each.due <= now:
                    each.expired = True
                    each.scope.cancel()
            self.next = min((each.due for each in self.timeouts if each.due > now), default=math.inf)
            self.scope = anyio.CancelScope(deadline=self.next)


class WorkerTimeout:
    """One worker's timeout. The worker makes it as it starts, and calls `close` as it ends."""

    __slots__ = ("cancelled_caught", "due", "expired", "scope", "stopped", "timer")

    def __init__(self, timer: SharedTimer) -> None:
        self.timer = timer
        self.cancelled_caught = self.expired = False
        self.due = math.inf
        self.stopped = 0.0
        self.scope = anyio.CancelScope().__enter__()
        timer.timeouts[self] = None
        _own.set(self)

    def close(self) -> None:
        del self.timer.timeouts[self]
        self.scope.__exit__(None, None, None)

    def __enter__(self) -> "WorkerTimeout":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        self.due = math.inf
        self.cancelled_caught = False
        if self.expired:
            self.expired = False
            try:
                self.cancelled_caught = bool(self.scope.__exit__(kind, error, trace))
            finally:
                self.scope = anyio.CancelScope().__enter__()
        return self.cancelled_caught


_own: ContextVar[WorkerTimeout | None] = ContextVar("timeout", default=None)


def timeout(seconds: float) -> AbstractContextManager[Timeout, bool | None]:
    """As `move_on_after`, for code that a worker reaches with no other cancel scope in between."""
    own = _own.get()
    if own is None or own.due != math.inf:
        return move_on_after(seconds)
    timer = own.timer
    own.due = due = timer.clock() + seconds
    own.stopped = stops.noted
    if due < timer.next:
        stops.watch()
        timer.next = timer.scope.deadline = due
    return own


def is_within_a_step() -> bool:
    """Whether the caller is a back end or a check that a worker is waiting for."""
    own = _own.get()
    return own is not None and own.due != math.inf
