"""Recording a run: each event goes to its task's history, the journal and the subscribers, in that order."""

from collections.abc import Callable, Sequence

from orchestrator.core import events as e
from orchestrator.core.budget import CHARGES, Spend
from orchestrator.core.digests import Digests, definition_of
from orchestrator.core.history import REDUCERS, History
from orchestrator.core.secrets import Secrets
from orchestrator.core.tasks import Task
from orchestrator.core.workflows import Workflow
from orchestrator.engine.subscribers import Subscriber, Subscribers
from orchestrator.journal.writer import RunWriter
from orchestrator.results.run_state import RunState


class Recorder:
    """`past` is the run as an earlier process left it. `retry` gives its failed and exhausted tasks a fresh start."""

    def __init__(
        self,
        run: str,
        workflow: Workflow,
        subscribers: Sequence[Subscriber],
        now: Callable[[], float],
        writer: RunWriter | None = None,
        past: RunState | None = None,
        retry: bool = False,
        secrets: Secrets | None = None,
    ) -> None:
        self.run = run
        self.writer = writer
        self.past = past
        self.spend = past.spend if past else Spend()
        self.histories: dict[str, History] = {}
        self.digests = Digests(workflow) if writer else None
        self._earlier = past.histories if past else {}
        self.subscribers = Subscribers(run, subscribers, secrets or Secrets({}))
        # For each kind of event: how it changes a history, whether it costs money, and who hears of it.
        self._handling = {
            kind: (REDUCERS.get(kind), kind in CHARGES, self.subscribers.by_kind[kind]) for kind in e.KINDS
        }
        self._now = now
        self._retry = retry
        self._noticed: set[str] = set()

    def record(self, event: e.Event) -> None:
        fold, charges, subscribers = self._handling[type(event)]
        event.time = self._now()
        if fold:
            task = event.task  # type: ignore[attr-defined]
            fold(self.histories.get(task) or self._earlier[task], event)
            if charges:
                self.spend.add(event)
        elif type(event) is e.Notice:
            if event.reason in self._noticed:
                return
            self._noticed.add(event.reason)
        if self.writer:
            self.writer.append(event)
        if subscribers:
            self.subscribers.publish(event)

    def open(self, task: Task, begin: bool = True, skipped: bool = False) -> History | None:
        """The history that a task goes on from, or is `skipped` in. Without `begin`, None where that would be new."""
        if self.digests is None:
            history = self.histories[task.name] = History()
            return history
        digest = self.digests.of(task)
        named = self._earlier.get(task.name)
        kept = self.past.by_digest.pop(digest, None) if self.past else None
        if kept and not self._is_void(task, kept, begin, skipped):
            self.histories[task.name] = kept
            if kept is not named:
                self.record(e.TaskStarted(task.name, digest))
            return kept
        if not begin:
            return None
        history = self.histories[task.name] = History(digest=digest, retries=kept.retries + 1 if kept else 0)
        started = e.TaskStarted(task.name, digest)
        if kept:
            started.redo = "retry"
        elif named:
            started.redo = "dependency" if definition_of(digest) == definition_of(named.digest) else "changed"
        elif self.past and self._is_new(task):
            started.redo = "new"
        self.record(started)
        return history

    def write_off(self, name: str, history: History) -> None:
        """Close a call that was in flight when the run was cut short. It may have been billed, so it is charged."""
        if call := history.in_flight:
            self.record(e.NoReply(name, call.model, None, call.reserved_usd, reason="the run ended during the call"))

    def _is_void(self, task: Task, kept: History, begin: bool, skipped: bool) -> bool:
        """Whether the same task's earlier history is no place to go on from."""
        if kept.ended:
            return not skipped if kept.status == "skipped" else self._retry and begin and kept.status != "succeeded"
        # An attempt cannot be checked in another kind of workspace than it was made in.
        last = kept.attempts[-1] if kept.attempts else None
        return bool(last and not last.finished and bool(last.work) != (task.workspace == "worktree"))

    def _is_new(self, task: Task) -> bool:
        """Whether the workflow has gained this task, as opposed to the run not having reached it."""
        assert self.past is not None
        assert self.past.started is not None
        if task.batch is None:
            return task.name not in self.past.started.needs
        size = self.past.started.batches.get(task.batch, 0)
        return size is not None and task.index >= size
