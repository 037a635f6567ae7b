"""Handing a run's past to a leg. To the driver every leg is a resume, so it needs no other memory."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from orchestrator.core.budget import Spend
from orchestrator.core.events import RunStarted
from orchestrator.core.history import AttemptRecord, History
from orchestrator.core.tasks import Task, batch_of
from orchestrator.engine.recorder import Recorder
from orchestrator.engine.subscribers import Subscriber
from orchestrator.results.run_state import RunState
from orchestrator.temporal.aliases import AliasedDigests
from orchestrator.temporal.messages import Ended, Leg, Past
from orchestrator.temporal.run_spec import SentPlan


def past_of(
    before: RunStarted, spend: Spend, named: Mapping[str, History], every: Iterable[History], tasks: Sequence[Task]
) -> Past:
    """`every` history is kept, `named` or not, but an output only if one of `tasks` may need it."""
    needed = {name for task in tasks for name in task.needs}
    unneeded = {history.digest for name, history in named.items() if needed.isdisjoint((name, batch_of(name)))}
    names = {name: history.digest for name, history in named.items()}
    past = Past(list(before.needs), dict(before.batches), spend, names, [], [])
    for history in every:
        if history.ended:
            output = None if history.digest in unneeded else history.output
            past.ended.append(Ended(history.digest, history.status, history.retries, output))
        else:
            past.unended.append(history)
    return past


def state_of(run: str, past: Past) -> RunState:
    state = RunState(run)
    state.started, state.spend = RunStarted("", dict.fromkeys(past.tasks, ()), past.batches), past.spend
    state.by_digest = {history.digest: history for history in past.unended}
    for ended in past.ended:
        attempts = [AttemptRecord(0, reply=ended.output or "")]
        state.by_digest[ended.digest] = History(ended.status, attempts, digest=ended.digest, retries=ended.retries)
    state.histories = {
        name: state.by_digest.get(digest) or History(digest=digest) for name, digest in past.names.items()
    }
    return state


class LegRecorder(Recorder):
    """Keeps digests although it has no journal, and knows which tasks its own stretch has already reached."""

    past: RunState

    def __init__(
        self, plan: SentPlan, past: RunState, now: Callable[[], float], subscribers: Sequence[Subscriber], leg: Leg
    ) -> None:
        super().__init__(past.run, plan.workflow, subscribers, now, past=past)
        self.digests = AliasedDigests(plan.workflow, plan.aliases)
        self.reached = set(leg.reached)
        self._retry_failed = leg.retry_failed
        self._noticed.update(leg.noticed)

    @property
    def noticed(self) -> list[str]:
        return sorted(self._noticed)

    def open(self, task: Task, begin: bool = True, skipped: bool = False) -> History | None:
        # A stretch gives a task one fresh start, not one for each leg.
        self._retry = self._retry_failed and task.name not in self.reached
        return super().open(task, begin, skipped)

    def handover(self, tasks: Sequence[Task]) -> Past:
        past = self.past
        assert past.started is not None
        every = (*past.by_digest.values(), *self.histories.values())
        return past_of(past.started, self.spend, past.histories | self.histories, every, tasks)
