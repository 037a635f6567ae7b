"""Disk space that runs hold back, so that the replies in flight can be stored when the disk has filled."""

import os
from collections import Counter
from contextlib import suppress
from pathlib import Path

_BLOCK, _BLOCKS = 2**18, 16
# All the runs of a journal share one file, and a process may have thousands.
_holders: Counter[Path] = Counter()


class Reserve:
    def __init__(self, journal: Path) -> None:
        self._path = journal.resolve().with_name(f"{journal.name}.reserve")
        self._is_held = False

    def hold(self) -> None:
        """Call this now and then, since another run may have used it. It takes at most a quarter of what is free."""
        if not self._is_held:
            self._is_held = True
            _holders[self._path] += 1
        with suppress(OSError):
            if not os.path.lexists(self._path):
                disk = os.statvfs(self._path.parent)
                if blocks := min(_BLOCKS, disk.f_bavail * disk.f_frsize // 4 // _BLOCK):
                    with self._path.open("xb") as file:
                        # Zeros would take no room on a disk that compresses.
                        file.write(os.urandom(_BLOCK) * blocks)

    def use(self) -> None:
        with suppress(OSError):
            self._path.unlink()

    def release(self) -> None:
        _holders[self._path] -= self._is_held
        self._is_held = False
        if not _holders[self._path]:
            del _holders[self._path]
            self.use()
