"""A batch's requests and results in temporary files, since either can run to hundreds of megabytes."""

import tempfile
from contextlib import suppress

from orchestrator.backends.batches.api import BatchApi, Result


class Requests:
    def __init__(self, api: BatchApi) -> None:
        self.count = 0
        self._api, self._tail = api, api.tail
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (`close` follows)
        self._size = 0
        self._write(api.head)

    def fits(self, entry: bytes) -> bool:
        return self._size + len(self._api.separator) + len(entry) + len(self._tail) <= self._api.most_bytes

    def add(self, entry: bytes) -> None:
        self._write(self._api.separator + entry if self.count else entry)
        self.count += 1

    def content(self) -> bytes:
        self._file.truncate(self._size)
        self._write(self._tail)
        self._size -= len(self._tail)
        self._file.seek(0)
        return self._file.readall()

    def close(self) -> None:
        self._file.close()

    def _write(self, data: bytes) -> None:
        """What a full disk cut short is written over by the next entry."""
        self._file.seek(self._size)
        written = 0
        while written < len(data):
            written += self._file.write(data[written:])
        self._size += written


class Results:
    """`write` each of a batch's files and `end_file`, then `index` them."""

    def __init__(self, api: BatchApi) -> None:
        self.size = self.succeeded = 0
        # Whether a file ended in the middle of a line.
        self.is_cut = False
        self._api = api
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (`close` follows)
        self._starts: dict[str, int] = {}
        self._repeats: dict[str, list[int]] = {}

    def __len__(self) -> int:
        return len(self._starts)

    def write(self, data: bytes) -> None:
        self.size += self._file.write(data)

    def end_file(self) -> None:
        # A line that has no break of its own is then told by its end.
        self._file.write(b"\0\n")

    def index(self) -> None:
        self._file.seek(start := 0)
        succeeded = set()
        for line in self._file:
            if text := line.rstrip(b"\0\r\n"):
                try:
                    result = self._api.result(text)
                except ValueError:
                    self.is_cut |= line.endswith(b"\0\n")
                else:
                    is_reply = result.error is None and not result.not_run
                    if result.request not in succeeded:
                        self._starts[result.request] = start
                    elif is_reply:
                        self._repeats.setdefault(result.request, []).append(start)
                    if is_reply:
                        succeeded.add(result.request)
            start += len(line)
        self.succeeded = len(succeeded)

    def any_request(self) -> str:
        return next(iter(self._starts), "")

    def get(self, request: str) -> Result | None:
        return self._read(self._starts[request]) if request in self._starts else None

    def repeats(self, request: str) -> list[Result]:
        """The replies to a request besides the one that `get` gives."""
        return [self._read(start) for start in self._repeats.get(request, ())]

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()

    def _read(self, start: int) -> Result:
        self._file.seek(start)
        return self._api.result(self._file.readline().rstrip(b"\0\r\n"))
