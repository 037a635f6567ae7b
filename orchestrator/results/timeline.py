"""A run's state, with when things happened and with the events that no task's history keeps."""

import math
from bisect import bisect_right

from msgspec import Struct

from orchestrator.core import events as e
from orchestrator.results.run_state import RunState
from orchestrator.results.values import Attempt, TaskResult
from orchestrator.results.waiting import Waiting

_MOST_NOTICES = 20
_NOTED = frozenset(
    {e.TaskStarted, e.RunStarted, e.Judged, e.Retrying, e.Notice, e.EscalationDisabled, e.Approved, e.NoReply}
) | {e.ProviderBatch}


class Span(Struct, gc=False):
    """A producer's attempt with its checks, in seconds on the run's clock, and the transient errors during it."""

    attempt: Attempt
    start: float
    end: float
    retries: list[e.Retrying]


class Timeline(RunState):
    def __init__(self, run: str) -> None:
        super().__init__(run)
        self.retries: dict[str, list[e.Retrying]] = {}
        # By task: a batch's item as text, and why a soft failure was not re-spawned.
        self.items: dict[str, str] = {}
        self.held: dict[str, str] = {}
        self.judged = False
        self.waiting = Waiting()
        # Since the latest start or resume.
        self.notices: dict[str, None] = {}
        # The time of the latest event; that of each start or resume, and how long the run had been going by then.
        self.latest = 0.0
        self.starts: list[float] = []
        self._before: list[float] = []

    def add(self, event: e.Event) -> None:
        RunState.add(self, event)
        kind = type(event)
        if kind is e.TaskPaused or self.waiting.sleeping:
            self.waiting.add(event)
        if kind in _NOTED:
            self._note(event)
        else:
            self.latest = event.time

    def _note(self, event: e.Event) -> None:
        if type(event) is e.TaskStarted:
            if event.item:
                self.items[event.task] = event.item
            if event.redo:
                self.retries.pop(event.task, None)
                self.held.pop(event.task, None)
        elif type(event) is e.RunStarted:
            self._before.append(self.clock(self.latest) if self.starts else 0.0)
            self.starts.append(event.time)
            self.notices = {}
        elif type(event) is e.Judged:
            self.judged = True
        elif type(event) is e.Retrying:
            self.retries.setdefault(event.task, []).append(event)
        elif type(event) is e.Notice and len(self.notices) < _MOST_NOTICES:
            self.notices[event.reason] = None
        elif type(event) is e.EscalationDisabled:
            self.held[event.task] = event.advice
            self.notices[f"A soft failure was not re-spawned: {event.advice}."] = None
        elif type(event) is e.ProviderBatch and event.cancelled:
            # `stop --now` may record this long after the session has ended.
            return
        # A resume records these two for the session before, which they must not lengthen.
        if type(event) is not e.Approved and type(event) is not e.NoReply:
            self.latest = event.time

    def clock(self, moment: float) -> float:
        """Seconds into the run, leaving out the time that it stood paused."""
        session = bisect_right(self.starts, moment, 1) - 1
        # Four times as fast as rounding to four places.
        return round((self._before[session] + moment - self.starts[session]) * 1e4) / 1e4

    def spans(self, result: TaskResult) -> list[Span]:
        """One for each of the task's attempts, and for one that has no reply."""
        call, errors = result.pending_call or result.cut_short, self.retries.get(result.name, ())
        attempts = [*result.attempts, call] if call and call.role == "producer" else result.attempts
        spans: list[Span] = []
        retries: list[e.Retrying] = []
        for after, attempt in enumerate(attempts, 1):
            last = attempt.checks[-1] if attempt.checks else attempt
            end = last.started + last.seconds
            if errors:
                until = attempts[after].started if after < len(attempts) else math.inf
                retries = [retry for retry in errors if attempt.started <= retry.time < until]
            if attempt is result.cut_short:
                end = self._within_session(attempt.started, end)
            elif retries:
                # A call's seconds are those of its last try.
                end = max(end, retries[-1].time + retries[-1].wait + attempt.seconds)
            spans.append(Span(attempt, self.clock(attempt.started), self.clock(end), retries))
        return spans

    def _within_session(self, start: float, end: float) -> float:
        """A call that a crash cut short is closed only by the resume."""
        following = bisect_right(self.starts, start)
        if following == len(self.starts):
            return end
        return min(end, self.starts[following - 1] + self._before[following] - self._before[following - 1])
