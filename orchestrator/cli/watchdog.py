"""A process that ends its parent when signals have told that to stop and it has not.

A thread would not do: one long call into C, such as a search with `re`, keeps every other thread and every signal
handler from running. The interpreter still writes each signal's number to a pipe, which is our stdin. This file
imports nothing of ours, to start quickly.
"""

import os
import select
import signal
import sys
import time

# Sent first, so that a parent that can still run a handler exits with its own code and message.
LEAVE = signal.SIGUSR2


def _is_gone(parent: int, seconds: float) -> bool:
    """Wait this long for the parent to exit."""
    end = time.monotonic() + seconds
    while select.select([0], [], [], max(end - time.monotonic(), 0))[0]:
        if not os.read(0, 64):
            return True
    return os.getppid() != parent


def _watch(parent: int, grace: float, count: int, numbers: list[int]) -> None:
    for number in numbers:
        signal.signal(number, signal.SIG_IGN)
    while count:
        if not (heard := os.read(0, 1)):
            return
        count -= heard[0] in numbers
    for seconds, ending in ((grace, LEAVE), (1, signal.SIGKILL)):
        if _is_gone(parent, seconds):
            return
        os.kill(parent, ending)


if __name__ == "__main__":
    _watch(int(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3]), [int(number) for number in sys.argv[4:]])
