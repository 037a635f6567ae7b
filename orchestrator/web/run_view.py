"""One run as the JSON that the pages draw."""

from itertools import islice
from threading import Lock
from typing import Any

from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.core.tasks import batch_of
from orchestrator.journal.records import Approve
from orchestrator.journal.store import Journal
from orchestrator.results.evidence import set_answers
from orchestrator.results.follower import RunFollower
from orchestrator.results.json_views import run_head
from orchestrator.web.nodes import Node, nodes_of
from orchestrator.web.rows import details_of, row_of

_MOST_QUESTIONS = 3


class RunView(RunFollower):
    """`follow` it before each reading. Threads that share one hold its `lock`."""

    def __init__(self, run: str) -> None:
        super().__init__(run)
        self.lock = Lock()
        self._nodes: dict[str, Node] = {}
        self._nodes_from: object = None

    def follow(self, journal: Journal) -> None:
        run = self.timeline.run
        if not self.position:
            # Refuses a run that is not there, or has recorded nothing yet.
            journal.started(run)
        # Asked before the events are read, or a run that ends in between would look interrupted.
        live = journal.is_live(run)
        approved = {request.task for request in journal.requests(run) if isinstance(request, Approve)}
        self.update(journal.events(run, self.position), live, approved)
        if self._nodes_from is not self.started:
            self._nodes_from, self._nodes = self.started, nodes_of(self.started.needs, self.started.batches)

    def view(self, since: str = "") -> dict[str, Any]:
        """The head, and the rows that have changed `since` an earlier version. With `nodes` come all the rows."""
        timeline, nodes, changed = self.timeline, self._nodes, self.changed(since)
        asked = islice(self.questions.items(), _MOST_QUESTIONS)
        head = run_head(self.run) | {
            "notes": [*timeline.notices, *self.run.notes],
            "budget_usd": self.started.budget_usd,
            "in_flight_usd": sum(self.in_flight_usd.values()),
            "started": timeline.starts[0],
            "updated": timeline.latest,
            "seconds": timeline.clock(timeline.latest),
            "counts": +self.counts,
            "waits": timeline.waiting.waits() if self.run.status == "running" else [],
            "judged": timeline.judged,
            "questions": [(name, text, set_answers(self.tasks[name])) for name, text in asked],
        }
        rows = [
            row_of(timeline, self.tasks[name], self.states[name], (nodes.get(name) or nodes[batch_of(name)]).name)
            for name in (self.tasks if changed is None else changed)
        ]
        view = {"version": self.version, "head": head, "rows": rows}
        if changed is None:
            view["nodes"] = [node for name, node in nodes.items() if name == node.name]
        return view

    def details(self, name: str) -> dict[str, Any]:
        if name not in self.tasks:
            raise InputError(f"run {self.run.run} has no task '{name}'.{did_you_mean(name, self._nodes)}")
        return details_of(self.timeline, self.tasks[name], self.states[name])
