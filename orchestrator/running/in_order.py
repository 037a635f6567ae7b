"""A batch's results in the order of its items, with the run kept close to whoever reads them."""

import asyncio
from collections.abc import Callable, Iterator

from orchestrator.core.graph import Items
from orchestrator.results.values import TaskResult

# How far a run may get past an item that is slow. The results in between wait in memory.
MOST_AHEAD = 1000


class InOrder:
    """A `Pace`. While results lie unread, only twice `concurrency` items are begun, so a reader that stops pays little.

    `has_item` says whether the batch's source can be asked for its next item.
    """

    def __init__(
        self, concurrency: int, has_item: Callable[[], bool] = lambda: True, most_ahead: int = MOST_AHEAD
    ) -> None:
        self.is_holding = False
        self.on_change: Callable[[], None] = lambda: None
        # What the source raised.
        self.error: Exception | None = None
        self._has_item = has_item
        self._near, self._far = 2 * concurrency, max(most_ahead, 4 * concurrency)
        # The index of the result that is due, those of the items at work, and the results that wait.
        self._due = 0
        self._begun: set[int] = set()
        self._results: dict[int, TaskResult] = {}
        # Results of items that had paused, and went on after their turn.
        self._late: list[TaskResult] = []
        self._arrived = asyncio.Event()
        self._is_over = False

    def paced(self, items: Items) -> Items:
        while True:
            yield from self._hold(self._has_item)
            try:
                entry = next(items)
            except StopIteration:
                return
            except Exception as error:
                # It stops the run, so the items before it are finished first.
                self.error = error
                yield from self._hold(lambda: not self._begun)
                raise
            if entry is not None:
                yield from self._hold(self._may_begin, entry[0])
                self._begun.add(entry[0])
            yield entry

    def add(self, result: TaskResult) -> None:
        index = int(result.name.rpartition("[")[2][:-1])
        self._begun.discard(index)
        if index < self._due:
            self._late.append(result)
        else:
            self._results[index] = result
        self._arrived.set()

    def close(self) -> None:
        """The run has ended."""
        self._is_over = True
        self._arrived.set()

    def wake(self) -> None:
        if self.is_holding:
            self.on_change()

    async def take(self) -> TaskResult | None:
        """The next result, or None after the last. A run that stopped early may have left gaps."""
        while not (self._late or self._due in self._results or self._is_over):
            self.wake()
            self._arrived.clear()
            await self._arrived.wait()
        if self._late:
            return self._late.pop(0)
        if self._due not in self._results:
            self._due = min(self._results, default=self._due)
        result = self._results.pop(self._due, None)
        self._due += 1
        self.wake()
        return result

    def _may_begin(self, index: int) -> bool:
        if self._due in self._results:
            return index < self._due + self._near
        # A sample's items come in any order, so the one that is due may lie behind this.
        return index < self._due + self._far or self._due not in self._begun

    def _hold(self, is_over: Callable[..., bool], *about: int) -> Iterator[None]:
        while not is_over(*about):
            self.is_holding = True
            yield None
        self.is_holding = False
