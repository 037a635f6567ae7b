"""One run as the JSON that the pages draw."""

from collections.abc import Iterable
from itertools import islice
from threading import Lock
from typing import Any

from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.core.tasks import batch_of
from orchestrator.journal.store import Journal
from orchestrator.results.costs import replaced_usd
from orchestrator.results.evidence import set_answers
from orchestrator.results.follower import RunFollower
from orchestrator.results.json_views import run_head
from orchestrator.results.resuming import resuming
from orchestrator.sampling.tally import summary_lines, summary_of
from orchestrator.web.details import TaskDetails, details_of
from orchestrator.web.nodes import Node, nodes_of
from orchestrator.web.rows import Row, row_of

_MOST_QUESTIONS = 3


class RunView(RunFollower):
    """`follow` it before each reading. Threads that share one hold its `lock`."""

    def __init__(self, run: str) -> None:
        super().__init__(run)
        self.lock = Lock()
        self._nodes: dict[str, Node] = {}
        self._nodes_from: object = None
        self._stopping = False

    def follow(self, journal: Journal) -> None:
        run = self.timeline.run
        if not self.position:
            # Refuses a run that is not there, or has recorded nothing yet.
            journal.started(run)
        # Asked before the events are read, or a run that ends in between would look interrupted.
        live, approved, stopping = journal.is_live(run), journal.answered(run), journal.is_stopping(run)
        self.update(journal.events(run, self.position), live, approved)
        if stopping != self._stopping:
            self._stopping = stopping
            self.revise()
        if self._nodes_from is not self.started:
            self._nodes_from = started = self.started
            self._nodes = nodes_of(started.needs, started.batches, started.follows, started.conditions)

    def view(self, since: str = "") -> dict[str, Any]:
        """The head, and the rows that have changed `since` an earlier version. With `nodes` come all the rows."""
        nodes, changed = self._nodes, self.changed(since)
        rows = self.rows(self.tasks if changed is None else changed)
        view = {"version": self.version, "head": self.head(), "rows": rows}
        if changed is None:
            view["nodes"] = [node for name, node in nodes.items() if name == node.name]
        return view

    def head(self) -> dict[str, Any]:
        run, timeline = self.run, self.timeline
        asked = islice(self.questions.items(), _MOST_QUESTIONS)
        samples = {name: sample for name, sample in timeline.samples.items() if name in self.started.batches}
        matches = run.matches if timeline.finished else {name: summary_of(one) for name, one in samples.items()}
        # The page has a card for each of these.
        drawn = {line for entry in run.matches.items() for line in summary_lines(*entry)}
        return run_head(run) | {
            "notes": [*timeline.notices, *(note for note in run.notes if note not in drawn)],
            "matches": matches,
            "budget_usd": self.started.budget_usd,
            "in_flight_usd": sum(self.in_flight_usd.values()),
            "replaced_cost_usd": replaced_usd(run, self.tasks_usd),
            "started": timeline.starts[0],
            "updated": timeline.latest,
            "seconds": timeline.clock(timeline.latest),
            "counts": +self.counts,
            "stopping": self._stopping and run.status in ("running", "detached"),
            "resuming": resuming(run)._asdict() if run.status in ("paused", "interrupted") else None,
            "from_python": self.started.source is None,
            "waits": timeline.waiting.waits() if run.status == "running" else [],
            "judged": timeline.judged,
            "questions": [(name, text, set_answers(self.tasks[name])) for name, text in asked],
        }

    def rows(self, names: Iterable[str]) -> list[Row]:
        timeline, nodes, tasks, states = self.timeline, self._nodes, self.tasks, self.states
        return [
            row_of(timeline, tasks[name], states[name], (nodes.get(name) or nodes[batch_of(name)]).name)
            for name in names
        ]

    def details(self, name: str, brief: bool = False) -> TaskDetails:
        if name not in self.tasks:
            raise InputError(f"run {self.run.run} has no task '{name}'.{did_you_mean(name, self._nodes)}")
        return details_of(self.timeline, self.tasks[name], self.states[name], brief)
