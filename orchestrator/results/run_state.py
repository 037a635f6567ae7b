"""The one reading of a run's events into tasks, attempts and spend. Every view is built on `RunState`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from orchestrator.core import events as e
from orchestrator.core.budget import CHARGES, Spend
from orchestrator.core.history import REDUCERS, AttemptRecord, History
from orchestrator.core.samples import Sample
from orchestrator.core.tasks import batch_of
from orchestrator.results.values import Run, TaskResult, TaskResults, task_result
from orchestrator.results.words import as_cancelled, left_in_batches
from orchestrator.sampling.tally import add_to_samples


def run_status(counts: Mapping[e.Status, int]) -> e.RunStatus:
    """A run with anything left to do is paused, whatever else has happened in it."""
    if counts.get("paused") or counts.get("pending"):
        return "paused"
    return "failed" if counts.get("failed") or counts.get("exhausted") else "succeeded"


def task_names(
    needs: Mapping[str, Sequence[str]], batches: Mapping[str, int | None], histories: Mapping[str, History]
) -> Iterator[str]:
    """Every task in order. A batch stands under its own name when it was skipped whole, or its size is not known."""
    for name in needs:
        size = batches.get(name)
        if size is None or name in histories:
            yield name
        else:
            yield from (f"{name}[{index}]" for index in range(size))


def gathered(
    needs: Mapping[str, Sequence[str]],
    batches: Mapping[str, int | None],
    histories: dict[str, History],
    ended: Counter[e.Status],
    items: bool,
    details: Mapping[str, tuple[Any, Any]],
) -> tuple[dict[str, TaskResult], Counter[e.Status]]:
    """A run's `tasks` and `counts`. Without `items`, `histories` lacks those that ended, and none is made up.

    `details` has the item and the `output` type of each task that has either.
    """
    names = task_names(needs, batches, histories)
    kept = names if items else (*(name for name in needs if name not in batches), *histories)
    tasks = {name: task_result(name, histories.get(name), *details.get(name, ())) for name in kept}
    counts = ended + Counter(history.status for history in tasks.values() if history.status == "paused")
    counts["pending"] = (len(tasks) if items else sum(1 for _ in names)) - counts.total()
    return tasks, +counts


class RunState:
    """Feed it a run's events in order, over however many resumes, and read the run as it stands."""

    def __init__(self, run: str) -> None:
        self.run = run
        self.started: e.RunStarted | None = None
        self.finished: e.RunFinished | None = None
        self.spend = Spend()
        self.histories: dict[str, History] = {}
        # Also holds work that a changed workflow no longer names, which was paid for all the same.
        self.by_digest: dict[str, History] = {}
        self.samples: dict[str, Sample] = {}
        # The batches of which a provider may still have something, by key.
        self.provider_batches: dict[str, e.ProviderBatch] = {}
        # The sizes that only the run could tell.
        self._opened: dict[str, int | None] = {}
        self._dependants: dict[str, list[str]] | None = None
        self._followers: dict[str, list[str]] = {}

    @property
    def batches(self) -> dict[str, int | None]:
        """The size of each batch, as far as it is known."""
        assert self.started is not None
        sizes = (self.finished or self.started).batches
        return {name: self._opened.get(name) if size is None else size for name, size in sizes.items()}

    @property
    def are_batches_cancelled(self) -> bool:
        """Whether a provider has been told to stop each batch that it still works on."""
        going = [one.cancelled for one in self.provider_batches.values() if one.state in ("sending", "sent")]
        return bool(going) and all(going)

    def add(self, event: e.Event) -> None:
        if reduce := REDUCERS.get(kind := type(event)):
            task = event.task  # type: ignore[attr-defined]
            history = self.histories.get(task) or self.histories.setdefault(task, History())
            reduce(history, event)
            if kind in CHARGES:
                self.spend.add(event)
            elif kind is e.TaskFinished:
                self.ended(task, history)
        elif type(event) is e.TaskStarted:
            self._start_task(event)
        elif type(event) is e.ItemCounted or type(event) is e.SamplePlanned:
            add_to_samples(self.samples, event)
        elif type(event) is e.BatchOpened:
            self._opened[event.batch] = event.size
            self.unbind(event.batch)
        elif type(event) is e.ProviderBatch:
            self.spend.add(event)
            self.provider_batches[event.key] = event
            if event.state == "removed":
                del self.provider_batches[event.key]
        elif type(event) is e.RunStarted:
            self.started, self.finished, self._dependants = event, None, None
        elif type(event) is e.RunFinished:
            self.finished = event

    def current(self) -> dict[str, History | None]:
        """Every task's history, in order. One that has not been reached has none."""
        assert self.started is not None
        histories = self.histories
        return {name: histories.get(name) for name in task_names(self.started.needs, self.batches, histories)}

    def result(self, live: bool = False) -> Run:
        """`live` says that a process is driving the run."""
        current = self.current()
        return replace(self.overview(current, live), tasks={name: task_result(name, current[name]) for name in current})

    def overview(self, current: dict[str, History | None], live: bool) -> Run:
        """As `result`, with each task's result made only when it is read."""
        started, finished, tasks = self.started, self.finished, TaskResults(current)
        assert started is not None
        counts = Counter[e.Status]([history.status if history else "pending" for history in current.values()])
        if finished:
            said = tuple(map(as_cancelled, finished.notes)) if self.are_batches_cancelled else finished.notes
            ending = (finished.reason, said, finished.matches, finished.batches)
            return Run(self.run, started.name, finished.status, tasks, self.spend, counts, *ending)
        status: e.RunStatus = "running" if live else "detached" if started.options.temporal else "interrupted"
        spend, lost = self.spend, [call.cost_usd or 0.0 for _, call in self.lost_calls(live)]
        if lost:
            known, unpriced = spend.known_usd + sum(lost), spend.unpriced_calls + len(lost)
            spend = replace(spend, known_usd=known, unpriced_calls=unpriced)
        waiting = 0 if live else sum(one.calls for one in self.provider_batches.values() if one.state != "collected")
        notes = (left_in_batches(waiting, self.are_batches_cancelled),) if waiting else ()
        return Run(self.run, started.name, status, tasks, spend, counts, notes=notes, batches=started.batches)

    def lost_calls(self, live: bool) -> list[tuple[str, AttemptRecord]]:
        """The calls in flight at a crash, by task. They may have been billed, which only a resume records."""
        if live or self.finished or not self.started or self.started.options.temporal:
            return []
        return [
            (name, history.in_flight)
            for name, history in self.histories.items()
            if history.in_flight and not history.request
        ]

    def stored(self, digest: str) -> History | None:
        """The latest history of the work with this digest."""
        return self.by_digest.get(digest)

    def bind(self, name: str, history: History) -> None:
        """Make `history` the current one for this name, and for its digest."""
        self.histories[name] = self.by_digest[history.digest] = history

    def unbind(self, name: str) -> None:
        """Forget the name, if it is known. Its history can still be found by digest."""
        self.histories.pop(name, None)

    def ended(self, name: str, history: History) -> None:
        """A hook for subclasses, called after a task's "task finished" event."""

    def _start_task(self, event: e.TaskStarted) -> None:
        history = self.stored(event.digest)
        if history is None or event.redo == "retry":
            history = History(digest=event.digest, retries=history.retries + 1 if history else 0)
        self.bind(event.task, history)
        if event.task.endswith("]") and self.started and event.task not in self.started.needs:
            # The batch was a single task, or was skipped whole.
            self.unbind(batch_of(event.task))
        if event.redo:
            self._forget_dependants(event.task)

    def _forget_dependants(self, task: str) -> None:
        """Unbind every task that needs this one, directly or not, since it is being redone."""
        assert self.started is not None
        if self._dependants is None:
            self._dependants, self._followers = {}, {}
            for name, needs in self.started.needs.items():
                for need in needs:
                    edges = self._followers if self.started.follows.get(name) == need else self._dependants
                    edges.setdefault(need, []).append(name)
        if task in self.started.needs:
            stale = self._dependants.pop(task, []) + self._followers.pop(task, [])
        else:
            # Of the batches that follow an item's, only the same item is redone.
            stale, batches = [], [batch := batch_of(task)]
            for name in batches:
                stale += self._dependants.pop(name, ())
                for follower in self._followers.get(name, ()):
                    self.unbind(follower + task.removeprefix(batch))
                    batches.append(follower)
        while stale:
            name = stale.pop()
            self.unbind(name)
            for index in range(self._opened.pop(name, None) or self.started.batches.get(name) or 0):
                self.unbind(f"{name}[{index}]")
            stale += (*self._dependants.pop(name, ()), *self._followers.pop(name, ()))
