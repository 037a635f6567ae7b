"""A run's events and results, held for readers that take them at their own pace."""

from collections.abc import AsyncGenerator, Callable
from functools import partial
from typing import TypeVar

import anyio

from orchestrator.core.errors import InputError
from orchestrator.core.history import History
from orchestrator.engine.protocols import Host

T = TypeVar("T")

# How far a run that keeps nothing may get ahead of its readers.
_MOST_UNREAD = 5000


class Feed:
    """With `keep`, a reader gets everything from the start, whenever it comes.

    Without it, what every reader has passed is dropped, and the run waits for its slowest reader, or for its first.
    """

    def __init__(self, keep: bool) -> None:
        self._keep = keep
        self._entries: list[object] = []
        self._dropped = 0
        # How many entries each reader has finished with, and the task that reads.
        self._readers: dict[object, tuple[int, int]] = {}
        self._claimed = self._closed = False
        self._changed: anyio.Event | None = None

    def add(self, entry: object) -> None:
        self._entries.append(entry)
        self._wake()

    def close(self) -> None:
        self._closed = True
        self._wake()

    def leave(self) -> None:
        """The current task waits for the run's end, so the run must not wait for it to read."""
        task = anyio.get_current_task().id
        self._readers = {key: reader for key, reader in self._readers.items() if reader[1] != task}
        self._claimed = True
        self._wake()

    async def read(self, kind: type[T]) -> AsyncGenerator[T, None]:
        key, position, self._claimed = object(), 0, True
        try:
            while True:
                if position < self._dropped:
                    raise InputError(
                        "this run keeps nothing, and has gone on without this reader. Begin to read sooner."
                    )
                self._readers[key] = (position, anyio.get_current_task().id)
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
