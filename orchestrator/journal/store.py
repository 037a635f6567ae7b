"""A project's runs: reading them, asking things of them, and opening one to write."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Self

import msgspec

from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.core.events import AnyEvent, Approved, Event, RunStarted
from orchestrator.core.secrets import Secrets
from orchestrator.core.tasks import batch_of
from orchestrator.journal.database import connect, explained, transaction
from orchestrator.journal.index import IndexedRun
from orchestrator.journal.locks import RunLock
from orchestrator.journal.records import Approve, Request, Stop, Summary, first_id
from orchestrator.journal.reserve import Reserve
from orchestrator.results.run_state import RunState
from orchestrator.results.values import Run

if TYPE_CHECKING:
    from orchestrator.journal.writer import RunWriter

_decode = msgspec.json.Decoder(AnyEvent).decode
# Few enough that a page is still in the processor's cache when it is read.
_PAGE = 500


def _opening(kind: type[Event]) -> bytes:
    """How a stored event of this kind begins."""
    return b'{"event":"%s"' % str(kind.__struct_config__.tag).encode()


def _empty(run: str) -> InputError:
    return InputError(f"run {run} ended before it recorded anything. Start it again with `orchestrate run`.")


class Journal:
    """Use it in a `with`. Only `create=True` makes a journal that is not there."""

    def __init__(self, path: str | os.PathLike[str], create: bool = False) -> None:
        self.path = Path(path)
        if not (create or self.path.exists()):
            raise InputError(
                f"there are no runs here yet ({self.path} does not exist). Start one with `orchestrate run`."
            )
        self.database = connect(self.path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()

    def runs(self) -> list[Summary]:
        """Newest first."""
        with explained(self.path):
            rows = self.database.execute("SELECT summary FROM runs ORDER BY number DESC")
            summaries = [msgspec.json.decode(body, type=Summary) for (body,) in rows]
        for summary in summaries:
            if summary.status == "running" and not self.is_live(summary.run):
                summary.status = "detached" if self.is_detached(summary.run) else "interrupted"
            if summary.waiting:
                summary.waiting = max(summary.waiting - len(self.answered(summary.run)), 0)
        return summaries

    def answered(self, run: str) -> set[str]:
        """The tasks with an answer that the run has yet to pick up."""
        return {request.task for request in self.requests(run) if isinstance(request, Approve)}

    def is_stopping(self, run: str) -> bool:
        """Whether the run's latest session was told to stop, and has not recorded its end."""
        # The request goes in the commit that notes it in the summary, so it is looked for first.
        return any(isinstance(request, Stop) for request in self.requests(run)) or self._summary(run).stopping

    def find(self, run: str | None = None) -> str:
        """The run with this id, or with an id that starts or ends so; the latest when none is given."""
        with explained(self.path):
            known: list[str] = [name for (name,) in self.database.execute("SELECT run FROM runs ORDER BY number DESC")]
        if not known:
            raise InputError("there are no runs here yet. Start one with `orchestrate run`.")
        if run is None or run in known:
            return run or known[0]
        matches = [name for name in known if run and (name.startswith(run) or name.endswith(run))]
        if len(matches) == 1:
            return matches[0]
        fault = f"'{run}' fits {len(matches)} runs" if matches else f"there is no run '{run}'"
        raise InputError(f"{fault}.{did_you_mean(run, known)} `orchestrate runs` lists them.")

    def waiting_for(self, task: str) -> str:
        """The latest run that has not ended and has a task of this name; failing that, the latest run."""
        for summary in self.runs():
            with suppress(InputError):
                unended = summary.status not in ("succeeded", "failed")
                if unended and not self.started(summary.run).needs.keys().isdisjoint((task, batch_of(task))):
                    return summary.run
        return self.find()

    def is_live(self, run: str) -> bool:
        return RunLock(self.path, run).held()

    def is_detached(self, run: str) -> bool:
        """Whether this is a run on Temporal that may be going on with no client attached."""
        with suppress(InputError):
            unended = self._summary(run).status == "running"
            return unended and not self.is_live(run) and bool(self.started(run).options.temporal)
        return False

    def events(self, run: str, after: int = 0, kind: type[Event] | None = None) -> Iterator[tuple[int, Event]]:
        """A run's events in order, or those of one `kind`, each with a position that `after` goes on from."""
        return chain.from_iterable(self._pages(run, after, kind))

    def _pages(self, run: str, after: int, kind: type[Event] | None) -> Iterator[Iterator[tuple[int, Event]]]:
        first = first_id(self._number(run))
        only = (len(start := _opening(kind)), start) if kind else ()
        of_kind = "AND substr(body, 1, ?) = ?" if kind else ""
        query = f"SELECT id - ?, body FROM events WHERE id > ? AND id < ? {of_kind} ORDER BY id LIMIT {_PAGE}"
        while True:
            # In pages, so that a slow reader does not hold a snapshot and keep the write-ahead log from shrinking.
            with explained(self.path):
                rows = self.database.execute(query, (first, first + after, first + first_id(1), *only)).fetchall()
                events = list(map(_decode, map(itemgetter(1), rows)))
            yield zip(map(itemgetter(0), rows), events, strict=True)
            if len(rows) < _PAGE:
                return
            after = rows[-1][0]

    def require_events(self, run: str) -> None:
        """Refuse a run that is not there, or has recorded nothing yet."""
        if next(self.events(run), None) is None:
            raise _empty(run)

    def started(self, run: str) -> RunStarted:
        """How the run was last started or resumed."""
        first, start = first_id(self._number(run)), _opening(RunStarted)
        query = "SELECT body FROM events WHERE id BETWEEN ? AND ? AND substr(body, 1, ?) = ? ORDER BY id DESC LIMIT 1"
        with explained(self.path):
            row = self.database.execute(query, (first, first + first_id(1), len(start), start)).fetchone()
            if row is None:
                raise _empty(run)
            return msgspec.json.decode(row[0], type=RunStarted)

    def state(self, run: str) -> RunState:
        return self._fill(RunState(run))

    @contextmanager
    def indexed(self, run: str) -> Iterator[IndexedRun]:
        """The run with its finished tasks on disk, where `state` holds them all in memory."""
        with closing(IndexedRun(run)) as state:
            with explained(self.path):
                self._fill(state)
            yield state

    def _fill(self, state: RunState) -> RunState:
        for _, event in self.events(state.run):
            state.add(event)
        if state.started is None:
            raise _empty(state.run)
        return state

    def read(self, run: str | None = None) -> Run:
        run = self.find(run)
        live = self.is_live(run)
        state = self.state(run)
        for request in self.requests(run):
            # An answer that the run has yet to pick up already counts as given.
            if isinstance(request, Approve) and request.task in state.histories:
                state.add(Approved(request.task, request.note))
        return state.result(live)

    def stop(self, run: str, now: bool = False) -> None:
        if not self.is_live(run):
            raise InputError(f"run {run} is not running.")
        self._ask(run, Stop(now))

    def approve(self, run: str, task: str, note: str = "") -> None:
        """Answer a paused task. A live run goes on with it at once, and any other when it is resumed."""
        answered = self.answered(run)
        with self.indexed(run) as state:
            waiting = [name for name, history in state.histories.items() if history.question and name not in answered]
            if task not in waiting:
                known = state.binding(task) or task in self.started(run).needs
                fault = f"task '{task}' is not waiting for a person" if known else f"there is no task '{task}'"
                raise InputError(f"{fault} in run {run}. Waiting: {', '.join(waiting[:10]) or 'none'}.")
        self._ask(run, Approve(task, Secrets(os.environ).redact(note)))

    def begin(self, run: str, name: str) -> "RunWriter":
        """Open a run, new or old, to write its events. Only one process at a time can."""
        from orchestrator.journal.writer import RunWriter

        lock = RunLock(self.path, run)
        with explained(self.path):
            lock.acquire()
        try:
            with explained(self.path), transaction(self.database):
                fresh = msgspec.json.encode(Summary(run, name, time.time(), time.time()))
                self.database.execute("INSERT OR IGNORE INTO runs (run, summary) VALUES (?, ?)", (run, fresh))
                number, body = self.database.execute("SELECT number, summary FROM runs WHERE run=?", (run,)).fetchone()
                # A stop that was meant for the last process is not meant for this one.
                stops = "DELETE FROM requests WHERE number=? AND json_extract(CAST(body AS TEXT), '$.type')='Stop'"
                self.database.execute(stops, (number,))
                summary = msgspec.json.decode(body, type=Summary)
                summary.status = "running"
                # Only a session on Temporal outlives its process.
                summary.stopping = summary.stopping and bool(self.started(run).options.temporal)
                return RunWriter(self.database, self.path, lock, number, summary)
        except BaseException:
            lock.release()
            raise

    @contextmanager
    def amending(self, run: str) -> Iterator[Callable[[Event], None]]:
        """Keep any process from driving the run, and give a way to add an event that leaves its status as it is."""
        first, lock = first_id(self._number(run)), RunLock(self.path, run)
        insert = "INSERT INTO events SELECT max(id) + 1, ? FROM events WHERE id BETWEEN ? AND ?"

        def append(event: Event) -> None:
            with explained(self.path):
                self.database.execute(insert, (msgspec.json.encode(event), first, first + first_id(1)))

        with explained(self.path):
            lock.acquire()
        try:
            yield append
        finally:
            lock.release()

    def delete(self, run: str, first: Callable[[], object] = lambda: None) -> None:
        """`first` removes what the run keeps elsewhere. If that is cut short, the run is there to be deleted again."""
        number, lock = self._number(run), RunLock(self.path, run)
        with explained(self.path):
            lock.acquire()
        try:
            Reserve(self.path).release()
            first()
            with explained(self.path):
                with transaction(self.database):
                    ids = (first_id(number), first_id(number + 1))
                    self.database.execute("DELETE FROM events WHERE id BETWEEN ? AND ?", ids)
                    self.database.execute("DELETE FROM requests WHERE number=?", (number,))
                    self.database.execute("DELETE FROM runs WHERE number=?", (number,))
                self.database.executescript("PRAGMA incremental_vacuum")
        finally:
            lock.release()

    def _summary(self, run: str) -> Summary:
        with explained(self.path):
            row = self.database.execute("SELECT summary FROM runs WHERE number=?", (self._number(run),)).fetchone()
            return msgspec.json.decode(row[0], type=Summary)

    def _number(self, run: str) -> int:
        with explained(self.path):
            row = self.database.execute("SELECT number FROM runs WHERE run=?", (run,)).fetchone()
        if row is None:
            raise InputError(f"there is no run '{run}'. `orchestrate runs` lists them.")
        return int(row[0])

    def requests(self, run: str) -> list[Request]:
        """What has been asked of a run and not yet picked up."""
        with explained(self.path):
            rows = self.database.execute("SELECT body FROM requests WHERE number=? ORDER BY id", (self._number(run),))
            return [msgspec.json.decode(body, type=Request) for (body,) in rows]

    def _ask(self, run: str, request: Request) -> None:
        with explained(self.path):
            row = (self._number(run), msgspec.json.encode(request))
            self.database.execute("INSERT INTO requests (number, body) VALUES (?, ?)", row)
