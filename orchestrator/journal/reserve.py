"""Disk space that a run holds back, so that the replies in flight can be stored when the disk has filled."""

import os
from contextlib import suppress
from pathlib import Path

_BYTES = 4 * 2**20


class Reserve:
    def __init__(self, journal: Path, run: str) -> None:
        self._path = journal.resolve().with_name(f"{journal.name}.{run}.reserve")
        self._tried = False

    def hold(self) -> None:
        """Once for each session. It takes no more than a quarter of what is free."""
        if not self._tried:
            self._tried = True
            self.give_up()
            with suppress(OSError), self._path.open("xb") as file:
                disk = os.statvfs(self._path)
                # Zeros would take no room on a disk that compresses.
                file.write(os.urandom(min(_BYTES, disk.f_bavail * disk.f_frsize // 4)))

    def give_up(self) -> None:
        with suppress(OSError):
            self._path.unlink()
