"""Runs kept folded, so that a page which asks what is new costs only the new events."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

from orchestrator.core import events as e
from orchestrator.core.runs import RunState
from orchestrator.journal.store import Journal
from orchestrator.web.nodes import Node, nodes_of

_MOST_KEPT = 4
_MOST_NOTICES = 20
# Most of a run's events, which only their task's history needs.
_PLAIN = frozenset({e.AttemptStarted, e.Replied, e.Checked, e.AttemptFinished, e.Escalating})


class Fold:
    """A `RunState`, with what changed when, and the events that no history keeps."""

    def __init__(self, run: str) -> None:
        self.state = RunState(run)
        self.lock = Lock()
        self.position = 0
        # The position of each task's latest event, and of the latest that may have changed any task.
        self.touched: dict[str, int] = {}
        self.reshaped = 0
        self.nodes: dict[str, Node] = {}
        self.retries: dict[str, list[e.Retrying]] = {}
        self.notices: dict[str, None] = {}
        # The time of the latest event; that of each start or resume, and how long the run had been going by then.
        self.latest = 0.0
        self.starts: list[float] = []
        self._before: list[float] = []

    def follow(self, journal: Journal) -> None:
        for position, event in journal.events(self.state.run, self.position):
            self.state.add(event)
            self.position, kind = position, type(event)
            if isinstance(event, e.TaskEvent):
                self.touched[event.task] = position
            if kind not in _PLAIN:
                self._hear(position, event)
            # A resume records these two before it starts, and they are no part of the stretch before.
            if kind is not e.Approved and kind is not e.NoReply:
                self.latest = event.time

    def clock(self, moment: float) -> float:
        """Seconds into the run, leaving out the time that it stood paused."""
        stretch = max(bisect_right(self.starts, moment) - 1, 0)
        return round(self._before[stretch] + moment - self.starts[stretch], 4)

    def _hear(self, position: int, event: e.Event) -> None:
        match event:
            case e.TaskStarted() if event.redo:
                self.retries.pop(event.task, None)
                self.reshaped = position
            case e.RunStarted():
                self._before.append(self.clock(self.latest) if self.starts else 0.0)
                self.starts.append(event.time)
                self.reshaped, self.notices, self.nodes = position, {}, nodes_of(event.needs, event.batches)
            case e.RunFinished():
                self.reshaped = position
            case e.TaskFinished() if event.task in self.nodes and self.nodes[event.task].kind == "batch":
                # Skipped whole, it now stands in place of its items.
                self.reshaped = position
            case e.Retrying():
                self.retries.setdefault(event.task, []).append(event)
            case e.Notice() if len(self.notices) < _MOST_NOTICES:
                self.notices[event.reason] = None
            case e.EscalationDisabled():
                self.notices[f"A soft failure was not re-spawned: {event.advice}."] = None


class Folds:
    """The few runs that were looked at last."""

    def __init__(self) -> None:
        self._kept: dict[str, Fold] = {}
        self._lock = Lock()

    @contextmanager
    def current(self, journal: Journal, run: str) -> Iterator[Fold]:
        """The run as it stands, which no other thread changes until the block ends."""
        with self._lock:
            fold = self._kept[run] = self._kept.pop(run, None) or Fold(run)
            if len(self._kept) > _MOST_KEPT:
                del self._kept[next(iter(self._kept))]
        with fold.lock:
            fold.follow(journal)
            if fold.state.started is None:
                # This words the fault, unless the first event has come in the meantime.
                journal.started(run)
                fold.follow(journal)
            yield fold
