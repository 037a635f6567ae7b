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
from orchestrator.engine.prompt_cache import PromptCache
from orchestrator.engine.protocols import Clock
from orchestrator.engine.rate_limit import BackendLimiter

_IDLE_SECONDS = 60


class PooledBackend:
    """A back end that is opened once, however many calls and runs arrive together."""

    def __init__(
        self, backend: Backend, spec: BackendSpec | None, clock: Clock, account: BackendLimiter | None = None
    ) -> None:
        self.backend = backend
        self.limiter = BackendLimiter(spec, clock.monotonic, account)
        self.cache = PromptCache(clock.monotonic) if backend.caches_prompts else None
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
        self._accounts: dict[bytes, BackendLimiter] = {}
        self._closer: AsyncGenerator[None, None] | None = None
        self._idle_timer: asyncio.TimerHandle | None = None
        self._loop: object = None
        self._users = 0
        self._has_rested = False

    def built(self, name: str, spec: BackendSpec, cwd: str) -> Backend:
        """The same object for the same name and settings. A file numbers those that it does not name, after a `#`."""
        key = (name.partition("#")[0], cwd, msgspec.json.encode(spec))
        return self._built.get(key) or self._built.setdefault(key, self._create(spec))

    def entry(self, backend: Backend, spec: BackendSpec | None, account: BackendSpec | None = None) -> PooledBackend:
        """Back ends with the same `account` share its limits."""
        if id(backend) not in self._entries:
            shared = None
            if account:
                limiter = BackendLimiter(account, self._clock.monotonic)
                shared = self._accounts.setdefault(msgspec.json.encode(account), limiter)
            self._entries[id(backend)] = PooledBackend(backend, spec, self._clock, shared)
        return self._entries[id(backend)]

    async def enter(self) -> None:
        """A run begins. Each call is paired with a `leave`, even if it raises."""
        self._users += 1
        self._cancel_idle_timer()
        loop, self._loop = self._loop, anyio.lowlevel.current_token().native_token
        if loop is not self._loop:
            self._has_rested = False
            if self._closer:
                await self._close(most_users=1)
            if loop and type(loop) is not type(self._loop):
                # Their locks belong to another async library.
                self._entries.clear()
                self._accounts.clear()

    async def leave(self, stay_open: bool) -> None:
        """A run ends. If it is the last, and nobody has promised to call `aclose`, the back ends are closed.

        Connections stay for the next run only from a loop's second on, since most callers make one run and no other.
        """
        self._users -= 1
        if self._users or stay_open:
            return
        linger, self._has_rested = self._has_rested, True
        if not (linger and isinstance(self._loop, asyncio.AbstractEventLoop)):
            await self._close()
            return
        connected = bool(self.clients)
        for entry in list(self._entries.values()):
            if entry.is_open and entry.backend.keeps_connections:
                connected = True
            elif not self._users:
                await entry.close()
        if connected and not self._users:
            if self._closer is None:
                self._closer = self._close_with_the_loop()
                await anext(self._closer)
            self._cancel_idle_timer()
            self._idle_timer = self._loop.call_later(_IDLE_SECONDS, self._close_idle)

    async def aclose(self) -> None:
        self._cancel_idle_timer()
        await self._close()

    async def _close(self, most_users: int = 0) -> None:
        """A run that begins meanwhile keeps what is still open."""
        for entry in list(self._entries.values()):
            if self._users <= most_users:
                await entry.close()
        while self.clients and self._users <= most_users:
            await self.clients.popitem()[1].aclose()

    def _cancel_idle_timer(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
            self._idle_timer = None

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
