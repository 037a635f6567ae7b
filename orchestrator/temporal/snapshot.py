"""A run's past in the compact form that a workflow execution starts from."""

from collections.abc import Iterable, Mapping, Sequence

from orchestrator.core.budget import Spend
from orchestrator.core.events import RunStarted
from orchestrator.core.history import AttemptRecord, History
from orchestrator.core.tasks import Task, batch_of
from orchestrator.results.earlier_run import EarlierRun
from orchestrator.temporal.messages import Ended, Past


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


def state_of(run: str, past: Past) -> EarlierRun:
    state = EarlierRun(run)
    state.started, state.spend = RunStarted("", dict.fromkeys(past.tasks, ()), past.batches), past.spend
    state.samples = past.samples
    state.by_digest = {history.digest: history for history in past.unended}
    for ended in past.ended:
        attempts = [AttemptRecord(0, reply=ended.output or "")]
        state.by_digest[ended.digest] = History(ended.status, attempts, digest=ended.digest, retries=ended.retries)
    state.histories = {
        name: state.by_digest.get(digest) or History(digest=digest) for name, digest in past.names.items()
    }
    return state
