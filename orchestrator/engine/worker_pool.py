"""Bounded concurrency. A worker holds a slot while it works, and gives it up while it waits for something else."""

from collections import OrderedDict, deque
from collections.abc import Awaitable, Callable
from contextvars import copy_context

import anyio

from orchestrator.engine.protocols import WithdrawnError
from orchestrator.engine.timeouts import SharedTimer, WorkerTimeout

# How many tasks may be waiting without a slot. Without a bound, a rate limit would pull a whole batch into memory.
_MOST_WAITING = 256


class Slots:
    """A concurrency limit, which any number of runs can share."""

    def __init__(self, count: int) -> None:
        self.count = self.free = count
        # Workers that have finished waiting. They come before new tasks, since their work is part paid for.
        self.returning: deque[tuple[WorkerPool, anyio.Event]] = deque()
        # The runs that have a task ready and no slot for it, in the order of their turns.
        self.queued: OrderedDict[WorkerPool, None] = OrderedDict()

    def give_back(self, count: int = 1) -> None:
        self.free += count
        while self.free and self.returning:
            pool, turn = self.returning.popleft()
            pool.take_slot()
            turn.set()
        while self.free and self.queued:
            self.queued.popitem(last=False)[0].fill()


class WorkerPool:
    """One run's workers. `work` takes ready tasks until none is left, and `ready` says whether there is one.

    While it `expects_more`, it stays open with no worker, until `fill` is called again.
    """

    def __init__(
        self,
        slots: Slots,
        work: Callable[[], Awaitable[None]],
        ready: Callable[[], bool],
        expects_more: Callable[[], bool] = lambda: False,
    ) -> None:
        self.slots = slots
        self._work = work
        self._ready = ready
        self._expects_more = expects_more
        self._workers = self._held = 0
        self._most_workers = slots.count + max(slots.count, _MOST_WAITING)
        self._waits: dict[anyio.CancelScope, None] = {}
        self._timer = SharedTimer()
        self._group = anyio.create_task_group()
        self._done = anyio.Event()
        self._running = False

    async def run(self) -> None:
        """Return when no task is ready and no worker is left."""
        # Another run may be the one that frees a slot, and a worker must not inherit that run's context.
        self._context = copy_context()
        try:
            async with self._group:
                self._running = True
                try:
                    self.fill()
                    await self._timer.run_until(self._done)
                finally:
                    # No worker may start while the group closes.
                    self._running = False
                    self.slots.queued.pop(self, None)
        finally:
            # Workers that were cancelled still hold theirs.
            self.slots.give_back(self._held)

    def close(self) -> None:
        del self._work, self._ready, self._expects_more

    def abort(self) -> None:
        self._group.cancel_scope.cancel()

    def fill(self) -> None:
        """Start a worker, or queue for a slot. One is enough: each calls this again as it takes a task."""
        if not self._running:
            return
        if not self._ready():
            if not (self._workers or self._expects_more()):
                self._running = False
                self._done.set()
        elif self._workers < self._most_workers:
            if self.slots.free:
                self.take_slot()
                self._workers += 1
                self._context.run(self._group.start_soon, self._worker)
            else:
                self.slots.queued[self] = None

    def take_slot(self) -> None:
        self.slots.free -= 1
        self._held += 1

    async def wait(self, until: Callable[[], Awaitable[object]]) -> None:
        """Raises `WithdrawnError` if `withdraw` is called before the wait is over and the slot is back."""
        scope = anyio.CancelScope()
        self._waits[scope] = None
        try:
            self._leave_slot()
            with scope:
                await until()
            await self._regain_slot()
        finally:
            del self._waits[scope]
        if scope.cancel_called:
            raise WithdrawnError

    def withdraw(self) -> None:
        for scope in self._waits:
            scope.cancel()

    def _leave_slot(self) -> None:
        """Other runs that are queued go first."""
        self._held -= 1
        self.slots.queued.pop(self, None)
        self.slots.give_back()
        self.fill()

    async def _regain_slot(self) -> None:
        if self.slots.free:
            return self.take_slot()
        self.slots.returning.append(entry := (self, anyio.Event()))
        try:
            return await entry[1].wait()
        finally:
            if not entry[1].is_set():
                self.slots.returning.remove(entry)

    async def _worker(self) -> None:
        timeout = WorkerTimeout(self._timer)
        try:
            await self._work()
        finally:
            timeout.close()
        self._workers -= 1
        self._leave_slot()
