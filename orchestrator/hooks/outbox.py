"""What a run still owes its hooks, on disk, so that a backlog takes no memory and outlasts a crash.

It lies in the user's state folder, tied to the journal's path. A journal that comes from elsewhere therefore has none,
and can neither name a command nor forge an event.
"""

import os
import sqlite3
from collections.abc import Iterable, Sequence
from functools import cached_property
from hashlib import sha256
from pathlib import Path

import msgspec

from orchestrator.hooks.hook import Hook
from orchestrator.project.settings import user_folder

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS events (id INTEGER PRIMARY KEY AUTOINCREMENT, hook TEXT, routine INTEGER, body BLOB);
CREATE INDEX IF NOT EXISTS in_turn ON events (hook, routine, id);
CREATE TABLE IF NOT EXISTS marks (kind TEXT, name TEXT, value TEXT, PRIMARY KEY (kind, name)) WITHOUT ROWID;
"""

Journal = str | os.PathLike[str]


def outbox_path(journal: Journal, run: str) -> Path:
    return _folder() / f"{_hashed(run)}-{_hashed(os.path.realpath(journal))}.db"


def missed_path(run: str) -> Path:
    """Where the events go that a hook failed on, as JSON lines."""
    return _folder() / f"{_hashed(run)}-missed.jsonl"


def count_missed(run: str) -> int:
    try:
        with missed_path(run).open("rb") as events:
            return sum(1 for _ in events)
    except OSError:
        return 0


def has_outbox(run: str) -> bool:
    """Whether a run of this id has one, for a journal in any place."""
    return any(_folder().glob(f"{_hashed(run)}-*.db"))


def forget(journal: Journal, run: str) -> None:
    """Delete all that is stored for a run's hooks."""
    for path in (missed_path(run), *(Path(f"{outbox_path(journal, run)}{end}") for end in ("", "-wal", "-shm"))):
        path.unlink(missing_ok=True)


def _folder() -> Path:
    return user_folder("XDG_STATE_HOME", ".local/state") / "hooks"


def _hashed(text: str) -> str:
    return sha256(os.fsencode(text)).hexdigest()[:20]


class Outbox:
    """Events in the order of their delivery, and marks by kind and name. With no `path` it lasts until it is closed."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.last = 0
        if path:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            path.touch(0o600)
        self._db = sqlite3.connect(path or "", timeout=0.1, isolation_level=None)
        try:
            self._db.executescript(_SCHEMA)
            self.last = self._db.execute("SELECT coalesce(max(id), 0) FROM events").fetchone()[0]
        except sqlite3.Error:
            self._db.close()
            raise

    def close(self) -> None:
        in_use = self._db.execute("SELECT 1 FROM events UNION ALL SELECT 1 FROM marks LIMIT 1").fetchone()
        self._db.close()
        if self.path and not in_use:
            self.path.unlink(missing_ok=True)

    def add(self, hook: str, body: bytes, routine: bool) -> None:
        added = self._db.execute("INSERT INTO events VALUES (NULL, ?, ?, ?)", (hook, routine, body))
        self.last = added.lastrowid or 0

    def first(self, hook: str) -> tuple[int, bytes] | None:
        """The number and body of the hook's next event. A routine one waits for all others."""
        query = "SELECT id, body FROM events WHERE hook = ? ORDER BY routine, id LIMIT 1"
        return self._db.execute(query, (hook,)).fetchone()  # type: ignore[no-any-return]

    def remove(self, number: int) -> None:
        self._db.execute("DELETE FROM events WHERE id = ?", (number,))

    def waiting(self) -> dict[str, int]:
        """How many events each hook has yet to be given."""
        return dict(self._db.execute("SELECT hook, count(*) FROM events GROUP BY hook"))

    def take_all(self, hook: str) -> Iterable[bytes]:
        yield from (body for (body,) in self._db.execute("SELECT body FROM events WHERE hook = ?", (hook,)))
        self._db.execute("DELETE FROM events WHERE hook = ?", (hook,))

    @cached_property
    def _marks(self) -> dict[tuple[str, str], str]:
        """There are few, and every task asks after its own. They are read once the run is ours."""
        return {(kind, name): value for kind, name, value in self._db.execute("SELECT * FROM marks")}

    def mark(self, kind: str, name: str = "", value: str = "") -> None:
        self._db.execute("REPLACE INTO marks VALUES (?, ?, ?)", (kind, name, value))
        self._marks[kind, name] = value

    def marked(self, kind: str, name: str = "") -> str | None:
        return self._marks.get((kind, name))

    def unmark(self, kind: str, name: str = "") -> None:
        if (kind, name) in self._marks:
            self._db.execute("DELETE FROM marks WHERE kind = ? AND name = ?", (kind, name))
            del self._marks[kind, name]

    def with_kept(self, given: Sequence[Hook]) -> list[Hook]:
        """These hooks, and the run's kept ones unless some of these take their place."""
        found = self._db.execute("SELECT value FROM marks WHERE kind = 'hooks'").fetchone()
        stored = found[0] if found and not any(hook.kept for hook in given) else "[]"
        return [*given, *(Hook(*fields) for fields in msgspec.json.decode(stored))]

    def keep(self, given: Sequence[Hook]) -> None:
        if kept := [[hook.command, hook.on, hook.timeout, hook.cwd] for hook in given if hook.kept]:
            self.mark("hooks", value=msgspec.json.encode(kept).decode())
