"""Virtual time for runs that go on side by side.

A jump of the clock takes two turns of the event loop, which is a fair part of what an attempt costs.
So runs start together, and all that wake at one moment share a timer, and those turns.
"""

import asyncio
from collections.abc import Awaitable, Iterable
from typing import TypeVar

from orchestrator.simulation.virtual_time import virtual_time

T = TypeVar("T")


class Timeline:
    """The `Clock` of simulated runs."""

    def now(self) -> float:
        return self._loop.time()

    monotonic = now

    def play(self, runs: Iterable[Awaitable[T]]) -> list[T]:
        """Take runs from time zero to their ends."""

        async def together() -> list[T]:
            with virtual_time():
                self._loop = asyncio.get_running_loop()
                self._sleepers: dict[float, list[asyncio.Future[None]]] = {}
                return await asyncio.gather(*runs)

        return asyncio.run(together())

    def sleep(self, seconds: float) -> asyncio.Future[None]:
        moment, sleeper = round(self.now() + seconds, 6), self._loop.create_future()
        if moment not in self._sleepers:
            self._sleepers[moment] = []
            self._loop.call_at(moment, self._wake, moment)
        self._sleepers[moment].append(sleeper)
        return sleeper

    async def sleep_until(self, moment: float) -> None:
        await self.sleep(max(moment - self.now(), 0) + 0.001)

    def _wake(self, moment: float) -> None:
        for sleeper in self._sleepers.pop(moment):
            if not sleeper.done():
                sleeper.set_result(None)
