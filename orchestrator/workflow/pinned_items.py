"""Sources of items that remember what they held when the run was planned, and raise once that has changed."""

import io
import os
import time
import zlib
from array import array
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO

from orchestrator.core.errors import InputError
from orchestrator.workflow.globs import all_matching

# A program that saves a file empties or removes it first. A file unchanged for this long is fully saved.
SAVE_SECONDS = 0.2

_MOST_WAITS = 10
_BLOCK = 2**16
_RESUME = "Resume to go on with the items as they then are; those that are done are kept."


class PinnedFile(str):
    """The path of a data file, with a checksum of each block of its bytes. The same bytes saved again are no change."""

    def __init__(self, path: str) -> None:
        self._stamp = self._stamp_now()
        try:
            self._sums = self._sums_now()
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}.") from None

    def open(self) -> BinaryIO:
        """A stream of the pinned bytes and no others."""
        return io.BufferedReader(_BlockStream(map(self._block, range(len(self._sums)))))

    def watch(self, items: Iterable[Any]) -> Iterator[Any]:
        """The items, for as long as no part of the file has changed."""
        for item in items:
            if self._stamp_now() != self._stamp:
                self._confirm()
            yield item
        # A file system's clock can be too coarse to show a change.
        self._confirm()

    def _block(self, index: int) -> bytes:
        for _ in range(_MOST_WAITS):
            with suppress(OSError), Path(self).open("rb") as file:
                block = os.pread(file.fileno(), _BLOCK, index * _BLOCK)
                if zlib.crc32(block) == self._sums[index]:
                    return block
            self._confirm()
        raise InputError(f"{self} keeps changing. {_RESUME}")

    def _confirm(self) -> None:
        """Raise unless the file has the pinned bytes, once any save in progress is over."""
        for _ in range(_MOST_WAITS):
            stamp = self._stamp_now()
            with suppress(OSError):
                if self._sums_now() == self._sums:
                    self._stamp = stamp
                    return
            time.sleep(SAVE_SECONDS)
            if self._stamp_now() == stamp:
                break
        raise InputError(f"{self} has {'changed' if stamp else 'gone'} since the run began. {_RESUME}")

    def _stamp_now(self) -> tuple[int, ...] | None:
        try:
            found = os.stat(self)  # noqa: PTH116
        except OSError:
            return None
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns

    def _sums_now(self) -> "array[int]":
        with Path(self).open("rb") as file:
            return array("L", map(zlib.crc32, iter(partial(file.read, _BLOCK), b"")))


class _BlockStream(io.RawIOBase):
    """Blocks of bytes as one stream."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._block = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self._block.readinto(buffer):
            return count
        self._block = io.BytesIO(next(self._blocks, b""))
        return self._block.readinto(buffer)


class PinnedGlob(list[str]):
    """The sorted paths that a pattern matches in `folder`, written so that they work from `cwd`."""

    def __init__(self, pattern: str, folder: str, cwd: str) -> None:
        self._pattern, self._folder, self._cwd = pattern, folder, cwd
        super().__init__(self._matches_now())

    def watch(self, paths: Iterable[str]) -> Iterator[str]:
        """The paths, if the matches are the same as the batch starts and each is still there at its turn.

        Later matches are not looked for: the batch's own tasks may write them, and it would then never end.
        """
        if changed := set(self._matches_now()).symmetric_difference(self):
            raise self._fault(min(changed))
        for path in paths:
            if not os.path.lexists(os.path.join(self._cwd, path)):  # noqa: PTH118
                raise self._fault(path)
            yield path

    def _fault(self, path: str) -> InputError:
        what = "has gone" if path in self else "is new"
        return InputError(
            f"the matches of '{self._pattern}' have changed since the run began: {path} {what}. {_RESUME}"
        )

    def _matches_now(self) -> Iterator[str]:
        pattern = os.path.expanduser(self._pattern)  # noqa: PTH111
        # A `Path` for each match would take longer than finding them all.
        folder_from_cwd, whole = cache(self._from_cwd), ("", ".", Path(self._cwd).name)
        for name in all_matching(pattern, self._folder):
            if name != name.encode(errors="replace").decode():
                raise InputError(f"the name of the file {name!a} is not UTF-8 text. Rename it.")
            folder, last = os.path.split(name)
            if last in whole:
                yield self._from_cwd(name)
            else:
                yield os.path.join(folder_from_cwd(folder), last).removeprefix("./")  # noqa: PTH118

    def _from_cwd(self, name: str) -> str:
        path = Path(self._folder, name)
        return str(path.relative_to(self._cwd) if path.is_relative_to(self._cwd) else path)
