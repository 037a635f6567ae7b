"""What a run is sleeping through: an outage, a usage limit or a provider's batch. Its tasks go on by themselves."""

import time
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from orchestrator.core import events as e
from orchestrator.core.findings import one_line
from orchestrator.results.values import Run
from orchestrator.results.words import counted

# The longest that either vendor takes over a batch.
_BATCH_SECONDS = 24 * 3600


class Wait(Struct, frozen=True):
    """`tasks` sleep for this kind of reason, and the first of them wakes at `until`, or for a batch by then."""

    kind: e.PauseKind | Literal["batch"]
    reason: str
    until: float
    tasks: int = 1

    def said(self, now: float) -> str:
        same_day = time.localtime(self.until)[:3] == time.localtime(now)[:3]
        moment = time.strftime("%H:%M:%S" if same_day else "%Y-%m-%d %H:%M", time.localtime(self.until))
        what = f"for a usage limit, until {moment}" if self.kind == "quota" else f"out an outage, next try at {moment}"
        what = f"for a batch, due by {moment}" if self.kind == "batch" else what
        many = f" ({counted(self.tasks, 'task')})" if self.tasks > 1 else ""
        return f"Waiting {what}{many}: {one_line(self.reason)}"


def batch_wait(batch: e.ProviderBatch) -> Wait:
    done = f", {batch.done:,} done" if batch.done else ""
    cancelled = ", being cancelled" * batch.cancelled
    where = f"{batch.id} at {batch.vendor}" if batch.id else f"on its way to {batch.vendor}"
    return Wait("batch", f"{batch.model}, {where}{done}{cancelled}", batch.sent_at + _BATCH_SECONDS, batch.calls)


class Waiting:
    """Feed it a run's events in order."""

    def __init__(self) -> None:
        self.sleeping: dict[str, e.TaskPaused] = {}
        self._batches: dict[str, Wait] = {}

    def add(self, event: e.Event) -> None:
        if type(event) is e.TaskPaused and event.waits:
            self.sleeping[event.task] = event
        elif type(event) is e.ProviderBatch:
            if event.state in ("sending", "sent"):
                self._batches[event.key] = batch_wait(event)
            else:
                self._batches.pop(event.key, None)
        elif self.sleeping or self._batches:
            if isinstance(event, e.TaskPaused | e.AttemptStarted | e.TaskFinished):
                self.sleeping.pop(event.task, None)
            elif isinstance(event, e.RunStarted | e.RunFinished):
                self.sleeping, self._batches = {}, {}

    def waits(self) -> list[Wait]:
        """One for each kind of sleep, and for each batch. Another thread may call this."""
        by_kind: dict[e.PauseKind, list[e.TaskPaused]] = {}
        for pause in self.sleeping.copy().values():
            by_kind.setdefault(pause.kind, []).append(pause)
        firsts = ((min(pauses, key=lambda one: one.resets_at or 0), len(pauses)) for pauses in by_kind.values())
        sleeps = (Wait(first.kind, first.reason, first.resets_at or first.time, count) for first, count in firsts)
        return [*sleeps, *self._batches.copy().values()]


def waits_of(run: Run, events: Iterable[e.Event]) -> list[Wait]:
    """`events` are the run's own, and are read only if it may be waiting."""
    waiting = Waiting()
    for event in events if run.status == "running" and (run.counts.get("paused") or run.counts.get("pending")) else ():
        waiting.add(event)
    return waiting.waits()
