"""Repeating a call after a transient error. `core/waits.py` decides what follows when the tries are used up."""

import random
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from msgspec import Struct

from orchestrator.core.errors import TransientError

if TYPE_CHECKING:
    from tenacity import RetryCallState

T = TypeVar("T")

_TRIES, _FIRST_WAIT, _OUTLAST = 6, 1.0, 300.0


class Retries(Struct, frozen=True):
    """Waits double from `first_wait`. A Retry-After above `longest_wait` is a usage limit, and is not waited for.

    Rounds of `tries` follow each other until an outage has lasted `outlast` seconds. That is five minutes unless
    `tries` or `first_wait` is set, which asks for one round.
    """

    tries: int = _TRIES
    first_wait: float = _FIRST_WAIT
    longest_wait: float = 300.0
    # The source of jitter, for a run that must be repeatable.
    jitter: Callable[[], float] = random.random
    outlast: float | None = None

    @property
    def patience(self) -> float:
        if self.outlast is not None:
            return self.outlast
        return _OUTLAST if (self.tries, self.first_wait) == (_TRIES, _FIRST_WAIT) else 0.0

    def is_usage_limit(self, error: TransientError) -> bool:
        return (error.retry_after or 0) > self.longest_wait

    async def repeat(
        self,
        first: TransientError,
        call: Callable[[], Awaitable[T]],
        hold: Callable[[TransientError, int, float], None],
        earlier: int = 0,
    ) -> T:
        """Go on from a first try that has failed: entering tenacity costs more than all the rest of an attempt.

        `hold` is told of each wait, and makes the next `call` and every other to that provider sit it out.
        `earlier` tries of the same call came before `first`.
        """
        from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt

        errors = [first]

        def wait(state: "RetryCallState") -> float:
            if errors[-1].retry_after is not None:
                return errors[-1].retry_after * (1 + self.jitter() / 10)
            doubled = min(self.first_wait * 2.0 ** (earlier + state.attempt_number - 1), self.longest_wait)
            return doubled * (1 + self.jitter()) / 2

        async def sleep(seconds: float) -> None:
            hold(errors[-1], earlier + len(errors), seconds)

        worth_it = retry_if_exception(
            lambda error: isinstance(error, TransientError) and not self.is_usage_limit(error)
        )
        retrying = AsyncRetrying(sleep, stop_after_attempt(self.tries - earlier), wait, worth_it, reraise=True)
        async for trial in retrying:
            with trial:
                if trial.retry_state.attempt_number == 1:
                    raise first
                try:
                    return await call()
                except TransientError as error:
                    errors.append(error)
                    raise
        raise AssertionError("tenacity raises the last error")
