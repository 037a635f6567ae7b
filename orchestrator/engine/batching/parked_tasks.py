"""The tasks that wait for a provider's batch, or for the money that one holds, and when each is taken up again."""

from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, Protocol

import anyio
import anyio.lowlevel
from msgspec import Struct

from orchestrator.backends.batches.api import NotRunError
from orchestrator.core import events as e
from orchestrator.core.budget import Quote
from orchestrator.core.errors import CallError, JournalError, MachineError
from orchestrator.core.history import History
from orchestrator.core.routes import Route
from orchestrator.core.steps import CHECK_FIRST
from orchestrator.core.tasks import Task
from orchestrator.engine.batching.batch_call import BatchCaller
from orchestrator.engine.batching.collector import Batch, Collector, Run
from orchestrator.engine.budget_gate import BudgetGate
from orchestrator.engine.prepared_run import MOST_PARKED, PreparedRun
from orchestrator.engine.protocols import ParkedError
from orchestrator.engine.recorder import Recorder
from orchestrator.engine.task_queue import TaskQueue
from orchestrator.engine.worker_pool import WorkerPool
from orchestrator.results.words import left_in_batches

# A parked task keeps its item and its prompt in memory, so no new task is begun beyond this or `MOST_PARKED`.
_MOST_BYTES = 10**9
_TICK_SECONDS = 1.0
# How long a batch stays open for the next item of a `map` whose source or reader is slow.
_PACED_SECONDS = 2.0
# How long a run that is stopping waits for each thing: an upload, the end of cancelled batches, deletions.
_STOP_SECONDS = 30.0


class Scheduled(Run, Protocol):
    tasks: TaskQueue
    held_batches: dict[str, str]

    def can_store(self) -> bool: ...


class _Call(Struct, gc=False):
    """`reserved` is None where no budget counts it. One from an earlier session has no `task` until that claims it."""

    model: str
    reserved: float | None
    size: int = 0
    task: Task | None = None


