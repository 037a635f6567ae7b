"""Scheduling one session of a run: workers take ready tasks and run them, until none is left or the run is stopped.

Temporal replays this, so it does no I/O of its own and depends on no set's order.
"""

from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import anyio.lowlevel
from msgspec.structs import replace

from orchestrator.core import events as e
from orchestrator.core.errors import JournalError
from orchestrator.core.history import History
from orchestrator.core.hopeless import HopelessBatches, hopeless_text
from orchestrator.core.tasks import Task
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.engine.protocols import Executor, FlowControl, Needs, WithdrawnError
from orchestrator.engine.recorder import Recorder
from orchestrator.engine.resources import Limits
from orchestrator.engine.task_queue import OnResult, TaskQueue
from orchestrator.engine.task_runner import TaskRunner
from orchestrator.engine.worker_pool import WorkerPool
from orchestrator.results.run_state import run_status
from orchestrator.results.values import Run
from orchestrator.routing.router import Router
from orchestrator.sampling.tally import summary_lines, summary_of

if TYPE_CHECKING:
    from orchestrator.engine.batching.parked_tasks import ParkedTasks

# A back end that never awaits would otherwise keep timers, signals and other workers from running.
_TASKS_BETWEEN_YIELDS = 256
# Past this, a batch whose account has closed is left pending instead of being read to its end.
_MOST_PAUSED = 1000
_NO_NEEDS: Needs = {}


