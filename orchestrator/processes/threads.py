"""Calling a user's plain function, which may block, without stopping the other tasks and their timeouts."""

from collections.abc import Callable
from typing import TypeVar

import anyio.to_thread

Argument = TypeVar("Argument")
Result = TypeVar("Result")


async def in_thread(function: Callable[[Argument], Result], argument: Argument) -> Result:
    """A thread cannot be ended, so one that times out is left to finish by itself."""
    # The run bounds concurrency already, and anyio's shared limiter would lower that to 40.
    return await anyio.to_thread.run_sync(function, argument, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))
