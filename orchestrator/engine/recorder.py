"""Recording a run: each event goes to its task's history, the store and the subscribers, in that order."""

from collections.abc import Callable, Mapping

from orchestrator.core import events as e
from orchestrator.core.budget import CHARGES, Spend, assumed_cost
from orchestrator.core.digests import Digests, difference, undone
from orchestrator.core.findings import one_line
from orchestrator.core.history import REDUCERS, AttemptRecord, History
from orchestrator.core.item_text import item_text
from orchestrator.core.outputs import output_type
from orchestrator.core.samples import Sample
from orchestrator.core.tasks import Task
from orchestrator.engine.protocols import RunStore
from orchestrator.engine.subscribers import Subscribers
from orchestrator.results.earlier_run import EarlierRun


class Recorder:
    """`earlier` is the run as its last session left it, and `digests` match this session's tasks to that.

    `retry` says whether a task that failed gets a fresh start. Charges are also added to `shared_spend`.
    """

    def __init__(
        self,
        run: str,
        now: Callable[[], float],
        subscribers: Subscribers,
        store: RunStore | None = None,
        digests: Digests | None = None,
        earlier: EarlierRun | None = None,
        retry: Callable[[Task], bool] = lambda task: False,
        shared_spend: Spend | None = None,
        redact: Callable[[str], str] = str,
    ) -> None:
        self.run = run
        self.store = store
        self.digests = digests
        self.earlier = earlier
        self.spend = earlier.spend if earlier else Spend()
        self.histories: dict[str, History] = {}
        self.samples: dict[str, Sample] = earlier.samples if earlier else {}
        # The notices that have been given, each of which is given once.
        self.noticed: set[str] = set()
        # Says which tasks a reader of the events may have taken for redone although their work stands.
        self.may_be_forgotten: Callable[[Task], bool] | None = None
        self._now = now
        self._subscribers = subscribers
        self._retry = retry
        self._redact = redact
        self._shared_spend = shared_spend
        self._unreached = earlier.histories if earlier else {}

    def record(self, event: e.Event) -> None:
        """An event that another machine has stamped keeps its time."""
        kind = type(event)
        event.time = event.time or self._now()
        if reduce := REDUCERS.get(kind):
            task = event.task  # type: ignore[attr-defined]
            reduce(self.histories.get(task) or self._unreached[task], event)
        elif type(event) is e.Notice:
            if event.reason in self.noticed:
                return
            self.noticed.add(event.reason)
        if kind in CHARGES:
            self.spend.add(event)
            if self._shared_spend:
                self._shared_spend.add(event)
        if self.store:
            self.store.append(event)
        if kind in self._subscribers.by_kind:
            self._subscribers.publish(event)

    def resume_or_start(self, task: Task, skipped: bool = False) -> History:
        """The history that a task goes on from: its earlier one where that still stands, or else a new one."""
        if self.digests is None:
            history = self.histories[task.name] = History()
            return history
        digest = self.digests.of(task)
        kept = self.earlier.claim(digest) if self.earlier else None
        if kept and self._stands(task, kept, skipped, self._retry(task)):
            return self._go_on(task, kept)
        history = self.histories[task.name] = History(digest=digest, retries=kept.retries + 1 if kept else 0)
        self._start(task, digest, "retry" if kept else self._why_redone(task, digest))
        return history

    def end_without_a_call(self, task: Task, status: e.Status, reason: str) -> History:
        """End a task that this session has decided not to run. What it did earlier is kept, should that change."""
        history = self.histories[task.name] = History()
        if self.digests:
            history.digest = undone(self.digests.of(task), reason)
            kept = self.earlier.claim(history.digest) if self.earlier else None
            if kept:
                history = self._go_on(task, kept)
            else:
                self._start(task, history.digest, self._why_redone(task, history.digest))
        if not history.ended:
            self.record(e.TaskFinished(task.name, status, reason))
        return history

    def existing(self, task: Task, undone_for: str | None = None) -> History | None:
        """A task's earlier history, where it still stands. No new one is begun."""
        assert self.digests is not None
        assert self.earlier is not None
        digest = self.digests.of(task)
        if undone_for:
            kept = self.earlier.claim(undone(digest, undone_for))
            return self._go_on(task, kept) if kept else None
        kept = self.earlier.claim(digest)
        return self._go_on(task, kept) if kept and self._stands(task, kept) else None

    def mark_skipped(self, task: Task, reason: str) -> History:
        history = self.resume_or_start(task, skipped=True)
        if not history.ended:
            self.record(e.TaskFinished(task.name, "skipped", reason))
        return history

    def write_off(self, histories: Mapping[str, History]) -> None:
        for event in lost_calls(histories):
            self.record(event)

    def _go_on(self, task: Task, kept: History) -> History:
        assert self.earlier is not None
        self.histories[task.name] = kept
        is_forgotten = self.may_be_forgotten and self.may_be_forgotten(task)
        if is_forgotten or self.earlier.binding(task.name) != (kept.digest, kept.retries):
            self._start(task, kept.digest)
        return kept

    def _start(self, task: Task, digest: str, redo: e.Redo | None = None) -> None:
        item = "" if task.item is None else one_line(self._redact(item_text(task.item)))
        self.record(e.TaskStarted(task.name, digest, redo, item))

    def _stands(self, task: Task, kept: History, skipped: bool = False, retry: bool = False) -> bool:
        if kept.status == "skipped":
            return skipped
        # A type's validators can change while its schema stays the same. Temporal has only the schema's text.
        if not isinstance(task.output, str | None) and kept.output is not None:
            return output_type(task.output).fits(kept.output)
        if kept.ended:
            return kept.status == "succeeded" or not retry
        # An attempt cannot be checked in another kind of workspace than it was made in.
        last = kept.attempts[-1] if kept.attempts else None
        return last is None or last.finished or bool(last.work or last.held) == (task.workspace == "worktree")

    def _why_redone(self, task: Task, digest: str) -> e.Redo | None:
        """None for a task that the run had simply not reached."""
        if self.earlier is None or self.earlier.started is None:
            return None
        if binding := self.earlier.binding(task.name):
            return difference(task, digest, binding[0])
        if task.batch is None:
            return None if task.name in self.earlier.started.needs else "new"
        size = self.earlier.started.batches.get(task.batch, 0)
        return "new" if size is not None and task.index >= size else None


def lost_calls(histories: Mapping[str, History]) -> list[e.NoReply]:
    """The end of each call that was in flight when the run was cut short. It may have been billed, so it is charged."""
    calls = (
        (name, history.in_flight) for name, history in histories.items() if history.in_flight and not history.request
    )
    return [_lost(name, call) for name, call in calls]


def _lost(task: str, call: AttemptRecord) -> e.NoReply:
    """What the agent had reported of its cost is known, and the rest is not."""
    known = call.cost_usd
    assumed = assumed_cost(call.reserved_usd, known, call.request_usd)
    return e.NoReply(task, call.model, known, assumed, int(known is not None), reason="the run ended during the call")
