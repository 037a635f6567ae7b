"""One process at a time drives a run. The system drops a file lock when its holder dies, however that happens."""

import fcntl
import os
import time
from pathlib import Path

from orchestrator.core.errors import InputError


class RunLock:
    def __init__(self, journal: Path, run: str) -> None:
        self._run = run
        self._path = journal.resolve().with_name(f"{journal.name}.{run}.lock")
        self._file = -1

    def acquire(self) -> None:
        # Someone who only asks whether the run is live holds the lock for a moment, so one refusal proves nothing.
        for _ in range(20):
            self._file = os.open(self._path, os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600)
            # The last holder removes the file as it leaves, and a lock on a removed file guards nothing.
            if _try_lock(self._file, fcntl.LOCK_EX) and os.fstat(self._file).st_nlink:
                return
            os.close(self._file)
            time.sleep(0.01)
        raise InputError(f"run {self._run} is already running in another process. `orchestrate stop` stops it.")

    def release(self) -> None:
        self._path.unlink(missing_ok=True)
        os.close(self._file)

    def held(self) -> bool:
        try:
            with self._path.open("rb") as file:
                return not _try_lock(file.fileno(), fcntl.LOCK_SH)
        except FileNotFoundError:
            return False


def _try_lock(file: int, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
