"""Virtual time on the running event loop, for the length of a `with`.

Where the loop would sleep until its next timer, the clock jumps there. A loop that waits for a thread or a process
would sleep too, so during such work the clock is held, and reaches a timer only once that long has really passed.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import anyio.to_thread

# asyncio adds this to the time to find the timers that are due. Its own nanosecond is rounded away after some months.
_RESOLUTION = 1e-6


class _Clock:
    """Takes over a loop's `time` and `select`, and watches its ways to start real work, until `undo` is closed."""

    def __init__(self, loop: Any) -> None:
        self.users = self.held = 0
        self.undo = ExitStack()
        self._loop, self._selector = loop, loop._selector
        # From zero, since timers that are due together would otherwise be ordered by how the uptime rounds.
        self._now = 0.0
        # The real time since which the clock has been held.
        self._since: float | None = None
        self._threads = anyio.to_thread.current_default_thread_limiter()
        # Each says whether a process, or a job in asyncio's threads, is over.
        self._jobs: list[Callable[[], bool]] = []

        self._move_timers(loop.time())
        self.undo.callback(lambda: self._move_timers(self._now, loop.time()))
        self._replace(self._selector, "select", self._select)
        self._replace(loop, "time", lambda: self._now)
        self._replace(loop, "_clock_resolution", _RESOLUTION)
        self._replace(loop, "run_in_executor", partial(self._start_job, loop.run_in_executor))
        for name in ("subprocess_exec", "subprocess_shell"):
            self._replace(loop, name, partial(self._start_process, getattr(loop, name)))

    def _select(self, timeout: float | None) -> Any:
        """`timeout` is the time to the next timer: zero when a callback is ready, and None when there is no timer."""
        wait = timeout and self._hold(timeout)
        ready = type(self._selector).select(self._selector, wait)
        if timeout and not (wait or ready):
            self._now, self._since = self._loop._scheduled[0].when(), None
        return ready

    def _hold(self, timeout: float) -> float:
        """How much longer the clock must really wait before it may jump."""
        if not self._working():
            self._since = None
            return 0
        self._since = self._since or time.monotonic()
        return max(self._since + timeout - time.monotonic(), 0)

    def _working(self) -> bool:
        self._jobs = self._jobs and [over for over in self._jobs if not over()]
        if self.held or self._jobs or self._threads.borrowed_tokens:
            return True
        # Looking at every task is slow, so that waits until anyio has a thread. The watcher of stops is none.
        has_worker = any(thread.name == "AnyIO worker thread" for thread in threading.enumerate())
        return has_worker and any(map(_awaits_thread, asyncio.all_tasks(self._loop)))

    def _start_job(self, start: Any, *args: Any, **options: Any) -> Any:
        future = start(*args, **options)
        self._jobs.append(future.done)
        return future

    async def _start_process(self, start: Any, *args: Any, **options: Any) -> Any:
        transport, protocol = await start(*args, **options)
        self._jobs.append(transport.is_closing)
        return transport, protocol

    def _move_timers(self, before: float, after: float = 0.0) -> None:
        """Each timer keeps the time that it had left when the clock was changed."""
        for timer in self._loop._scheduled:
            timer._when += after - before

    def _replace(self, owner: object, name: str, value: object) -> None:
        own = vars(owner)
        self.undo.callback(partial(own.__setitem__, name, own[name]) if name in own else partial(own.pop, name))
        own[name] = value


def _awaits_thread(task: asyncio.Task[Any]) -> bool:
    """Finds the anyio threads that have a limiter of their own."""
    awaited: Any = task.get_coro()
    while hasattr(awaited, "cr_code"):
        if awaited.cr_code is anyio.to_thread.run_sync.__code__:
            return True
        awaited = awaited.cr_await
    return False


_clocks: dict[object, _Clock] = {}


@contextmanager
def virtual_time() -> Iterator[None]:
    """Within this, sleeps and timeouts on the running asyncio loop take no real time. It may be nested."""
    loop = asyncio.get_running_loop()
    if not isinstance(loop, asyncio.SelectorEventLoop):
        raise RuntimeError(f"virtual time needs asyncio's own event loop, not {type(loop).__module__}'s.")
    clock = _clocks[loop] = _clocks.get(loop) or _Clock(loop)
    # Uses that overlap may end in any order, so the last to leave restores the loop.
    clock.users += 1
    try:
        yield
    finally:
        clock.users -= 1
        if not clock.users:
            _clocks.pop(loop).undo.close()


@contextmanager
def real_time() -> Iterator[None]:
    """Hold the virtual clock around waiting that it cannot see, such as a request to a server."""
    clock = _clocks.get(asyncio.get_running_loop())
    if clock is None:
        yield
        return
    clock.held += 1
    try:
        yield
    finally:
        clock.held -= 1