class Scheduler:
    """`held` names paused tasks and batches that stay paused. For the other keywords, see `TaskQueue`."""

    def __init__(
        self,
        prepared: PreparedRun,
        recorder: Recorder,
        executor: Executor,
        limits: Limits,
        *,
        flow: FlowControl | None = None,
        on_result: OnResult | None = None,
        keep: bool = True,
        held: Collection[str] = (),
        reached: Collection[str] = (),
        parked: "ParkedTasks | None" = None,
    ) -> None:
        self.recorder = recorder
        self.record = recorder.record
        # Why no new call may start, once that is so. A run that is `draining` also waits for nothing more.
        self.halted: str | None = None
        self.draining = self.suspended = self.over = False
        # The batches that start no new call, each with the reason.
        self.held_batches = {name: hopeless_text(name) for name in prepared.sizes if name in held}
        self._hopeless = HopelessBatches()
        self._prepared = prepared
        self._executor = executor
        self._limits = limits
        self._flow = flow
        self._parked = parked
        self._held = held
        self._policy = prepared.policy.current()
        self._failed_fast = self._has_shelved = False
        self._settled = self._at_work = 0
        self._workers = WorkerPool(limits.slots, self._work, self._has_ready, self._expects_more)
        self.tasks = TaskQueue(prepared, recorder, self.stop, on_result, keep, reached)
        if self.tasks.growth:
            from orchestrator.engine.growth import UsableReplies

            executor = UsableReplies(executor, self.tasks.growth)
        self._runner = TaskRunner(prepared, self, executor, limits, recorder.store is not None, parked)
        if prepared.pace:
            prepared.pace.on_change = self._read_again

    async def run(self) -> None:
        """Return when no task can go further. `finish` follows, unless the run was suspended."""
        try:
            if self._parked:
                await self._parked.run_beside(self._workers, self, self._take_result)
            else:
                await self._workers.run()
        except BaseException:
            self.halt("the run was cancelled")
            raise
        finally:
            self.over = True

    async def finish(self, notes: Sequence[str] = ()) -> Run:
        """Record the end of the session, and return the run as it stands."""
        recorder, flow = self.recorder, self._flow
        recorder.write_off(recorder.histories)
        for task, history in self.tasks.take_earlier():
            self.tasks.settle(task, history, self._why_stopped(task))
            if flow:
                flow.taken(history)
                if flow.is_behind:
                    await flow.catch_up(self)
        batches, tasks, counts = self.tasks.results()
        # With no cycle left, a run is freed as it ends. The collector would otherwise take a third of a short one.
        del self._runner
        self._workers.close()
        self.tasks.close()
        status = "failed" if self._failed_fast else run_status(counts)
        why = self.halted or next(iter(self.held_batches.values()), None)
        reason = why if status == "paused" or self._failed_fast else None
        matches = {name: summary_of(recorder.samples[name]) for name in self.tasks.sampled if name in recorder.samples}
        notes = (*(line for entry in matches.items() for line in summary_lines(*entry)), *notes) if matches else notes
        notes = (*notes, *self._parked.notes) if self._parked else notes
        self.record(e.RunFinished(status, recorder.spend.cost_usd, batches, reason, notes, matches))
        name = self._prepared.workflow.name
        run = Run(recorder.run, name, status, tasks, recorder.spend, counts, reason, notes, matches, batches)
        try:
            if recorder.store:
                recorder.store.finish(status, run.spend, counts, self.tasks.waiting)
        except JournalError as error:
            return replace(run, status="paused", reason=f"{error} Calls since its last commit will be made again.")
        return run

    @property
    def is_halted(self) -> bool:
        return self.halted is not None

    def stop(self, reason: str, now: bool = False) -> None:
        """Start nothing new. Attempts in flight finish, with their checks, unless `now`."""
        if self.suspended:
            self.suspended, self.halted = False, reason
            for task in list(self.tasks.paused.values()):
                self.tasks.settle(task, self.recorder.histories[task.name], reason)
        self.halt(reason)
        self.draining = True
        self.withdraw()
        if now and self._parked:
            self._parked.cancel_batches()
        if now and not self.over and not self._executor.abandon():
            self._workers.abort()

    def suspend(self) -> None:
        """Let the attempts in flight finish, and record no stop, so that another scheduler can take over unnoticed."""
        self.halted, self.suspended, self.draining = "it is being handed over", True, True
        self._workers.withdraw()

    def halt(self, reason: str) -> None:
        self.halted = self.halted or reason
        # A run that is queued for a slot has no worker that would notice.
        self._workers.fill()

    def hold_batch(self, batch: str, reason: str | None) -> None:
        """Given a reason, start no new call for a batch. The run's other tasks go on."""
        if reason:
            self.held_batches.setdefault(batch, reason)

    def approve(self, name: str, note: str = "") -> bool:
        history = self.recorder.histories.get(name)
        if self.over or not (history and history.question):
            return False
        self.record(e.Approved(name, self._prepared.secrets.redact(note)))
        if name in self.tasks.paused:
            self.tasks.put_back(self.tasks.paused[name])
            self._workers.fill()
        return True

    def policy(self) -> Router:
        """The routing as it is now. An edit is recorded, and the calls that wait their turn are decided again."""
        policy = self._prepared.policy.current()
        if policy is not self._policy:
            self._policy = policy
            self.record(e.PolicyChanged(policy.config.data.get("dynamic_routing") or {}))
            self.give_warnings()
            self.withdraw()
        return policy

    def give_warnings(self) -> None:
        for warning in self._prepared.warnings:
            self.record(e.Notice(self._prepared.secrets.redact(warning)))

    def withdraw(self) -> None:
        self._workers.withdraw()
        self._executor.withdraw()

    async def wait(self, until: Callable[[], Awaitable[object]]) -> None:
        if self.draining:
            raise WithdrawnError
        policy = self._policy
        await self._workers.wait(until)
        if self.policy() is not policy:
            raise WithdrawnError

    async def sync(self) -> None:
        if self.recorder.store:
            await self.recorder.store.sync()

    def can_store(self) -> bool:
        return not (self.recorder.store and self.recorder.store.failure)

    def rivals(self) -> int:
        slots = self._limits.slots
        others = max(slots.count - slots.free - self._at_work, 0) + len(slots.queued) - (self._workers in slots.queued)
        return min(slots.count, self._at_work + self.tasks.graph.ready(slots.count) + others)

    def _why_stopped(self, task: Task) -> str | None:
        return self.halted or self.held_batches.get(task.batch or "")

    def _has_ready(self) -> bool:
        return self.halted is None and (self._parked or self.tasks).has_ready()

    def _expects_more(self) -> bool:
        if self._parked and self._parked.expects_more() and self.halted is None:
            return True
        pace = self._prepared.pace
        return pace is not None and pace.is_holding and self.halted is None and not self._has_shelved

    def _read_again(self) -> None:
        if not (self.over or self._has_shelved):
            self.tasks.graph.unshelve()
            self._workers.fill()

    async def _work(self) -> None:
        """One worker. It leaves its slot to a worker that is back from a wait, or to another run."""
        workers, slots, flow = self._workers, self._workers.slots, self._flow
        parked = self._parked
        take = (parked or self.tasks).take
        while self.halted is None and not slots.returning:
            if flow and flow.is_behind:
                with suppress(WithdrawnError):
                    await flow.catch_up(self)
                continue
            if not (taken := take()):
                return
            task, history = taken
            if flow:
                flow.taken(history)
            if workers not in slots.queued:
                workers.fill()
            if is_new := history.status == "pending" or (history.status == "paused" and task.name not in self._held):
                self._at_work += 1
                needs = self.tasks.graph.outputs(task) if task.needs else _NO_NEEDS
                if task.match_top is None:
                    await self._runner.run(task, history, needs, self.policy)
                else:
                    await self._run_sampled(task, history, needs)
                self._at_work -= 1
                if self._prepared.options.fail_fast and history.status in ("failed", "exhausted"):
                    self._fail_fast(task)
            # Its condition or its list was of no use.
            elif history.status == "failed" and not history.attempts and self._prepared.options.fail_fast:
                self._fail_fast(task)
            if history.status not in ("pending", "paused"):
                self._file_ended(task, history, is_new)
            elif not (parked and parked.holds(task)):
                await self._set_aside(task, history)
            self._settled += 1
            if self._settled % _TASKS_BETWEEN_YIELDS == 0:
                await anyio.lowlevel.checkpoint()
            if len(slots.queued) > (workers in slots.queued):
                return

    def _file_ended(self, task: Task, history: History, is_new: bool) -> None:
        if task.batch and task.batch not in self._hopeless.cleared and not task.trial:
            self.hold_batch(task.batch, self._hopeless.note(task.batch, history, is_new))
        if task.match_top and task.batch:
            self.tasks.sampled[task.batch].ended(task, history, is_new)
        self.tasks.settle(task, history)

    async def _take_result(self, task: Task, is_here: bool) -> None:
        """File a task that was parked as the run stopped, with the result of its call if that is here."""
        history, policy = self.recorder.histories[task.name], self.policy()
        if is_here:
            sampled = self.tasks.sampled[task.batch] if task.match_top and task.batch else None
            own = sampled.policy_for(task, history, policy) if sampled else policy
            await self._runner.take_result(task, history, self.tasks.graph.outputs(task), own)
        if history.ended:
            self._file_ended(task, history, True)
        else:
            self.tasks.leave(task, history)

    def _fail_fast(self, task: Task) -> None:
        self._failed_fast = True
        self.stop(f"{task.name} did not succeed, and the run was told to fail fast", now=True)

    async def _run_sampled(self, task: Task, history: History, needs: Needs) -> None:
        name = task.batch or ""
        batch = self.tasks.sampled[name]
        self.hold_batch(name, batch.obstacle(self.policy()))
        if name not in self.held_batches or history.request:
            await self._runner.run(task, history, needs, lambda: batch.policy_for(task, history, self.policy()))

    async def _set_aside(self, task: Task, history: History) -> None:
        """File a task that has not ended."""
        tasks = self.tasks
        if self.suspended:
            tasks.paused[task.name] = task
        elif history.status == "pending" and history.approved and self._why_stopped(task) is None:
            # It was answered in the moment between its question and now.
            tasks.put_back(task)
        else:
            for_its_account = self._limits.accounts.closed and not history.question
            too_many = for_its_account and len(tasks.paused) > _MOST_PAUSED
            if task.batch and (too_many or task.batch in self.held_batches):
                tasks.graph.shelve(task.batch)
                self._has_shelved = True
            tasks.settle(task, history, self._why_stopped(task))
            if task.match_top and task.batch and history.question and tasks.sampled[task.batch].asked(task, history):
                tasks.graph.ask_again()
                self._workers.fill()
        if self._flow and history.question:
            with suppress(WithdrawnError):
                await self._flow.offer_question(self)
