"""The clock of an ordinary run."""

import time

import anyio


class SystemClock:
    now = staticmethod(time.time)
    monotonic = staticmethod(anyio.current_time)

    async def sleep_until(self, moment: float) -> None:
        # In short naps, because the event loop's clock stands still while a laptop sleeps.
        while (left := moment - self.now()) > 0:
            await anyio.sleep(min(left + 0.001, 60))
