"""The queue in front of one back end: its limits, and the hold that a rate limit puts on every call."""

from collections.abc import Callable
from functools import partial

import anyio

from orchestrator.core.workflows import BackendSpec
from orchestrator.engine.protocols import Host

# A clock may wake a sleeper this much early.
_TICK = 1e-4


class BackendLimiter:
    """`account` is a second queue, which this back end shares with the others that call the same account."""

    def __init__(
        self, spec: BackendSpec | None, now: Callable[[], float], account: "BackendLimiter | None" = None
    ) -> None:
        self._now = now
        self._account = account
        concurrency, per_minute = (spec.concurrency, spec.requests_per_minute) if spec else (None, None)
        self._places = anyio.Semaphore(concurrency, fast_acquire=True) if concurrency else None
        self._gap = 60 / per_minute if per_minute else 0.0
        self._pacing = anyio.Lock(fast_acquire=True)
        self._next_start = self._last_start = float("-inf")
        self._held: dict[str | None, float] = {}
        self._watching: dict[str | None, anyio.Lock] = {}
        # False until there is something to wait for, which keeps the limiter out of the usual call's way.
        self.active = bool(concurrency or per_minute or account)

    def hold(self, provider: str | None, seconds: float) -> None:
        if self._account:
            self._account.hold(provider, seconds)
        until = self._now() + seconds
        self._held[provider] = max(until, self._held.get(provider, until))
        if provider not in self._watching:
            self._watching[provider] = anyio.Lock(fast_acquire=True)
        self.active = True

    async def enter(self, provider: str | None, host: Host) -> None:
        """Return when a request may be sent. `leave` must follow, unless this raises."""
        await self._take_turn(provider, host)
        if self._account:
            try:
                await self._account.enter(provider, host)
            except BaseException:
                self._free_place()
                raise

    def leave(self) -> None:
        self._free_place()
        if self._account:
            self._account.leave()

    async def _take_turn(self, provider: str | None, host: Host) -> None:
        if not self._gap and not self._delay(provider) and (not self._places or self._places.value):
            if self._places:
                self._places.acquire_nowait()
            return
        placed = False

        async def turn() -> None:
            nonlocal placed
            if self._places and not placed:
                await self._places.acquire()
                placed = True
            await self._sleep_off_hold(provider)
            if self._gap:
                async with self._pacing:
                    await anyio.sleep(max(self._next_start - self._now(), 0))
                    await self._sleep_off_hold(provider)
                    self._next_start = self._now() + self._gap

        try:
            await host.wait(turn)
            # While this call waited to get its slot back, a hold may have come, or a late call may have started.
            while (held := self._delay(provider)) or (early := self._last_start + self._gap - self._now()) > _TICK:
                await host.wait(turn if held else partial(anyio.sleep, early))
            self._last_start = self._now()
        except BaseException:
            if placed:
                self._free_place()
            raise

    def _free_place(self) -> None:
        if self._places:
            self._places.release()

    def _delay(self, provider: str | None) -> float:
        delay = self._held[provider] - self._now() if provider in self._held else 0.0
        return delay if delay > _TICK else 0.0

    async def _sleep_off_hold(self, provider: str | None) -> None:
        """One waiter watches the clock and the rest queue behind it, so extending a hold wakes one and not all."""
        if self._delay(provider):
            async with self._watching[provider]:
                while delay := self._delay(provider):
                    await anyio.sleep(delay)
