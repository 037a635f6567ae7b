"""The batches of a run in progress: which item is next, and what has become of those that were given out."""

from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace

from orchestrator.core.history import History
from orchestrator.core.tasks import Task

# A batch's items with their indexes, in any order. None says that the next must wait until an earlier one has ended.
Items = Iterator[tuple[int, Any] | None]

_END = (-1, None)


class Skip(NamedTuple):
    """Why a task does not run. Unless that `is_trouble`, the tasks that need it may run without it."""

    reason: str
    is_trouble: bool


class Handover(NamedTuple):
    """An item that has ended, as its followers get it. `replies` are its own, from each batch that it has passed."""

    task: Task
    stamp: str
    replies: Mapping[str, Any]
    skip: Skip | None


class Batch:
    """`results` has a row for each item that has ended, if another task needs them all."""

    def __init__(self, task: Task) -> None:
        self.task = task
        # The outputs of the tasks that all of its items need.
        self.needs: dict[str, Any] = {}
        self.taken = self.open = self.failures = 0
        self.results: dict[int, dict[str, Any]] | None = None
        self.followers: list[FollowingBatch] = []

    def end(self, task: Task, history: History, is_trouble: bool) -> None:
        self.open -= 1
        self.failures += is_trouble
        if self.results is not None:
            self.results[task.index] = {"item": task.item, "status": history.status, "output": history.output}

    def handover(self, task: Task, history: History, is_trouble: bool, replies: Mapping[str, Any]) -> Handover:
        stamp = f"{history.digest} {history.retries}"
        if history.status == "succeeded":
            return Handover(task, stamp, {**replies, self.task.name: history.output}, None)
        skip = Skip(f"follows {task.name} ({history.status})", is_trouble and not self.task.allow_failures)
        return Handover(task, stamp, {}, skip)


class ReadBatch(Batch):
    """A batch with items of its own. Reading one ahead means that it is known to be complete when its last one ends."""

    def __init__(self, task: Task, items: Items) -> None:
        super().__init__(task)
        self.items = items
        self.ahead: tuple[int, Any] | None = None

    @property
    def size(self) -> int:
        """The number of items seen so far."""
        return self.taken + (self.ahead is not _END)

    @property
    def is_done(self) -> bool:
        return not self.open and self.ahead is _END

    def read_ahead(self) -> bool:
        """Whether an item is ready."""
        self.ahead = next(self.items, _END)
        return self.ahead is not None and self.ahead is not _END

    def take(self) -> Task:
        assert self.ahead is not None
        self.taken += 1
        self.open += 1
        return self.task.for_item(*self.ahead)


class FollowingBatch(Batch):
    """A batch with `follows`. Items wait in it from the start, and it has a `leader` once it may give them out."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.leader: ReadBatch | FollowingBatch | None = None
        self.waiting: deque[Handover] = deque()
        # By index, the items that have been given out and have not ended.
        self.given: dict[int, Handover] = {}
        self.is_skipped = False

    @property
    def size(self) -> int:
        assert self.leader is not None
        return self.leader.size

    @property
    def is_done(self) -> bool:
        return not (self.open or self.waiting) and self.leader is not None and self.leader.is_done

    def take(self) -> Task:
        handover = self.waiting.popleft()
        self.taken += 1
        self.open += 1
        self.given[handover.task.index] = handover
        return replace(self.task.for_item(handover.task.index, handover.task.item), leader=handover.stamp)
