"""Bounded concurrency. A worker holds a slot while it works, and lends it out while it waits for something else."""

from collections import deque
from collections.abc import Awaitable, Callable

import anyio

from orchestrator.engine.protocols import WithdrawnError
from orchestrator.engine.timeouts import Alarm, Alarms

# How many tasks may be waiting without a slot. Without a bound, a rate limit would pull a whole batch into memory.
_MOST_WAITING = 256


class Slots:
    """`work` takes ready tasks until none is left or a slot is `wanted`. `ready` says whether there is one."""

    def __init__(self, count: int, work: Callable[[], Awaitable[None]], ready: Callable[[], bool]) -> None:
        self.free = count
        self.workers = 0
        # Workers that have finished waiting. They come before new tasks, since their work is part paid for.
        self.wanted: deque[anyio.Event] = deque()
        self._most_workers = count + max(count, _MOST_WAITING)
        self._work = work
        self._ready = ready
        self._waits: dict[anyio.CancelScope, None] = {}
        self._nudged: anyio.Event | None = None
        self._alarms = Alarms()
        self._group = anyio.create_task_group()

    async def run(self) -> None:
        """Return when no task is ready and no worker is left."""
        async with anyio.create_task_group() as beside:
            beside.start_soon(self._alarms.keep)
            beside.start_soon(self._fill_when_nudged)
            async with self._group:
                self.fill()
            beside.cancel_scope.cancel()

    def abort(self) -> None:
        self._group.cancel_scope.cancel()

    def fill(self) -> None:
        """Hand out free slots. One new worker is enough: each calls this again as it takes a task."""
        while self.free and self.wanted:
            self.free -= 1
            self.wanted.popleft().set()
        if self.free and self.workers < self._most_workers and self._ready():
            self.free -= 1
            self.workers += 1
            self._group.start_soon(self._worker, name="worker")

    def nudge(self) -> None:
        """`fill`, for a caller outside the run: a worker started from there would inherit the wrong context."""
        if self._nudged:
            self._nudged.set()
        else:
            self.fill()

    async def wait(self, until: Callable[[], Awaitable[object]]) -> None:
        """Raises `WithdrawnError` if `withdraw` is called before the wait is over and the slot is back."""
        scope = anyio.CancelScope()
        self._waits[scope] = None
        try:
            self.free += 1
            self.fill()
            with scope:
                await until()
            if self.free:
                self.free -= 1
            else:
                self.wanted.append(turn := anyio.Event())
                await turn.wait()
        finally:
            del self._waits[scope]
        if scope.cancel_called:
            raise WithdrawnError

    def withdraw(self) -> None:
        for scope in self._waits:
            scope.cancel()

    async def _fill_when_nudged(self) -> None:
        while True:
            self._nudged = anyio.Event()
            await self._nudged.wait()
            if self.workers:
                self.fill()

    async def _worker(self) -> None:
        alarm = Alarm(self._alarms)
        try:
            await self._work()
        finally:
            alarm.close()
        self.workers -= 1
        self.free += 1
        self.fill()
