"""Ending a run's processes when the run cannot do it itself.

The guard is this file run as a process of its own. It reads the run's process groups from a pipe, which closes however
the run dies, and then ends them. It imports nothing of ours, to start quickly.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from psutil import Process

MARK = "ORCHESTRATOR_PROCESS"
# A process's start time is worked out from the time of boot, which is known to a second or so.
_CLOCK_SLACK = 5.0


def descendants(pid: int) -> list["Process"]:
    """Ask before the process is ended. macOS hides the environment of its own programs, and with it their mark."""
    with suppress(OSError):
        import psutil

        with suppress(psutil.Error):
            return psutil.Process(pid).children(recursive=True)
    return []


def end_marked(mark: str, since: float, known: Sequence["Process"] = ()) -> int:
    """Kill the `known` processes, and those started since `since` that carry `mark` with their descendants. Count them.

    The mark is random and inherited, so it identifies a process where an id, which the system reuses, would not.
    """
    # Out of file descriptors, nothing can be looked for. The guard or the end of the run does it later.
    with suppress(OSError):
        return _end_marked(mark, since, known)
    return 0


def _end_marked(mark: str, since: float, known: Sequence["Process"]) -> int:
    import psutil

    ended: set[int] = set()
    # A second pass catches what was forked during the first.
    while True:
        found = [process for process in known if process.pid not in ended]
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
        try:
            # It keeps none of our pipes, and its own session shields it from a signal to our group.
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__, self.mark, str(self.since)],
                stdin=theirs,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={name: value for name, value in os.environ.items() if name in ("HOME", "PYTHONPATH")},
                start_new_session=True,
            )
        except OSError:
            os.close(self._pipe)
            raise
        finally:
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
    # Held still at once, since finding their descendants takes a moment in which they could go on spending.
    _signal_groups(groups, signal.SIGSTOP)
    try:
        family = [process for group in groups for process in descendants(group)]
    finally:
        _signal_groups(groups, signal.SIGKILL)
    end_marked(mark, since, family)


def _signal_groups(groups: set[int], number: int) -> None:
    for group in groups:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)


if __name__ == "__main__":
    _stand_guard(sys.argv[1], float(sys.argv[2]))
