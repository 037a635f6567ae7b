"""Until one of a task's items has succeeded, only a few of them climb its ladder.

In batches every item ends in the same round, so `HopelessBatches` alone would speak only once all were paid for.
"""

from collections import Counter, defaultdict
from collections.abc import Callable

from orchestrator.core.history import History
from orchestrator.core.hopeless import FIRST_ITEMS
from orchestrator.core.steps import Spawn
from orchestrator.core.tasks import Task

# With some to spare for those that fail in another way, and so do not count as exhausted.
_MOST_CLIMBING = FIRST_ITEMS + 5


class FirstClimbers:
    """A `batch` here is a task with `for_each`, and not a provider's."""

    def __init__(self) -> None:
        # The items that were given to a worker, until what came of that is known.
        self._taken: dict[str, tuple[str, History]] = {}
        self._climbing: defaultdict[str, set[str]] = defaultdict(set)
        self._held: defaultdict[str, dict[str, Task]] = defaultdict(dict)
        self._exhausted: Counter[str] = Counter()
        # The batches whose items all climb.
        self._free: set[str] = set()

    def taken(self, task: Task, history: History) -> None:
        if task.batch and task.batch not in self._free and not (task.trial or task.match_top):
            self._taken[task.name] = task.batch, history
            if history.request and history.in_flight and history.in_flight.attempt:
                # An earlier session may have sent it.
                self._climbing[task.batch].add(task.name)

    def admits(self, name: str, step: Spawn) -> bool:
        if not step.attempt or step.by_checker or name not in self._taken:
            return True
        batch = self._taken[name][0]
        if batch in self._free or len(self._climbing[batch]) < _MOST_CLIMBING:
            self._climbing[batch].add(name)
        return name in self._climbing[batch]

    def hold(self, task: Task) -> None:
        self._held[task.batch or ""][task.name] = task

    def held(self) -> list[Task]:
        return [task for tasks in self._held.values() for task in tasks.values()]

    def release(self, is_parked: Callable[[str], bool], is_idle: bool) -> list[Task]:
        """The held items that may go on. If the first were all exhausted, the scheduler then pauses them."""
        for name, (batch, history) in list(self._taken.items()):
            if history.status == "succeeded" and not history.attempts[-1].checks_only:
                self._free.add(batch)
            elif history.status == "exhausted":
                self._exhausted[batch] += 1
                if self._exhausted[batch] >= FIRST_ITEMS:
                    self._free.add(batch)
            if history.ended or is_parked(name):
                del self._taken[name]
        if is_idle:
            self._free.update(batch for batch in self._held if not any(map(is_parked, self._climbing[batch])))
        return [task for batch in list(self._held) if batch in self._free for task in self._held.pop(batch).values()]
