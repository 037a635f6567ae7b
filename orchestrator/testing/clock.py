"""Virtual time on the running event loop, for the length of a `with`.

looptime jumps to the next timer whenever the loop is idle, and a loop that waits for a thread or a process looks idle.
So while real work goes on the clock is held, and moves to a timer only once that much time has really passed.
"""

import asyncio
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import anyio.to_thread
import looptime

_LOOPTIME_STATE = f"_{looptime.LoopTimeEventLoop.__name__}__"


class _Hold:
    """Puts a loop on looptime, and stands in front of its `select` and its ways to start a process until `undo`."""

    def __init__(self, loop: Any) -> None:
        self.users = self.asked = 0
        self.undo = ExitStack()
        self._loop = loop
        if not getattr(loop, "looptime_on", False):
            self.undo.enter_context(_jumping(loop))
        self._jump = loop._selector.select
        self.undo.enter_context(_replaced(loop._selector, "select", self._select))
        for name in ("subprocess_exec", "subprocess_shell"):
            self.undo.enter_context(_replaced(loop, name, self._watching(getattr(loop, name))))
        self._threads = anyio.to_thread.current_default_thread_limiter()
        self._processes: list[asyncio.SubprocessTransport] = []
        # The virtual time at which the clock is held, and the real time at which that began.
        self._since: tuple[float, float] | None = None

    def _select(self, timeout: float | None) -> Any:
        if timeout and not self._working():
            self._since = None
        elif timeout:
            if not self._since or self._since[0] != self._loop.time():
                self._since = (self._loop.time(), time.monotonic())
            if (left := self._since[1] + timeout - time.monotonic()) > 0:
                return type(self._loop._selector).select(self._loop._selector, left)
        return self._jump(timeout)

    def _watching(self, start: Any) -> Any:
        async def watched(*args: Any, **options: Any) -> Any:
            transport, protocol = await start(*args, **options)
            self._processes.append(transport)
            return transport, protocol

        return watched

    def _working(self) -> bool:
        self._processes = [process for process in self._processes if not process.is_closing()]
        if self.asked or self._processes or self._threads.borrowed_tokens:
            return True
        return threading.active_count() > 1 and any(map(_awaits_thread, asyncio.all_tasks(self._loop)))


def _awaits_thread(task: asyncio.Task[Any]) -> bool:
    """Finds anyio's threads that have a limiter of their own. looptime itself sees to asyncio's."""
    awaited: Any = task.get_coro()
    while hasattr(awaited, "cr_code"):
        if awaited.cr_code is anyio.to_thread.run_sync.__code__:
            return True
        awaited = awaited.cr_await
    return False


_holds: dict[object, _Hold] = {}


@contextmanager
def virtual_time() -> Iterator[None]:
    """Within this, sleeps and timeouts on the running asyncio loop take no real time. It may be nested."""
    loop: Any = asyncio.get_running_loop()
    if not isinstance(loop, asyncio.SelectorEventLoop):
        raise RuntimeError(f"virtual time needs asyncio's own event loop, not {type(loop).__module__}'s.")
    hold = _holds[loop] = _holds.get(loop) or _Hold(loop)
    # Runs that overlap may end in any order, so the last to leave restores the loop.
    hold.users += 1
    try:
        yield
    finally:
        hold.users -= 1
        if not hold.users:
            _holds.pop(loop).undo.close()


@contextmanager
def real_time() -> Iterator[None]:
    """Hold the virtual clock around waiting that it cannot see, such as a request to a server."""
    hold = _holds.get(asyncio.get_running_loop())
    if hold is None:
        yield
        return
    hold.asked += 1
    try:
        yield
    finally:
        hold.asked -= 1


@contextmanager
def _jumping(loop: Any) -> Iterator[None]:
    """looptime has no way to take itself off a loop, and its own plugin may have been there first."""
    kind, state, before = type(loop), _looptime_state(loop), loop.time()
    with _replaced(loop._selector, "select", loop._selector.select):
        # From zero, since timers that are due together would otherwise be ordered by how the uptime rounds.
        vars(loop).pop(f"{_LOOPTIME_STATE}now", None)
        looptime.patch_event_loop(loop).setup_looptime(noop_cycles=0, _enabled=True)
        _move_timers(loop, before)
        try:
            yield
        finally:
            before = loop.time()
            for name in _looptime_state(loop):
                delattr(loop, name)
            vars(loop).update(state)
            loop.__class__ = kind
            _move_timers(loop, before)


def _move_timers(loop: Any, before: float) -> None:
    """Each timer keeps the time that it had left when the clock was changed."""
    change = loop.time() - before
    for timer in loop._scheduled:
        timer._when += change


def _looptime_state(loop: object) -> dict[str, Any]:
    return {name: value for name, value in vars(loop).items() if name.startswith(_LOOPTIME_STATE)}


@contextmanager
def _replaced(owner: object, name: str, method: object) -> Iterator[None]:
    own = vars(owner).get(name)
    setattr(owner, name, method)
    try:
        yield
    finally:
        setattr(owner, name, own) if own else delattr(owner, name)
