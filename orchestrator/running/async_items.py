"""An async iterable as the plain iterator that a batch reads."""

import asyncio
from collections.abc import AsyncIterable, Callable, Iterator
from typing import Any


class AsyncItems(Iterator[Any]):
    """Ask for the next item only when it `is_ready`. The source is read one item ahead, while `read` runs."""

    def __init__(self, source: AsyncIterable[Any]) -> None:
        self._source = source
        self._ahead: list[Any] = []
        self._taken = asyncio.Event()
        self._end: Exception | None = None

    @property
    def is_ready(self) -> bool:
        return bool(self._ahead) or self._end is not None

    def __next__(self) -> Any:
        if self._ahead:
            self._taken.set()
            return self._ahead.pop()
        assert self._end is not None
        raise self._end

    async def read(self, on_ready: Callable[[], None]) -> None:
        try:
            async for item in self._source:
                self._ahead.append(item)
                self._taken.clear()
                on_ready()
                await self._taken.wait()
            self._end = StopIteration()
        except Exception as error:
            self._end = error
        finally:
            self._end = self._end or RuntimeError("reading the items was cancelled")
            on_ready()
