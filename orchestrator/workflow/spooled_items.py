"""Items that can be read only once, kept on disk for a batch that must read them again."""

import os
import pickle
from collections.abc import Iterable, Iterator
from tempfile import TemporaryFile
from typing import Any
from weakref import finalize

from orchestrator.core.errors import InputError

_SIZE_BYTES = 8


class SpooledItems:
    def __init__(self, items: Iterable[Any]) -> None:
        self._file = TemporaryFile()  # noqa: SIM115
        finalize(self, self._file.close)
        for item in items:
            try:
                data = pickle.dumps(item)
            except Exception as error:
                raise InputError(f"an item cannot be kept on disk for the sample ({error}). Give a list.") from None
            self._file.write(len(data).to_bytes(_SIZE_BYTES) + data)
        self._file.flush()

    def __iter__(self) -> Iterator[Any]:
        file, offset = self._file.fileno(), 0
        while size := int.from_bytes(os.pread(file, _SIZE_BYTES, offset)):
            yield pickle.loads(os.pread(file, size, offset + _SIZE_BYTES))
            offset += _SIZE_BYTES + size
