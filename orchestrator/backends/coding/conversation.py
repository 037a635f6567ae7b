"""A conversation that outlives its process, so that the next try at a call goes on where this one stopped."""

import hashlib
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from orchestrator.backends.coding.prompts import request
from orchestrator.core.calls import Call

SCRATCH_PREFIX = "orchestrator-call-"
_RECORD = "tries.json"


class Record(Struct, frozen=True):
    """What the tries so far have come to."""

    # A digest of what was asked, and of whom.
    asked: str
    cwd: str = ""
    # The latest try's scratch folder, which a killed process leaves behind.
    scratch: str = ""
    turns: int = 0
    denied: tuple[str, ...] = ()
    kills: int = 0


def left_scratch(state: Path) -> Path | None:
    """The scratch folder of the latest try that had this `state_dir`. It is still there if that try was killed."""
    try:
        scratch = Path(msgspec.json.decode((state / _RECORD).read_bytes(), type=Record).scratch)
    except (OSError, ValueError):
        return None
    return scratch if scratch.name.startswith(SCRATCH_PREFIX) else None


class Conversation:
    """The CLI writes its transcript into `folder` as it goes. With no `state_dir`, that lies in `scratch`."""

    def __init__(self, backend: str, call: Call, cwd: Path, scratch: Path) -> None:
        state = Path(call.state_dir).resolve() if call.state_dir else scratch
        self.folder, self._copy, self._file = state / "transcript", state / "transcript.old", state / _RECORD
        self.is_kept = bool(call.state_dir)
        asked = (backend, call.model, call.system, request(replace(call, interrupted=False)))
        self._new = Record(hashlib.sha256(ascii(asked).encode()).hexdigest(), str(cwd), str(scratch))
        self.earlier = self._saved = self._new

    def open(self) -> None:
        """Take up the earlier tries' conversation, if it was about the same request."""
        try:
            self.earlier = msgspec.json.decode(self._file.read_bytes(), type=Record)
        except (FileNotFoundError, ValueError):
            self.forget()
            return
        if left := left_scratch(self._file.parent):
            shutil.rmtree(left, ignore_errors=True)
        if self.earlier.asked != self._new.asked or not self.folder.is_dir():
            self.forget()
            return
        shutil.rmtree(self._copy, ignore_errors=True)
        shutil.copytree(self.folder, self._copy, symlinks=True)
        self._save(replace(self.earlier, scratch=self._new.scratch))

    def forget(self) -> None:
        for folder in (self.folder, self._copy):
            shutil.rmtree(folder, ignore_errors=True)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.earlier = replace(self._new, kills=self.earlier.kills)
        self._save(self.earlier)

    def note(self, turns: int, denied: Sequence[str]) -> None:
        """Keep this try's progress. A full disk is no reason to stop a call that is being paid for."""
        record = replace(self._new, turns=self.earlier.turns + turns, denied=tuple(denied), kills=self.earlier.kills)
        if turns and record != self._saved:
            with suppress(OSError):
                self._save(record)

    def count_kill(self) -> int:
        """How often the CLI has been killed during this call, this time included."""
        self._save(replace(self._saved, kills=self._saved.kills + 1))
        return self._saved.kills

    def roll_back(self) -> None:
        """Drop a try that got no answer, or an outage would add a copy of the task for every repeat."""
        with suppress(OSError):
            shutil.rmtree(self.folder)
            self._copy.rename(self.folder)

    def _save(self, record: Record) -> None:
        if self.is_kept:
            (new := self._file.with_suffix(".new")).write_bytes(msgspec.json.encode(record))
            new.replace(self._file)
        self._saved = record
