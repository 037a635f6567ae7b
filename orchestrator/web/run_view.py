"""One run as the JSON that the pages draw."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice
from threading import Lock
from typing import Any

from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.core.events import TaskPaused
from orchestrator.core.tasks import batch_of
from orchestrator.journal.store import Journal
from orchestrator.results.costs import replaced_usd
from orchestrator.results.evidence import set_answers
from orchestrator.results.follower import RunFollower
from orchestrator.results.json_views import run_head
from orchestrator.results.resuming import limit_reached, resuming
from orchestrator.results.values import TaskResult
from orchestrator.results.waiting import batch_wait
from orchestrator.sampling.tally import summary_lines, summary_of
from orchestrator.web.details import TaskDetails, details_of
from orchestrator.web.nodes import Node, nodes_of
from orchestrator.web.rows import Row, is_kill_switch, row_of
from orchestrator.web.waits import outside_pauses

_MOST_QUESTIONS = 3


class RunView(RunFollower):
    """`follow` it before each reading. Threads that share one hold its `lock`."""

    def __init__(self, run: str) -> None:
        super().__init__(run)
        self.lock = Lock()
        self._nodes: dict[str, Node] = {}
        self._nodes_from: object = None
        self._stopping = False
        # The tasks whose call is in a provider's batch, each with the state that it would otherwise have.
        self._batched: dict[str, str] = {}
        self._pauses: list[TaskPaused] = []

    def follow(self, journal: Journal) -> None:
        run, version, finished = self.timeline.run, self.version, self.timeline.finished
        if not self.position:
            journal.require_events(run)
        # Asked before the events are read, or a run that ends in between would look interrupted.
        live, approved, stopping = journal.is_live(run), journal.answered(run), journal.is_stopping(run)
        self.update(journal.events(run, self.position), live, approved)
        self._find_batched(self.changed(version))
        if self.timeline.finished is not finished:
            is_paused = self.run.status == "paused" and self.counts["paused"]
            self._pauses = outside_pauses(journal, run, self.timeline.starts[-1]) if is_paused else []
        if stopping != self._stopping:
            self._stopping = stopping
            self.revise()
        if self._nodes_from is not self.started:
            self._nodes_from = started = self.started
            self._nodes = nodes_of(started.needs, started.batches, started.follows, started.conditions)

    def view(self, since: str = "") -> dict[str, Any]:
        """The head, and the rows that have changed `since` an earlier version. With `nodes` come all the rows."""
        changed = self.changed(since)
        rows = [self.row(self.tasks[name]) for name in (self.tasks if changed is None else changed)]
        view = {"version": self.version, "head": self.head(), "rows": rows}
        return view | {"nodes": self.nodes()} if changed is None else view

    def nodes(self) -> list[Node]:
        return [node for name, node in self._nodes.items() if name == node.name]

    def head(self) -> dict[str, Any]:
        run, timeline = self.run, self.timeline
        asked = islice(self.questions.items(), _MOST_QUESTIONS)
        samples = {name: sample for name, sample in timeline.samples.items() if name in self.started.batches}
        matches = run.matches if timeline.finished else {name: summary_of(one) for name, one in samples.items()}
        # The page has a card for each of these.
        drawn = {line for entry in run.matches.items() for line in summary_lines(*entry)}
        # The page says this itself, since it knows whether the kill-switch is still on.
        notices = [notice for notice in timeline.notices if not is_kill_switch(notice)]
        held = (name for name, advice in timeline.held.items() if is_kill_switch(advice))
        sent = (one for one in timeline.provider_batches.values() if one.state in ("sending", "sent"))
        waits = timeline.waiting.waits() if run.status == "running" else []
        return run_head(run) | {
            "notes": [*notices, *(note for note in run.notes if note not in drawn)],
            "matches": matches,
            "budget_usd": self.started.budget_usd,
            "in_flight_usd": sum(self.in_flight_usd.values()),
            "replaced_cost_usd": replaced_usd(run, self.tasks_usd),
            "started": timeline.starts[0],
            "updated": timeline.latest,
            "seconds": timeline.clock(timeline.latest),
            "counts": self.counts - Counter(self._batched.values()) + Counter(batched=len(self._batched)),
            "held": sum(self.states.get(name) == "exhausted" for name in held),
            "limit": limit_reached(self.started.options.limit, timeline.batches.values()),
            "stopping": self._stopping and run.status in ("running", "detached"),
            "resuming": resuming(run)._asdict() if run.status in ("paused", "interrupted") else None,
            "from_python": self.started.source is None,
            "waits": [wait for wait in waits if wait.kind != "batch"],
            "batches": [*map(batch_wait, sent)],
            "batches_cancelled": timeline.are_batches_cancelled,
            "pauses": [{"kind": one.kind, "reason": one.reason, "resets_at": one.resets_at} for one in self._pauses],
            "judged": timeline.judged,
            "questions": [(name, text, set_answers(self.tasks[name])) for name, text in asked],
        }

    def task(self, name: str) -> TaskResult:
        if name not in self.tasks:
            raise InputError(f"run {self.run.run} has no task '{name}'.{did_you_mean(name, self._nodes)}")
        return self.tasks[name]

    def row(self, result: TaskResult) -> Row:
        node = self._nodes.get(result.name) or self._nodes[batch_of(result.name)]
        return row_of(self.timeline, result, self._shown_state(result.name), node.name)

    def details(self, result: TaskResult, brief: bool = False) -> TaskDetails:
        return details_of(self.timeline, result, self._shown_state(result.name), brief)

    def _shown_state(self, name: str) -> str:
        return "batched" if name in self._batched else self.states[name]

    def _find_batched(self, changed: Iterable[str] | None) -> None:
        """Such a call is not at work here, and neither a stop nor a crash ends it."""
        if changed is None:
            self._batched, changed = {}, self.tasks if self.counts["running"] or self.counts["stopped"] else ()
        for name in changed:
            if (state := self.states[name]) in ("running", "stopped") and self.timeline.histories[name].request:
                self._batched[name] = state
            elif self._batched:
                self._batched.pop(name, None)
