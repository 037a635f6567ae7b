"""A run's state, with when things happened and with the events that no task's history keeps."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

from orchestrator.core import events as e
from orchestrator.results.run_state import RunState
from orchestrator.results.values import Attempt, TaskResult
from orchestrator.results.waiting import Waiting

_MOST_NOTICES = 20


class Span(NamedTuple):
    """A producer's attempt with its checks, in seconds on the run's clock, and the transient errors during it."""

    attempt: Attempt
    start: float
    end: float
    retries: list[e.Retrying]


class Timeline(RunState):
    def __init__(self, run: str) -> None:
        super().__init__(run)
        self.retries: dict[str, list[e.Retrying]] = {}
        self.judged = False
        self.waiting = Waiting()
        # Since the latest start or resume.
        self.notices: dict[str, None] = {}
        # The time of the latest event; that of each start or resume, and how long the run had been going by then.
        self.latest = 0.0
        self.starts: list[float] = []
        self._before: list[float] = []

    def add(self, event: e.Event) -> None:
        super().add(event)
        self.waiting.add(event)
        if type(event) is e.TaskStarted and event.redo:
            self.retries.pop(event.task, None)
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
            self.notices[f"A soft failure was not re-spawned: {event.advice}."] = None
        # A resume records these two before its "run started", and they must not lengthen the session before.
        if type(event) is not e.Approved and type(event) is not e.NoReply:
            self.latest = event.time

    def clock(self, moment: float) -> float:
        """Seconds into the run, leaving out the time that it stood paused."""
        session = max(bisect_right(self.starts, moment) - 1, 0)
        return round(self._before[session] + moment - self.starts[session], 4)

    def spans(self, result: TaskResult) -> Iterator[Span]:
        """One for each of the task's attempts, and for one that has no reply yet."""
        call, errors = result.pending_call, self.retries.get(result.name, ())
        attempts = [*result.attempts, call] if call and call.role == "producer" else result.attempts
        for attempt, following in zip_longest(attempts, attempts[1:]):
            until = following.started if following else math.inf
            retries = [retry for retry in errors if attempt.started <= retry.time < until]
            last = attempt.checks[-1] if attempt.checks else attempt
            end = last.started + last.seconds
            if retries:
                # A call's seconds are those of its last try.
                end = max(end, retries[-1].time + retries[-1].wait + attempt.seconds)
            yield Span(attempt, self.clock(attempt.started), self.clock(end), retries)
