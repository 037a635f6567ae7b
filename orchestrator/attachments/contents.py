"""Reading attached files for a call. The latest are kept, since a batch sends its shared files with every item."""

from collections import OrderedDict
from functools import lru_cache
from pathlib import Path
from threading import Lock

from msgspec.structs import replace

from orchestrator.attachments.kinds import MOST_READ, decoded, digest_of, pdf_text
from orchestrator.attachments.paths import MOST_FILES
from orchestrator.core.attachments import Attachment
from orchestrator.core.errors import InputError

# Room for all the shared files of one request, as they are read for its reservation and for its call.
_MOST_FILES, _MOST_BYTES = 2 * MOST_FILES, 2 * MOST_READ


class Contents:
    """It is used from several threads."""

    def __init__(self) -> None:
        # An item's own files are kept only from its reservation to its call.
        self._own = lru_cache(maxsize=16)(_read)
        self._shared: OrderedDict[tuple[Attachment, bool], Attachment] = OrderedDict()
        self._bytes = 0
        self._lock = Lock()

    def loaded(self, file: Attachment, with_pdf_text: bool) -> Attachment:
        if not file.shared:
            return self._own(file, with_pdf_text)
        key = (file, with_pdf_text)
        with self._lock:
            if key in self._shared:
                self._shared.move_to_end(key)
                return self._shared[key]
        loaded = _read(file, with_pdf_text)
        with self._lock:
            self._bytes += 0 if key in self._shared else file.size
            self._shared[key] = loaded
            while len(self._shared) > _MOST_FILES or self._bytes > _MOST_BYTES:
                self._bytes -= self._shared.popitem(last=False)[1].size
        return loaded


def _read(file: Attachment, with_pdf_text: bool) -> Attachment:
    try:
        data = Path(file).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read '{file.name}': {error.strerror}.") from None
    if digest_of(data) != file.digest:
        raise InputError(f"'{file.name}' changed while it was being read.")
    if file.kind == "text":
        return replace(file, text=decoded(data))
    return replace(file, data=data, text=pdf_text(data) if with_pdf_text else None)
