"""Following the transcripts that a CLI writes, for what its events leave out."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from orchestrator.processes.children import MAX_OUTPUT


class Transcripts:
    """The files of JSON lines that match `pattern` in `folder`, now or later."""

    def __init__(self, folder: Path, pattern: str) -> None:
        self._folder, self._pattern = folder, pattern
        self._offsets: dict[Path, int] = {}

    def new_records(self) -> Iterator[object]:
        """What has been added since the last time. A file that cannot be read now is tried again then."""
        with suppress(OSError):
            for file in sorted(self._folder.glob(self._pattern)):
                size, offset = file.stat().st_size, self._offsets.get(file, 0)
                if size != offset:
                    # A file that has shrunk was written anew.
                    yield from self._read(file, offset if offset < size else 0)

    def _read(self, file: Path, offset: int) -> Iterator[object]:
        with file.open("rb") as stream:
            stream.seek(offset)
            while (line := stream.readline(MAX_OUTPUT)).endswith(b"\n") or len(line) == MAX_OUTPUT:
                self._offsets[file] = stream.tell()
                yield decoded(line)


def decoded(line: bytes) -> object:
    """A line's JSON value, or None. A bad byte or a raw control character spoils only itself."""
    try:
        return json.loads(line.decode("utf-8-sig", "replace"), strict=False)
    except (ValueError, RecursionError):
        return None
