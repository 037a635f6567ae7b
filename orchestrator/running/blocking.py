"""Waiting for a coroutine from plain code.

It runs on an event loop in a thread of its own, which lasts as long as the process. So the caller may have a running
loop, as a notebook has, several threads can share one `Orchestrator`, and connections are kept from call to call.
"""

import asyncio
import atexit
import os
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterator
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from orchestrator.core.errors import InputError
from orchestrator.running.mapping import is_stream

T = TypeVar("T")
# What the loop asks of the thread that waits for it. None ends the wait.
Jobs = SimpleQueue[Callable[[], None] | None]

_END: Any = object()


class _LoopThread:
    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self._run, name="orchestrator", daemon=True)
        self._exiting = self.loop.create_future()
        self.thread.start()
        atexit.register(self._close)

    def _run(self) -> None:
        # On leaving, the runner cancels what is still at work and closes the connections.
        with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            runner.run(asyncio.wait([self._exiting]))

    def _close(self) -> None:
        if self.thread.is_alive():
            self.loop.call_soon_threadsafe(self._exiting.set_result, None)
            self.thread.join()


# By process, since a fork has none of its parent's threads.
_threads: dict[int, _LoopThread] = {}
_starting = threading.Lock()


def wait_for(work: Callable[[], Awaitable[T]], jobs: Jobs | None = None) -> T:
    """Ctrl-C cancels the work, and is raised once that has stopped. `jobs` are done in this thread meanwhile."""
    with _starting:
        own = _threads.get(os.getpid()) or _threads.setdefault(os.getpid(), _LoopThread())
    if threading.current_thread() is own.thread:
        raise InputError("an async back end or check cannot block. Await `ask`, or read `map` with `async for`.")
    started: Future[asyncio.Future[T]] = Future()
    ended, queue = threading.Event(), jobs or SimpleQueue()

    def start() -> None:
        task = asyncio.ensure_future(_awaited(work))
        task.add_done_callback(lambda _: queue.put(None))
        task.add_done_callback(lambda _: ended.set())
        started.set_result(task)

    own.loop.call_soon_threadsafe(start)
    try:
        while job := queue.get():
            job()
    except BaseException:
        own.loop.call_soon_threadsafe(lambda: started.result().cancel())
        ended.wait()
        raise
    return started.result().result()


def each_of(results_for: Callable[[Any], AsyncGenerator[T, None]], items: Any) -> Generator[T, None, None]:
    """A stream of `items` is read in the caller's thread, the only one that a database's cursor may work in."""
    jobs: Jobs = SimpleQueue()
    results = results_for(_read_by(jobs, iter(items)) if is_stream(items) else items)
    try:
        while (result := wait_for(partial(anext, results, _END), jobs)) is not _END:
            yield result
    except GeneratorExit:
        # At the interpreter's exit the loop has closed the generator already.
        if not _threads[os.getpid()].loop.is_closed():
            wait_for(results.aclose)
        raise


async def _read_by(jobs: Jobs, items: Iterator[Any]) -> AsyncGenerator[Any, None]:
    def read(into: Future[Any]) -> None:
        if into.set_running_or_notify_cancel():
            try:
                into.set_result(next(items, _END))
            except Exception as error:
                into.set_exception(error)

    while True:
        future: Future[Any] = Future()
        jobs.put(partial(read, future))
        if (item := await asyncio.wrap_future(future)) is _END:
            return
        yield item


async def _awaited(work: Callable[[], Awaitable[T]]) -> T:
    return await work()
