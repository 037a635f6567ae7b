"""Timeouts that cost almost nothing until they expire.

A cancel scope with a timer for each call would be a third of our cost per attempt. So each worker keeps one scope
open, and replaces it only after a timeout, and one timer serves all the workers.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from types import TracebackType
from typing import Protocol

import anyio
import anyio.lowlevel


class Timeout(Protocol):
    @property
    def cancelled_caught(self) -> bool: ...


class Alarms:
    def __init__(self) -> None:
        # `anyio.current_time` finds the running loop each time, which takes a system call.
        self.clock: Callable[[], float] = getattr(
            anyio.lowlevel.current_token().native_token, "time", anyio.current_time
        )
        self.timer = anyio.CancelScope()
        self.next = math.inf
        self.all: dict[Alarm, None] = {}

    async def keep(self) -> None:
        """Ring each alarm when it is due, until cancelled."""
        while True:
            with self.timer:
                await anyio.sleep_forever()
            now = max(self.clock(), self.next)
            for alarm in self.all:
                if alarm.due <= now:
                    alarm.ringing = True
                    alarm.scope.cancel()
            self.next = min((alarm.due for alarm in self.all if alarm.due > now), default=math.inf)
            self.timer = anyio.CancelScope(deadline=self.next)


class Alarm:
    """One worker's timeout. The worker makes it as it starts, and calls `close` as it ends."""

    __slots__ = ("alarms", "cancelled_caught", "due", "ringing", "scope")

    def __init__(self, alarms: Alarms) -> None:
        self.alarms = alarms
        self.cancelled_caught = self.ringing = False
        self.due = math.inf
        self.scope = anyio.CancelScope().__enter__()
        alarms.all[self] = None
        _own.set(self)

    def close(self) -> None:
        del self.alarms.all[self]
        self.scope.__exit__(None, None, None)

    def __enter__(self) -> "Alarm":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        self.due = math.inf
        self.cancelled_caught = False
        if self.ringing:
            self.ringing = False
            try:
                self.cancelled_caught = bool(self.scope.__exit__(kind, error, trace))
            finally:
                self.scope = anyio.CancelScope().__enter__()
        return self.cancelled_caught


_own: ContextVar[Alarm | None] = ContextVar("alarm", default=None)


def timeout(seconds: float) -> AbstractContextManager[Timeout, bool]:
    """As `anyio.move_on_after`, for code that a worker reaches with no other cancel scope in between."""
    alarm = _own.get()
    if alarm is None or alarm.due != math.inf:
        return anyio.move_on_after(seconds)
    alarms = alarm.alarms
    alarm.due = due = alarms.clock() + seconds
    if due < alarms.next:
        alarms.next = alarms.timer.deadline = due
    return alarm
