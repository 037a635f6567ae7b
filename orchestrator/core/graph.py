"""The ready set: which task may start now. Batches are read an item at a time, as workers ask."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any

from orchestrator.core.batches import FollowingBatch, ReadBatch, Skip
from orchestrator.core.batches import Items as Items
from orchestrator.core.history import History
from orchestrator.core.tasks import Task

# The tasks that can no longer run, each with why.
Skipped = Sequence[tuple[Task, Skip]]


class Graph:
    """`tasks` have unique names and no cycle. `items` opens the stream of a task with `for_each`.

    A batch that has a condition, follows another or is made from a reply is first given out as itself, once what it
    needs has ended. Whoever takes it must then `open` it, or `finish` it as a whole.
    """

    def __init__(self, tasks: Sequence[Task], items: Callable[[Task], Items]) -> None:
        self._items = items
        self._unmet: dict[str, int] = {}
        self._batches: dict[str, ReadBatch | FollowingBatch] = {}
        self._followers: dict[str, list[FollowingBatch]] = {}
        self._following: dict[str, FollowingBatch] = {}
        self._outputs: dict[str, Any] = {}
        # The tasks that were skipped by a condition, their own or an earlier task's. Items are only counted.
        self.passed_over: set[str] = set()
        self.items_passed_over = 0
        self._ready: deque[Task | ReadBatch] = deque()
        # These go before new items, so that a pipeline holds only the items that are on their way through it.
        self._urgent: deque[Task | FollowingBatch] = deque()
        self._shelved: list[ReadBatch | FollowingBatch] = []
        # The tasks that wait for the whole of each task.
        self.dependants: dict[str, list[Task]] = {}
        for task in tasks:
            if task.needs or task.after:
                self._link(task)
        for task in tasks:
            if not (task.needs or task.after or self._release(task)):
                self._settle(task, None, [])

    def close(self) -> None:
        """No batch is opened after this."""
        del self._items

    def __len__(self) -> int:
        """How many tasks and batches are ready."""
        return len(self._ready) + len(self._urgent)

    @property
    def has_urgent(self) -> bool:
        """Whether a batch waits to be opened, or an item to be followed."""
        return bool(self._urgent)

    def ready(self, most: int) -> int:
        """How many tasks could start now, counted no further than `most`."""
        entries = list(islice(self._ready, most))
        if any(isinstance(entry, ReadBatch) for entry in entries):
            return most
        urgent = (most if isinstance(entry, Task) else len(entry.waiting) for entry in islice(self._urgent, most))
        return min(len(entries) + sum(urgent), most)

    @property
    def sizes(self) -> dict[str, int]:
        """The number of items seen so far in each batch that has started."""
        return {name: batch.size for name, batch in self._batches.items()}

    def onward(self, names: Iterable[str]) -> set[str]:
        """These tasks, and all that come after them."""
        found: set[str] = set()
        waiting = list(names)
        while waiting:
            if (name := waiting.pop()) not in found:
                found.add(name)
                waiting += (task.name for task in self.dependants.get(name, ()))
                waiting += (follower.task.name for follower in self._followers.get(name, ()))
        return found

    def take(self) -> Task | None:
        if self._urgent:
            urgent = self._urgent.popleft()
            if isinstance(urgent, Task):
                return urgent
            if len(urgent.waiting) > 1:
                self._urgent.append(urgent)
            return urgent.take()
        if not self._ready:
            return None
        entry = self._ready.popleft()
        if not isinstance(entry, ReadBatch):
            return entry
        task = entry.take()
        if entry.read_ahead():
            # To the back, so that a long batch does not keep other ready tasks waiting.
            self._ready.append(entry)
        return task

    def open(self, task: Task, items: Items | None = None) -> Skipped:
        """Begin a batch that was given out as itself. One that follows another has no `items`."""
        return () if self._open(task, items) else self._settle(task, None, [])

    def shelve(self, name: str) -> None:
        """Give out no more of a batch's items, until `unshelve`."""
        batch = self._batches[name]
        if isinstance(batch, ReadBatch):
            if batch in self._ready:
                self._ready.remove(batch)
                self._shelved.append(batch)
        elif batch not in self._shelved:
            self._shelved.append(batch)
            if batch.waiting:
                self._urgent.remove(batch)

    def unshelve(self) -> None:
        self._ready += [batch for batch in self._shelved if isinstance(batch, ReadBatch)]
        self._urgent += [batch for batch in self._shelved if isinstance(batch, FollowingBatch) and batch.waiting]
        self._shelved = []
        self.ask_again()

    def ask_again(self) -> None:
        """For the items that had to wait."""
        for batch in self._batches.values():
            if isinstance(batch, ReadBatch) and batch.ahead is None and batch.read_ahead():
                self._ready.append(batch)

    def outputs(self, task: Task) -> dict[str, Any]:
        """What the task knows as `needs`. One that did not run has None."""
        if task.batch is None:
            return {name: self._outputs[name] for name in task.needs if name != task.follows}
        if task.follows is None:
            return self._batches[task.batch].needs
        batch = self._following[task.batch]
        return {**batch.given[task.index].replies, **batch.needs}

    def skip_of(self, task: Task) -> Skip | None:
        """Why an item cannot run, if the one that it follows did not succeed."""
        return self._following[task.batch].given[task.index].skip if task.follows and task.batch else None

    def pass_over(self, task: Task) -> None:
        """Say, before `finish`, that a task's skip is no trouble."""
        self.passed_over.add(task.name)

    def finish(self, task: Task, history: History) -> Skipped:
        """Release what waited for a task that has ended."""
        is_trouble = history.status != "succeeded" and task.name not in self.passed_over
        if task.batch is None:
            if task.name not in self.dependants and not self._following:
                return ()
            return self._settle(task, history.status if is_trouble else None, history.output)
        batch = self._batches[task.batch]
        batch.end(task, history, is_trouble)
        if self.passed_over and task.name in self.passed_over:
            self.passed_over.remove(task.name)
            self.items_passed_over += 1
        replies = None
        if isinstance(batch, FollowingBatch):
            replies = batch.given.pop(task.index).replies
        elif batch.ahead is None and batch.read_ahead():
            self._ready.append(batch)
        if batch.followers:
            handover = batch.handover(task, history, is_trouble, replies or {})
            for follower in batch.followers:
                if not follower.is_skipped:
                    follower.waiting.append(handover)
                    if len(follower.waiting) == 1 and follower.leader and follower not in self._shelved:
                        self._urgent.append(follower)
        if batch.open or not batch.is_done:
            return ()
        trouble = f"{batch.failures} of {batch.taken} items did not succeed" if batch.failures else None
        return self._settle(batch.task, trouble, [row for _, row in sorted((batch.results or {}).items())])

    def _link(self, task: Task) -> None:
        earlier = dict.fromkeys((*task.needs, *task.after))
        if task.follows is not None:
            follower = self._following[task.name] = FollowingBatch(task)
            self._followers.setdefault(task.follows, []).append(follower)
            if task.follows not in task.after:
                del earlier[task.follows]
        # A follower waits for its leader to open, and not to end.
        self._unmet[task.name] = len(earlier) + (task.follows is not None)
        for name in earlier:
            self.dependants.setdefault(name, []).append(task)

    def _release(self, task: Task) -> bool:
        """Make a task ready, unless it is a batch with no items."""
        if task.for_each is None and task.items_from is None and task.follows is None:
            self._ready.append(task)
        elif task.for_each is None or task.when is not None:
            self._urgent.append(task)
        else:
            return self._open(task, self._items(task))
        return True

    def _open(self, task: Task, items: Items | None) -> bool:
        """Whether the batch has anything left to do."""
        batch: ReadBatch | FollowingBatch
        if items is None:
            batch = self._following[task.name]
            batch.leader = self._batches[task.follows or ""]
            if batch.waiting:
                self._urgent.append(batch)
        elif (batch := ReadBatch(task, items)).read_ahead():
            self._ready.append(batch)
        self._batches[task.name], batch.needs = batch, self.outputs(task)
        if any(task.name in dependant.needs for dependant in self.dependants.get(task.name, ())):
            batch.results = {}
        batch.followers = self._followers.get(task.name, [])
        for follower in batch.followers:
            if follower.task.name in self._unmet:
                self._unmet[follower.task.name] -= 1
                if not self._unmet[follower.task.name]:
                    self._release(follower.task)
        return not batch.is_done

    def _settle(self, first: Task, trouble: str | None, output: Any) -> Skipped:
        skipped: list[tuple[Task, Skip]] = []
        ended = [(first, trouble, output)]

        def skip(task: Task, reason: str, is_trouble: bool) -> None:
            del self._unmet[task.name]
            if not is_trouble:
                self.pass_over(task)
            skipped.append((task, Skip(reason, is_trouble)))
            ended.append((task, "skipped" if is_trouble else None, None))

        while ended:
            task, trouble, output = ended.pop()
            self._outputs[task.name] = output
            if self._following and task.name not in self._batches:
                # It has ended as a whole, so it takes no items and hands none on.
                if own := self._following.get(task.name):
                    own.is_skipped = True
                    own.waiting.clear()
                for follower in self._followers.get(task.name, ()):
                    if follower.task.name in self._unmet:
                        skip(follower.task, f"follows {task.name} ({trouble or 'skipped'})", trouble is not None)
            for dependant in self.dependants.get(task.name, ()):
                if dependant.name not in self._unmet:
                    continue
                forgiven = task.name in self._batches and (dependant.allow_failures or task.allow_failures)
                if trouble and task.name in dependant.needs and not forgiven and task.name != dependant.follows:
                    skip(dependant, f"needs {task.name} ({trouble})", True)
                    continue
                self._unmet[dependant.name] -= 1
                if self._unmet[dependant.name]:
                    continue
                if self.passed_over and (unrun := self._unrun(dependant)):
                    skip(dependant, f"needs {', '.join(unrun)} (skipped)", False)
                elif not self._release(dependant):
                    ended.append((dependant, None, []))
        return skipped

    def _unrun(self, task: Task) -> Sequence[str]:
        """The tasks that this one would work from, if conditions have skipped them all."""
        sources = task.listed_by or task.needs
        return sources if self.passed_over.issuperset(sources) else ()
