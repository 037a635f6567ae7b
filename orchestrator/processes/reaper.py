"""Ending a run's processes when the run cannot do it itself.

The guard is this file run as a process of its own. It reads the run's process groups from a pipe, which closes however
the run dies, and then ends them. It imports nothing of ours, to start quickly.
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

MARK = "ORCHESTRATOR_PROCESS"
# A process's start time is worked out from the time of boot, which is known to a second or so.
_CLOCK_SLACK = 5.0


def end_marked(mark: str, since: float) -> int:
    """Kill the processes started since `since` that carry `mark`, with their descendants, and count them.

    The mark is random and inherited, so it identifies a process where an id, which the system reuses, would not.
    """
    import psutil

    ended: set[int] = set()
    # A second pass catches what was forked during the first.
    while True:
        found = []
        for pid in set(psutil.pids()) - ended - {os.getpid()}:
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if process.create_time() >= since - _CLOCK_SLACK and mark in process.environ().get(MARK, ""):
                    found += [process, *process.children(recursive=True)]
        if not found:
            return len(ended)
        for process in found:
            ended.add(process.pid)
            with suppress(psutil.Error):
                process.kill()


class Reaper:
    """The run's end of the pipe. The guard's process starts with the run's first child."""

    def __init__(self, mark: str) -> None:
        self.mark = mark
        self.since = time.time()
        self._process: subprocess.Popen[bytes] | None = None
        self._pipe = -1

    def start(self) -> None:
        if self._process:
            return
        theirs, self._pipe = os.pipe()
        # It keeps none of our pipes, and its own session shields it from a signal to our group.
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__, self.mark, str(self.since)],
            stdin=theirs,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={name: value for name, value in os.environ.items() if name in ("HOME", "PYTHONPATH")},
            start_new_session=True,
        )
        os.close(theirs)

    def watch(self, group: int) -> None:
        self._send(group)

    def forget(self, group: int) -> None:
        self._send(-group)

    def close(self) -> None:
        if self._process:
            end_marked(self.mark, self.since)
            self._process.kill()
            self._process.wait()
            os.close(self._pipe)

    def _send(self, number: int) -> None:
        with suppress(BrokenPipeError):
            os.write(self._pipe, b"%d\n" % number)


def _stand_guard(mark: str, since: float) -> None:
    groups: set[int] = set()
    for number in map(int, sys.stdin):
        if number > 0:
            groups.add(number)
        else:
            groups.discard(-number)
    for group in groups:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)
    end_marked(mark, since)


if __name__ == "__main__":
    _stand_guard(sys.argv[1], float(sys.argv[2]))
