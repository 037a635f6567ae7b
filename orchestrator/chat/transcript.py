"""A conversation in the journal: one run, which gains a task with each turn."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager

from msgspec.structs import replace

from orchestrator.core import events as e
from orchestrator.core.budget import Spend
from orchestrator.engine.session import new_run_id
from orchestrator.engine.subscribers import Subscriber
from orchestrator.journal.store import Journal
from orchestrator.journal.writer import RunWriter
from orchestrator.results.run_state import run_status

_NAME = "chat"


class Transcript:
    """Each turn is driven as a small run of its own, whose events are filed here as a further session of one run."""

    def __init__(self, journal: str | os.PathLike[str] | None) -> None:
        self.journal = journal
        self.run = new_run_id()
        self.spend = Spend()
        self.statuses: dict[str, e.Status] = {}
        self._writer: RunWriter | None = None
        self._store: Journal | None = None

    @contextmanager
    def recording(self) -> Iterator[Subscriber]:
        """The run is locked only for the length of a turn, so a conversation needs no closing."""
        if self.journal is None:
            yield self._hear
            return
        with Journal(self.journal, create=True) as self._store:
            try:
                yield self._hear
            finally:
                writer, self._writer = self._writer, None
                if writer:
                    with closing(writer):
                        writer.commit()

    def _hear(self, event: e.Event) -> None:
        if isinstance(event, e.RunFinished):
            for task in [task for task, status in self.statuses.items() if status == "pending"]:
                self._hear(e.TaskFinished(task, "failed", event.reason, time=event.time))
        event = self._filed(event)
        self.spend.add(event)
        if self._store is None:
            return
        # Not before the first event, so that a turn refused as bad input leaves no empty run.
        writer = self._writer = self._writer or self._store.begin(self.run, _NAME)
        writer.append(event)
        if isinstance(event, e.RunFinished):
            writer.summarise(event.status, self.spend, Counter(self.statuses.values()))
        elif isinstance(event, e.AttemptStarted):
            writer.commit()

    def _filed(self, event: e.Event) -> e.Event:
        match event:
            case e.RunStarted():
                resumed = bool(self.statuses)
                self.statuses |= dict.fromkeys(event.needs, "pending")
                event = replace(event, name=_NAME, needs=dict.fromkeys(self.statuses, ()), resumed=resumed)
            case e.RunFinished():
                event = replace(event, status=run_status(Counter(self.statuses.values())), cost_usd=self.spend.cost_usd)
            case e.TaskPaused():
                # No one can resume a turn: the user says it again.
                event = e.TaskFinished(event.task, "failed", event.reason, time=event.time)
        if isinstance(event, e.TaskFinished):
            self.statuses[event.task] = event.status
        return replace(event, run="")
