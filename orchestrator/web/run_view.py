"""Runs as the pages draw them. After the first answer, the work grows with what changed, not with the run."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice, takewhile
from secrets import token_hex
from threading import Lock
from typing import Any

from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.core.tasks import batch_of
from orchestrator.journal.records import Approve
from orchestrator.journal.store import Journal
from orchestrator.results.json_views import run_head
from orchestrator.results.values import TaskResult, task_result
from orchestrator.web.rows import details_of, row_of, state_of
from orchestrator.web.run_follower import Fold

_MOST_KEPT = 4
_MOST_QUESTIONS = 3


class Board:
    """One run. `follow` it before each reading."""

    def __init__(self, run: str) -> None:
        self.lock = Lock()
        self.tasks: dict[str, TaskResult] = {}
        self._fold = Fold(run)
        self._situation: object = None
        # A page that saw another `_shape` is sent every row; otherwise those revised since, which come last here.
        self._shape = ""
        self._revision = 0
        self._revised: dict[str, int] = {}
        self._states: dict[str, str] = {}
        self._counts = Counter[str]()
        self._questions: dict[str, str] = {}

    @property
    def version(self) -> str:
        return f"{self._shape}.{self._revision}"

    def follow(self, journal: Journal) -> None:
        fold, run = self._fold, self._fold.state.run
        if not fold.position:
            # Refuses a run that is not there, or has recorded nothing yet.
            journal.started(run)
        # Asked before the events are read, or a run that ends in between would look interrupted.
        live = journal.is_live(run)
        approved = {request.task for request in journal.requests(run) if isinstance(request, Approve)}
        position, reshaped = fold.position, fold.reshaped
        touched = fold.follow(journal)
        situation = (live, approved, fold.reshaped, fold.state.finished)
        self._revision += situation != self._situation or fold.position != position
        if situation == self._situation:
            # A resume also closes the calls of tasks that the workflow no longer has, and those get no row.
            tasks = {name: task_result(name, fold.state.histories[name]) for name in touched if fold.node_of(name)}
        else:
            self._situation, self._run = situation, fold.state.result(live)
            tasks = self._every_task()
            if fold.reshaped != reshaped or tasks.keys() != self.tasks.keys():
                self._shape, self.tasks, self._revised = token_hex(8), {}, {}
                self._states, self._counts, self._questions = {}, Counter(), {}
        for name, history in tasks.items():
            state = state_of(history, live, name in approved)
            if name in touched or state != self._states.get(name):
                self._set(name, history, state)

    def view(self, since: str = "") -> dict[str, Any]:
        """The head, and the rows that have changed `since` an earlier version. With `nodes` come all the rows."""
        shape, _, revision = since.partition(".")
        if shape == self._shape and revision.isdecimal():
            seen, revised = int(revision[:18]), self._revised
            return self._view([*takewhile(lambda name: revised[name] > seen, reversed(revised))][::-1])
        nodes = [node for name, node in self._fold.nodes.items() if name == node.name]
        return self._view(self.tasks) | {"nodes": nodes}

    def details(self, name: str) -> dict[str, Any]:
        if name not in self.tasks:
            raise InputError(f"run {self._run.run} has no task '{name}'.{did_you_mean(name, self._fold.nodes)}")
        return details_of(self._fold, name, self.tasks[name], self._states[name])

    def _view(self, names: Iterable[str]) -> dict[str, Any]:
        fold = self._fold
        assert fold.state.started is not None
        head = run_head(self._run) | {
            "notes": [*fold.notices, *self._run.notes],
            "budget_usd": fold.state.started.budget_usd,
            "started": fold.starts[0],
            "updated": fold.latest,
            "seconds": fold.clock(fold.latest),
            "counts": +self._counts,
            "judged": fold.judged,
            "questions": list(islice(self._questions.items(), _MOST_QUESTIONS)),
        }
        rows = [row_of(fold, name, self.tasks[name], self._states[name]) for name in names]
        return {"version": self.version, "head": head, "rows": rows}

    def _every_task(self) -> dict[str, TaskResult]:
        """A batch whose size is not known yet stands as the items that have begun."""
        tasks, nodes, histories = self._run.tasks, self._fold.nodes, self._fold.state.histories
        unsized = {name for name, node in nodes.items() if node.kind == "batch" and name in tasks} - histories.keys()
        if not unsized:
            return dict(tasks)
        items = {name: task_result(name, history) for name, history in histories.items() if batch_of(name) in unsized}
        return {name: history for name, history in tasks.items() if name not in unsized} | items

    def _set(self, name: str, history: TaskResult, state: str) -> None:
        if name in self._states:
            self._counts[self._states[name]] -= 1
            del self._revised[name]
        self._counts[state] += 1
        self.tasks[name], self._states[name], self._revised[name] = history, state, self._revision
        if state == "waiting":
            self._questions[name] = history.question or ""
        else:
            self._questions.pop(name, None)


class Boards:
    """The few runs that were looked at last."""

    def __init__(self) -> None:
        self._kept: dict[str, Board] = {}
        self._lock = Lock()

    @contextmanager
    def current(self, journal: Journal, run: str) -> Iterator[Board]:
        """The run as it stands, which no other thread changes until the block ends."""
        with self._lock:
            board = self._kept[run] = self._kept.pop(run, Board(run))
            if len(self._kept) > _MOST_KEPT:
                del self._kept[next(iter(self._kept))]
        with board.lock:
            board.follow(journal)
            yield board
