"""The journal's file: opening it safely, its format version, and errors that say what to do."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from orchestrator.core.errors import JournalError
from orchestrator.journal.origin import STATE_FOLDER, check_origin

APPLICATION_ID = 0x54494552
BUSY_SECONDS = 5.0

# MIGRATIONS[n] takes a journal from format n to n + 1. A released entry is never edited.
MIGRATIONS = (
    (
        """CREATE TABLE runs (
            number INTEGER PRIMARY KEY AUTOINCREMENT, run TEXT NOT NULL UNIQUE, summary BLOB NOT NULL)""",
        # An id is the run's number times 2**32 plus a sequence number, so a run is one range and needs no index.
        "CREATE TABLE events (id INTEGER PRIMARY KEY, body BLOB NOT NULL)",
        "CREATE TABLE requests (id INTEGER PRIMARY KEY, number INTEGER NOT NULL, body BLOB NOT NULL)",
        """CREATE TABLE ratings (
            run TEXT NOT NULL, task TEXT NOT NULL, body BLOB NOT NULL, PRIMARY KEY (run, task))""",
    ),
)
FORMAT = len(MIGRATIONS)

_ADVICE = {
    sqlite3.SQLITE_BUSY: "is locked by another program. Close that, then try again or resume.",
    sqlite3.SQLITE_FULL: "cannot grow: the disk is full. Free some space, then resume.",
    sqlite3.SQLITE_IOERR: "cannot be written: the disk is full or failing. Free some space, then resume.",
    sqlite3.SQLITE_CORRUPT: "is damaged. Move it aside to start a new one; `sqlite3 FILE .recover` may save its runs.",
    sqlite3.SQLITE_NOTADB: "is damaged, or is not a journal. Move it aside to start a new one.",
}


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        advice = _ADVICE.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, f"cannot be used: {error}.")
        raise JournalError(f"the journal {path} {advice}") from error
    except msgspec.DecodeError as error:
        raise JournalError(f"the journal {path} is damaged, or from a newer release: {error}") from error
    except OSError as error:
        raise JournalError(f"the journal {path} cannot be used: {error.strerror}.") from error


def lacks_room(error: JournalError) -> bool:
    return getattr(error.__cause__, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_FULL


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    database.execute("BEGIN IMMEDIATE")
    with database:
        yield


def connect(path: Path) -> sqlite3.Connection:
    """Open a journal, making it if need be. A file that is not ours, or is newer, is left exactly as it is."""
    with explained(path):
        check_origin(path)
        if not path.exists():
            _create(path)
        database = sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            if _format(database, path) < FORMAT:
                _migrate(database, path)
            database.execute("PRAGMA synchronous=FULL")
            # On macOS, fsync alone stops at the drive's cache.
            database.execute("PRAGMA fullfsync=ON")
        except BaseException:
            database.close()
            raise
    return database


def _create(path: Path) -> None:
    """Build it under another name and link it in, so that two runs starting together both find it whole."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if path.parent.name == STATE_FOLDER:
        _hide_from_git(path.parent)
    path = Path(os.path.realpath(path))
    draft = path.with_name(f"{path.name}.{os.urandom(4).hex()}")
    # SQLite gives its side files the mode of this one.
    draft.touch(0o600)
    try:
        database = sqlite3.connect(draft, isolation_level=None)
        try:
            _migrate(database, path)
        finally:
            database.close()
        os.link(draft, path)
    except FileExistsError:
        pass
    finally:
        draft.unlink()


def _hide_from_git(folder: Path) -> None:
    """A `.gitignore` that is there is replaced, never written through. In a linked folder it may serve other files."""
    ignore = folder / ".gitignore"
    if not folder.is_symlink():
        ignore.unlink(missing_ok=True)
    with suppress(FileExistsError), ignore.open("x") as file:
        file.write("*\n")


def _format(database: sqlite3.Connection, path: Path) -> int:
    owner, version, tables = database.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if owner != APPLICATION_ID and tables:
        raise JournalError(f"{path} is another program's database, not a journal. Give the journal another path.")
    if version > FORMAT:
        raise JournalError(
            f"the journal {path} has format {version}, from a newer release; this one reads up to {FORMAT}. "
            "Upgrade tier-orchestrator."
        )
    return int(version)


def _migrate(database: sqlite3.Connection, path: Path) -> None:
    database.execute("PRAGMA auto_vacuum=INCREMENTAL")
    database.execute("PRAGMA journal_mode=WAL")
    with transaction(database):
        for statements in MIGRATIONS[_format(database, path) :]:
            for statement in statements:
                database.execute(statement)
        database.execute(f"PRAGMA application_id={APPLICATION_ID}")
        database.execute(f"PRAGMA user_version={FORMAT}")
