"""A limit on the time of work that a user's pattern or template can make endless."""

from time import monotonic, thread_time


class OutOfTimeError(Exception):
    """Its message, if it has one, names the pattern or template that was running."""


class TimeLimit:
    """Seconds of this thread's processor time, so that a busy machine does not make quick work fail."""

    __slots__ = ("_end", "_unspent_until")

    def __init__(self, seconds: float) -> None:
        self._end = thread_time() + seconds
        # Reading the thread's time takes a system call, and it cannot run out sooner than this.
        self._unspent_until = monotonic() + seconds

    def left(self) -> float:
        return max(self._end - thread_time(), 0.0)

    def check(self) -> None:
        if monotonic() >= self._unspent_until:
            if not (left := self.left()):
                raise OutOfTimeError
            self._unspent_until = monotonic() + left