class ParkedTasks:
    """It stands in front of the run's `TaskQueue`: tasks that can go on are given out before new ones."""

    _workers: WorkerPool
    _run: Scheduled

    def __init__(
        self, prepared: PreparedRun, recorder: Recorder, gate: BudgetGate, collector: Collector, caller: BatchCaller
    ) -> None:
        # What the run's summary says of batches that it has left with a provider.
        self.notes: list[str] = []
        self._prepared, self._recorder, self._gate = prepared, recorder, gate
        self._collector, self._caller = collector, caller
        collector.on_end, collector.on_change = self._wake_all, self._nudge
        self._calls: dict[str, _Call] = {}
        self._parked: set[str] = set()
        self._woken: deque[Task] = deque()
        self._short_of_money: deque[Task] = deque()
        # Set once money has been released since a task last found too little.
        self._released: anyio.Event | None = None
        self._bytes = self._unclaimed = 0
        self._is_idle = self._cancels = False
        self._nudged = anyio.Event()

    def is_batched(self, route: Route) -> bool:
        return route.rule != CHECK_FIRST.rule and self._prepared.backends[route.backend].batched

    def holds(self, task: Task) -> bool:
        return task.name in self._parked

    def has_ready(self) -> bool:
        return bool(self._woken) or (not self._is_full and self._run.tasks.has_ready())

    def take(self) -> tuple[Task, History] | None:
        self._is_idle = False
        if self._woken:
            task = self._woken.popleft()
            taken: tuple[Task, History] | None = task, self._recorder.histories[task.name]
        else:
            taken = None if self._is_full else self._run.tasks.take()
        if taken:
            self._caller.climbers.taken(*taken)
        return taken

    def expects_more(self) -> bool:
        """The workers ask this when none of them has anything to do."""
        if not self._is_idle:
            self._is_idle = True
            self._nudge()
        batches = self._collector.batches.values()
        return bool(self._parked) or any(not batch.waiting or self._may_drop_unclaimed for batch in batches)

    def park(self, task: Task, request: str, route: Route, reserved: float | None, size: int) -> None:
        """With no `request`, the task waits for the first items that climb."""
        call = _Call(route.model, reserved, size, task)
        if request:
            self._calls[request] = call
        else:
            self._release(call)
            self._caller.climbers.hold(task)
        self._parked.add(task.name)
        self._bytes += size

    async def park_for_money(self, task: Task, _: object) -> None:
        """Stands in for a worker's wait, of which there can be only a few hundred."""
        if self._released is None or self._released.is_set():
            self._released = anyio.Event()
            self._gate.waiters.append(self._released)
        self._short_of_money.append(task)
        self._parked.add(task.name)
        advice = "The rest follow as those are answered. A lower `max_tokens` lets more go at once."
        self._run.record(e.Notice(f"the budget covers the worst case of only some calls. {advice}"))
        raise ParkedError

    def offer_money(self) -> None:
        """Let one more task try, unless nothing has been released since the last found too little."""
        if self._short_of_money and self._released and self._released.is_set():
            self._wake(self._short_of_money.popleft())

    def claim(self, task: Task, request: str) -> float:
        """The call's reservation, if its result is here. Otherwise this raises `ParkedError`."""
        call = self._calls[request]
        self._unclaimed -= call.task is None
        call.task = task
        if not self._collector.has_ended(request):
            self._parked.add(task.name)
            raise ParkedError
        return call.reserved or 0.0

    def settle(self, request: str) -> None:
        call = self._calls.pop(request)
        self._bytes -= call.size
        self._release(call)
        self._collector.settle(request)

    def cancel_batches(self) -> None:
        self._cancels = True

    async def run_beside(
        self, workers: WorkerPool, run: Scheduled, file: Callable[[Task, bool], Awaitable[None]]
    ) -> None:
        """Run the workers. `file` is then given each task that is still parked, and whether its result is here."""
        self._workers, self._run, collector = workers, run, self._collector
        try:
            async with anyio.create_task_group() as collector.group:
                self._take_on_earlier()
                collector.group.start_soon(self._look_after)
                await workers.run()
                # A batch whose upload is cut short must be searched for.
                with anyio.move_on_after(_STOP_SECONDS):
                    await collector.sending.acquire()
                collector.group.cancel_scope.cancel()
            if run.can_store():
                with suppress(JournalError, MachineError):
                    await self._wind_up(file)
        finally:
            for call in self._calls.values():
                self._release(call)
            for batch in collector.batches.values():
                batch.job.close()
                if batch.requests:
                    batch.requests.close()

    @property
    def _is_full(self) -> bool:
        # Calls from an earlier session hold money, so their tasks must be reached.
        return (len(self._parked) >= MOST_PARKED or self._bytes >= _MOST_BYTES) and not self._unclaimed

    @property
    def _awaits_items(self) -> bool:
        return self._prepared.pace is not None and self._prepared.pace.is_holding

    @property
    def _may_drop_unclaimed(self) -> bool:
        """What a paused task or a limit keeps back may still claim its calls, unless others need their money."""
        is_kept_back = self._run.tasks.paused or self._run.held_batches or self._prepared.options.limit is not None
        return not self._awaits_items and bool(self._short_of_money or not is_kept_back)

    def _take_on_earlier(self) -> None:
        earlier = self._recorder.earlier
        for history in earlier.by_digest.values() if earlier else ():
            if history.request and (call := history.in_flight):
                self._calls[history.request] = _Call(call.model, call.reserved_usd or None, len(call.prompt))
                self._bytes += len(call.prompt)
                if call.reserved_usd:
                    self._gate.budget.reserve(Quote(call.model), call.reserved_usd)
        self._unclaimed = len(self._calls)
        self._collector.begin(self._run, earlier.provider_batches.values() if earlier else (), self._calls)

    async def _look_after(self) -> None:
        collector = self._collector
        while True:
            with anyio.move_on_after(_TICK_SECONDS):
                await self._nudged.wait()
            self._nudged = anyio.Event()
            if self._run.halted:
                continue
            if self._is_idle and self._unclaimed:
                self._deal_with_unclaimed()
            for task in self._caller.climbers.release(self._parked.__contains__, self._is_idle and not self._woken):
                self._wake(task)
            self.offer_money()
            if self._is_idle and not self._woken:
                collector.send_due(_PACED_SECONDS if self._awaits_items else 0.0)
            else:
                collector.send_due()
            collector.remove_finished()
            self._workers.fill()

    def _deal_with_unclaimed(self) -> None:
        """A batch that no task wants is cancelled, and what it had cost by then is charged to the run."""
        is_last = self._unclaimed == len(self._calls) and self._may_drop_unclaimed
        for batch in self._collector.batches.values():
            if not batch.waiting or any(self._calls[request].task for request in batch.waiting):
                continue
            if batch.job.has_ended and is_last:
                self._charge_unclaimed(batch)
            elif batch.is_at_provider and not (batch.is_cancelled or self._awaits_items or self._run.held_batches):
                batch.is_cancelled = True
                self._collector.group.start_soon(self._collector.cancel, batch)

    def _charge_unclaimed(self, batch: Batch) -> None:
        note, cost = batch.job.note, 0.0
        for request in list(batch.waiting):
            known = self._caller.unclaimed_cost(request, note.backend, note.model)
            cost += (self._calls[request].reserved or 0.0) if known is None else known
            self._unclaimed -= 1
            self.settle(request)
        if cost:
            batch.job.record("collected", unclaimed_usd=cost)
            self._run.record(e.Notice(f"${cost:.4g} was paid in batch {note.id} for tasks that have changed since"))

    async def _wind_up(self, file: Callable[[Task, bool], Awaitable[None]]) -> None:
        collector = self._collector
        batches = list(collector.batches.values())
        if self._cancels:
            await _all(self._cancel, [batch for batch in batches if batch.is_at_provider])
        for batch in batches:
            if not (batch.job.note.sent_at or batch.job.has_ended):
                batch.job.end_with(NotRunError("the run stopped before it was sent"))
        with_calls = {call.task.name for call in self._calls.values() if call.task}
        for count, (request, call) in enumerate(list(self._calls.items())):
            if call.task:
                await file(call.task, collector.has_ended(request))
            if count % 256 == 0:
                await anyio.lowlevel.checkpoint()
        for task in (*self._woken, *self._short_of_money, *self._caller.climbers.held()):
            if task.name not in with_calls:
                await file(task, False)
        await _all(collector.remove, [batch for batch in batches if batch.job.has_ended and not batch.waiting])
        if left := [batch for batch in collector.batches.values() if batch.waiting and batch.job.note.sent_at]:
            calls = sum(len(batch.waiting) for batch in left)
            self.notes.append(left_in_batches(calls, all(batch.is_cancelled for batch in left)))

    async def _cancel(self, batch: Batch) -> None:
        await self._collector.cancel(batch)
        with suppress(CallError, OSError):
            batch.job.status = None
            await batch.job.wait()

    def _wake_all(self, batch: Batch) -> None:
        for request in batch.waiting:
            if (task := self._calls[request].task) and task.name in self._parked:
                self._wake(task)
        self._nudge()

    def _wake(self, task: Task) -> None:
        self._parked.discard(task.name)
        self._woken.append(task)
        self._workers.fill()

    def _release(self, call: _Call) -> None:
        if call.reserved is not None:
            self._gate.release(Quote(call.model), call.reserved)

    def _nudge(self) -> None:
        self._nudged.set()


async def _all(work: Callable[[Batch], Coroutine[Any, Any, None]], batches: list[Batch]) -> None:
    """What is not done in time is left to `resume`."""
    with anyio.move_on_after(_STOP_SECONDS):
        async with anyio.create_task_group() as group:
            for batch in batches:
                group.start_soon(work, batch)
