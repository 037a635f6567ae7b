"""The back ends of all of an `Orchestrator`'s runs, each with one set of connections and one queue."""

import asyncio
import warnings
from collections.abc import AsyncGenerator, Callable
from typing import Any

import anyio
import anyio.lowlevel
import msgspec

from orchestrator.backends import create_backend
from orchestrator.core.calls import Backend
from orchestrator.core.workflows import BackendSpec
from orchestrator.engine.protocols import Clock
from orchestrator.engine.rate_limit import BackendLimiter


class PooledBackend:
    """A back end that is opened once, however many calls and runs arrive together."""

    def __init__(self, backend: Backend, spec: BackendSpec | None, clock: Clock) -> None:
        self.backend = backend
        self.limiter = BackendLimiter(spec, clock.monotonic)
        self.is_open = self._is_closed = False
        self._changing = anyio.Lock(fast_acquire=True)

    async def open(self) -> None:
        async with self._changing:
            if not self.is_open:
                self._is_closed = False
                await self.backend.aopen()
                self.is_open = True

    async def close(self) -> None:
        """A failure here must not cost the caller the results of a run."""
        async with self._changing:
            if not self._is_closed:
                self.is_open, self._is_closed = False, True
                try:
                    await self.backend.aclose()
                except Exception as error:
                    warnings.warn(f"{self.backend.describe()} failed to close: {type(error).__name__}", stacklevel=1)


class BackendPool:
    """`create` builds the back end of a spec."""

    def __init__(self, clock: Clock, create: Callable[[BackendSpec], Backend] = create_backend) -> None:
        # The HTTP clients of AUTO's decision service.
        self.clients: dict[Any, Any] = {}
        self._clock = clock
        self._create = create
        self._built: dict[tuple[str, str, bytes], Backend] = {}
        self._entries: dict[int, PooledBackend] = {}
        self._closer: AsyncGenerator[None, None] | None = None
        self._idle_timer: asyncio.TimerHandle | None = None
        self._loop: object = None

    def built(self, name: str, spec: BackendSpec, cwd: str) -> Backend:
        """The same object for the same name and settings. A file numbers those that it does not name, after a `#`."""
        key = (name.partition("#")[0], cwd, msgspec.json.encode(spec))
        return self._built.get(key) or self._built.setdefault(key, self._create(spec))

    def entry(self, backend: Backend, spec: BackendSpec | None) -> PooledBackend:
        if id(backend) not in self._entries:
            self._entries[id(backend)] = PooledBackend(backend, spec, self._clock)
        return self._entries[id(backend)]

    async def wake(self) -> None:
        """A run begins, where there was none."""
        if self._idle_timer:
            self._idle_timer.cancel()
            self._idle_timer = None
        loop, self._loop = self._loop, anyio.lowlevel.current_token().native_token
        if self._closer and loop is not self._loop:
            await self.aclose()

    async def rest(self) -> None:
        """The last run has ended, and nobody has promised to call `aclose`.

        Connections stay for the next run: briefly at first, since most callers that have made one run make no other.
        """
        connected = bool(self.clients)
        for entry in list(self._entries.values()):
            if entry.is_open and entry.backend.keeps_connections:
                connected = True
            else:
                await entry.close()
        if not (connected and isinstance(self._loop, asyncio.AbstractEventLoop)):
            return await self.aclose() if connected else None
        seconds = 60 if self._closer else 1
        if self._closer is None:
            self._closer = self._close_with_the_loop()
            await anext(self._closer)
        self._idle_timer = self._loop.call_later(seconds, self._close_idle)
        return None

    async def aclose(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
            self._idle_timer = None
        for entry in list(self._entries.values()):
            await entry.close()
        while self.clients:
            await self.clients.popitem()[1].aclose()

    def _close_idle(self) -> None:
        """asyncio closes a generator that is dropped, and so runs its `finally`."""
        self._closer = self._idle_timer = None

    async def _close_with_the_loop(self) -> AsyncGenerator[None, None]:
        """`asyncio.run` closes unfinished generators before it returns, and offers no other such hook."""
        try:
            yield
        finally:
            self._closer = None
            await self.aclose()
