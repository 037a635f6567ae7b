"""Appending one run's events, with one commit for all the attempts that are waiting on it."""

import sqlite3
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from pathlib import Path

import anyio
import anyio.lowlevel
import msgspec
from msgspec.structs import replace

from orchestrator.core.budget import Spend
from orchestrator.core.errors import JournalError
from orchestrator.core.events import Event, RunStatus, Status
from orchestrator.journal.database import explained, lacks_room, transaction
from orchestrator.journal.locks import RunLock
from orchestrator.journal.records import Request, Summary, first_id
from orchestrator.journal.reserve import Reserve

_encode = msgspec.json.Encoder().encode
_ROOM_POLL_SECONDS = 0.5
# Starting a statement costs SQLite more than storing a row.
_ROWS_TOGETHER = 32
_INSERT_TOGETHER = "INSERT INTO events VALUES " + ", ".join(f"(?1 + {n}, ?{n + 2})" for n in range(_ROWS_TOGETHER))


class RunWriter:
    """Holds the run's lock until `close`.

    Commits happen on the event loop. A hop to a thread and back costs about as much as the fsync, and whatever
    finishes during one commit is simply in the next.
    """

    def __init__(self, database: sqlite3.Connection, path: Path, lock: RunLock, number: int, summary: Summary) -> None:
        # After a failed commit, `sync` fails at once. The events stay here, and `finish` tries again.
        self.failure: JournalError | None = None
        # Told for how long the disk has been full, it says whether `sync` is to wait for room.
        self.waits_for_room: Callable[[float], bool] = lambda seconds: False
        self._full_since: float | None = None
        self.reserve = Reserve(path)
        self._database = database
        self._path = path
        self._lock = lock
        self._number = number
        self._summary = summary
        self._stale = True
        self._pending: list[bytes] = []
        self._taken: list[int] = []
        self._commits = 0
        query = "SELECT max(id) FROM events WHERE id BETWEEN ? AND ?"
        self._next_id = 1 + (
            database.execute(query, (first_id(number), first_id(number + 1))).fetchone()[0] or first_id(number)
        )

    def append(self, event: Event) -> None:
        self._pending.append(_encode(event))

    async def sync(self) -> None:
        """Return once everything appended so far is on disk."""
        commits = self._commits
        # Yielding lets every other attempt that is ready add its events first.
        await self._checkpoint()
        while self._commits == commits:
            if self.failure:
                raise self.failure
            try:
                return self.commit()
            except JournalError as error:
                self._full_since = self._full_since or time.monotonic()
                if not (lacks_room(error) and self.waits_for_room(time.monotonic() - self._full_since)):
                    raise
                self.failure = None
            await anyio.sleep(_ROOM_POLL_SECONDS)
        return None

    @cached_property
    def _checkpoint(self) -> Callable[[], Awaitable[None]]:
        """`anyio.lowlevel.checkpoint` would look for the running loop each time."""
        return anyio.lowlevel.current_token().backend_class.checkpoint

    def commit(self) -> None:
        if not (self._pending or self._stale or self._taken):
            return
        database = self._database
        try:
            with explained(self._path), transaction(database):
                self._insert_pending()
                if self._stale:
                    database.execute("UPDATE runs SET summary=? WHERE number=?", (_encode(self._summary), self._number))
                if self._taken:
                    database.executemany("DELETE FROM requests WHERE id=?", zip(self._taken))
        except JournalError as error:
            self.failure = error
            raise
        self._next_id += len(self._pending)
        self._pending, self._taken, self._stale = [], [], False
        self._commits += 1
        self._full_since = None

    def _insert_pending(self) -> None:
        pending, first = self._pending, self._next_id
        whole = len(pending) - len(pending) % _ROWS_TOGETHER
        for start in range(0, whole, _ROWS_TOGETHER):
            self._database.execute(_INSERT_TOGETHER, (first + start, *pending[start : start + _ROWS_TOGETHER]))
        self._database.executemany("INSERT INTO events VALUES (?, ?)", enumerate(pending[whole:], first + whole))

    def summarise(self, status: RunStatus, spend: Spend, counts: Mapping[Status, int], waiting: int = 0) -> None:
        summary = replace(
            self._summary,
            status=status,
            cost_usd=spend.cost_usd,
            counts=dict(counts),
            known_cost_usd=round(spend.known_usd, 10),
            unpriced_calls=spend.unpriced_calls,
            waiting=waiting,
            stopping=self._summary.stopping and status == "running",
        )
        if summary != self._summary:
            self._summary, self._stale = replace(summary, updated=time.time()), True

    def note_stop(self) -> None:
        """Let other processes see that the run is stopping."""
        if not self._summary.stopping:
            self._summary.stopping = self._stale = True

    def requests(self) -> list[tuple[int, Request]]:
        """What other processes have asked for and has not been `take`n."""
        with explained(self._path):
            rows = self._database.execute("SELECT id, body FROM requests WHERE number=? ORDER BY id", (self._number,))
            return [(key, msgspec.json.decode(body, type=Request)) for key, body in rows if key not in self._taken]

    def take(self, key: int) -> None:
        """Remove a request, in the same commit as the events that answer it."""
        self._taken.append(key)

    def finish(self, status: RunStatus, spend: Spend, counts: Mapping[Status, int], waiting: int) -> None:
        self.summarise(status, spend, counts, waiting)
        try:
            self.commit()
        except JournalError:
            self.reserve.use()
            self.commit()

    def close(self) -> None:
        self.reserve.release()
        self._lock.release()
