"""An earlier run whose finished tasks are looked up on disk, so that resuming it takes no more memory than running it.

The index is a temporary database, made in one pass over the events. Writing it as the run goes would slow every run
for the sake of the few that are resumed.
"""

import sqlite3
from functools import cached_property

import msgspec

from orchestrator.core.history import History
from orchestrator.results.earlier_run import EarlierRun

# How many finished tasks are moved to disk at a time. A smaller run stays in memory.
_BATCH = 10_000
_TABLES = """
    PRAGMA journal_mode=OFF; PRAGMA cache_size=-32000;
    CREATE TABLE histories (digest TEXT UNIQUE, body BLOB);
    CREATE TABLE names (name TEXT PRIMARY KEY, digest TEXT, retries INTEGER) WITHOUT ROWID;
"""
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(History).decode


class IndexedRun(EarlierRun):
    """What is in memory is newer than what is on disk. Call `close` when the session has ended."""

    def __init__(self, run: str) -> None:
        super().__init__(run)
        self._ended: list[str] = []
        self._index: sqlite3.Connection | None = None

    def close(self) -> None:
        if self._index:
            self._index.close()

    def ended(self, name: str, history: History) -> None:
        self._ended.append(name)
        if len(self._ended) >= _BATCH:
            self._move_to_disk()

    def bind(self, name: str, history: History) -> None:
        super().bind(name, history)
        if history.ended:
            self.ended(name, history)

    def unbind(self, name: str) -> None:
        super().unbind(name)
        if self._index and self._is_resumed:
            self._index.execute("DELETE FROM names WHERE name=?", (name,))

    def stored(self, digest: str) -> History | None:
        """A history that is found on disk leaves it, since `bind` follows."""
        history = super().stored(digest)
        if history is None and self._index and self._is_resumed:
            rows = self._index.execute("DELETE FROM histories WHERE digest=? RETURNING body", (digest,)).fetchall()
            return _decode(rows[0][0]) if rows else None
        return history

    @property
    def has_unclaimed(self) -> bool:
        return super().has_unclaimed or self._unclaimed > 0

    def claim(self, digest: str) -> History | None:
        history = super().claim(digest)
        if history is None and self._index:
            row = self._index.execute("SELECT body FROM histories WHERE digest=?", (digest,)).fetchone()
            self._unclaimed -= row is not None
            return _decode(row[0]) if row else None
        return history

    def binding(self, name: str) -> tuple[str, int] | None:
        binding = super().binding(name)
        if binding is None and self._index:
            binding = self._index.execute("SELECT digest, retries FROM names WHERE name=?", (name,)).fetchone()
        return binding

    @cached_property
    def _unclaimed(self) -> int:
        return self._index.execute("SELECT count(*) FROM histories").fetchone()[0] if self._index else 0

    @property
    def _is_resumed(self) -> bool:
        """In a run's first session every name and digest is new, so there is nothing to look for."""
        return self.started is not None and self.started.resumed

    def _move_to_disk(self) -> None:
        if self._index is None:
            self._index = sqlite3.connect("")
            self._index.executescript(_TABLES)
        names, histories = [], []
        for name in self._ended:
            if (history := self.histories.get(name)) and history.ended:
                names.append((name, history.digest, history.retries))
                del self.histories[name]
                if self.by_digest.get(history.digest) is history:
                    histories.append((history.digest, _encode(self.by_digest.pop(history.digest))))
        self._index.executemany("INSERT OR REPLACE INTO names VALUES (?, ?, ?)", names)
        self._index.executemany("INSERT OR REPLACE INTO histories VALUES (?, ?)", histories)
        self._ended.clear()
