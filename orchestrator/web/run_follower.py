"""A run kept folded, so that following it costs only the new events."""

from bisect import bisect_right

from orchestrator.core import events as e
from orchestrator.core.tasks import batch_of
from orchestrator.journal.store import Journal
from orchestrator.results.run_state import RunState
from orchestrator.web.nodes import Node, nodes_of

_MOST_NOTICES = 20
# Most of a run's events, which only their task's history needs.
_PLAIN = frozenset({e.AttemptStarted, e.Replied, e.Checked, e.AttemptFinished, e.Escalating})


class Fold:
    """A `RunState`, with a clock, and the events that no history keeps."""

    def __init__(self, run: str) -> None:
        self.state = RunState(run)
        self.position = 0
        # The position of the latest event that may have changed which tasks there are, or any task's history.
        self.reshaped = 0
        self.nodes: dict[str, Node] = {}
        self.retries: dict[str, list[e.Retrying]] = {}
        self.judged = False
        self.notices: dict[str, None] = {}
        # The time of the latest event; that of each start or resume, and how long the run had been going by then.
        self.latest = 0.0
        self.starts: list[float] = []
        self._before: list[float] = []

    def follow(self, journal: Journal) -> dict[str, None]:
        """Returns the tasks that the new events are about, in order."""
        touched: dict[str, None] = {}
        for position, event in journal.events(self.state.run, self.position):
            self.state.add(event)
            self.position, kind = position, type(event)
            if isinstance(event, e.TaskEvent):
                touched[event.task] = None
            if kind not in _PLAIN:
                self._hear(position, event)
            # A resume records these two before it starts, and they are no part of the stretch before.
            if kind is not e.Approved and kind is not e.NoReply:
                self.latest = event.time
        return touched

    def node_of(self, task: str) -> Node | None:
        return self.nodes.get(task) or self.nodes.get(batch_of(task))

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
            case e.TaskStarted() | e.TaskFinished() if (node := self.nodes.get(event.task)) and node.kind == "batch":
                # Skipped whole, it now stands in place of its items.
                self.reshaped = position
            case e.Judged():
                self.judged = True
            case e.Retrying():
                self.retries.setdefault(event.task, []).append(event)
            case e.Notice() if len(self.notices) < _MOST_NOTICES:
                self.notices[event.reason] = None
            case e.EscalationDisabled():
                self.notices[f"A soft failure was not re-spawned: {event.advice}."] = None
