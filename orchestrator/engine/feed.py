"""A run's events and results, held for readers that take them at their own pace."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

import anyio

from orchestrator.core.errors import InputError
from orchestrator.core.history import History
from orchestrator.engine.protocols import Host

T = TypeVar("T")

# How far a run that keeps nothing may get ahead of its readers.
_MOST_UNREAD = 5000

# The reader that the current task began last, or that the task which started this one had.
_reader: ContextVar[object] = ContextVar("reader", default=None)


class Feed:
    """With `keep`, a reader gets everything from the start, whenever it comes.

    Without it, what every reader has passed is dropped, and the run waits for its slowest reader, or for its first.
    """

    def __init__(self, keep: bool) -> None:
        self._keep = keep
        self._entries: list[object] = []
        self._dropped = 0
        # How many entries each reader has finished with, and the task that reads.
        self._readers: dict[object, tuple[int, object]] = {}
        self._claimed = self._closed = False
        self._changed: anyio.Event | None = None

    def add(self, entry: object) -> None:
        self._entries.append(entry)
        self._wake()

    def close(self) -> None:
        self._closed = True
        self._wake()

    def leave(self) -> None:
        """The current task waits for the run's end, so the run must not wait for it to read.

        `wait_for` and `gather` wait in a task of their own, on behalf of the one that called them.
        """
        task = asyncio.current_task()
        self._readers = {key: reader for key, reader in self._readers.items() if reader[1] is not task}
        self._readers.pop(_reader.get(), None)
        self._claimed = True
        self._wake()

    async def read(self, kind: type[T]) -> AsyncGenerator[T, None]:
        key, position, self._claimed = object(), 0, True
        task = asyncio.current_task()
        assert task is not None
        on_end = partial(self._drop_if_failed, key)
        task.add_done_callback(on_end)
        _reader.set(key)
        try:
            while True:
                if position < self._dropped:
                    raise InputError(
                        "this run keeps nothing, and has gone on without this reader. Begin to read sooner."
                    )
                self._readers[key] = (position, asyncio.current_task())
                unread = self._entries[position - self._dropped :]
                for entry in unread:
                    if isinstance(entry, kind):
                        yield entry
                position += len(unread)
                if unread:
                    self._wake()
                elif self._closed:
                    return
                else:
                    await self._change()
        finally:
            task.remove_done_callback(on_end)
            self._readers.pop(key, None)
            self._wake()

    @property
    def is_behind(self) -> bool:
        if self._keep or self._closed or len(self._entries) < _MOST_UNREAD:
            return False
        if self._claimed:
            passed = self._slowest() - self._dropped
            del self._entries[:passed]
            self._dropped += passed
        return len(self._entries) >= _MOST_UNREAD

    def taken(self, history: History) -> None:
        return

    async def catch_up(self, host: Host) -> None:
        await host.wait(partial(self._until, lambda: not self.is_behind))

    async def offer_question(self, host: Host) -> None:
        asked = self._dropped + len(self._entries)
        if self._slowest() < asked:
            await host.wait(partial(self._until, lambda: self._slowest() >= asked))

    def _drop_if_failed(self, key: object, task: "asyncio.Task[Any]") -> None:
        """A traceback keeps a failed task's iterator alive. Asking for the exception would stop asyncio logging it."""
        if task.cancelled() or task.get_stack(limit=1):
            self._readers.pop(key, None)
            self._wake()

    def _slowest(self) -> int:
        return min((position for position, _ in self._readers.values()), default=self._dropped + len(self._entries))

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            await self._change()

    async def _change(self) -> None:
        self._changed = self._changed or anyio.Event()
        await self._changed.wait()

    def _wake(self) -> None:
        if self._changed:
            self._changed.set()
            self._changed = None
