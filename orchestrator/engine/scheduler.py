"""The anyio driver: workers take ready tasks, and take each through the steps that `next_step` decides."""

import os
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from functools import partial
from typing import Any

import anyio
import anyio.lowlevel
from msgspec.structs import replace

from orchestrator.core import events as e
from orchestrator.core.accounts import Accounts
from orchestrator.core.budget import Budget, Denial, Quote
from orchestrator.core.errors import JournalError
from orchestrator.core.graph import Graph
from orchestrator.core.history import History
from orchestrator.core.loop import next_step
from orchestrator.core.replies import checker_finished
from orchestrator.core.steps import Finish, Judge, Merge, Pause, RunCheck, Spawn, Step
from orchestrator.core.tasks import Task
from orchestrator.engine.budget_gate import BudgetGate
from orchestrator.engine.executor import Needs
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.engine.protocols import WithdrawnError
from orchestrator.engine.recorder import Recorder
from orchestrator.engine.worker_pool import Slots
from orchestrator.processes.children import supervised
from orchestrator.results.run_state import gathered, run_status
from orchestrator.results.values import Run

# How often `--wait` asks again about a usage limit that names no reset, or one that has passed.
_BLIND_WAIT = 900.0
# A back end that never awaits would otherwise keep timers, signals and other workers from running.
_STEPS_BETWEEN_YIELDS = 256
# Past this, a batch whose account has closed is left pending instead of being read to its end.
_MOST_PAUSED = 1000
_NO_NEEDS: Needs = {}


Watcher = Callable[["Driver"], Coroutine[Any, Any, None]]


class Driver:
    """Drives one stretch of one run. `on_result` hears of each task as it ends or pauses.

    Without `keep`, a batch's items are forgotten as they end, so that a batch of any length fits in memory.
    Temporal replays a subclass of this, so outside `run` it does no I/O of its own and depends on no set's order.
    """

    def __init__(
        self,
        plan: PreparedRun,
        recorder: Recorder,
        on_result: Callable[[Task, History], None] | None = None,
        keep: bool = True,
    ) -> None:
        self.plan = plan
        self.recorder = recorder
        self.record = recorder.record
        self.ended: Counter[e.Status] = Counter()
        # Why no new call may start, once that is so.
        self.halted: str | None = None
        self._on_result = on_result
        self._keep = keep
        self._performer = plan.performer(recorder.run)
        self._policy = plan.policy.current()
        self._slots = Slots(plan.concurrency, self._work, self._has_ready)
        self._budgeted = plan.budget_usd is not None
        self._purse = BudgetGate(Budget(plan.budget_usd, recorder.spend))
        self._accounts = Accounts()
        self._paused: dict[str, Task] = {}
        self._answered: deque[Task] = deque()
        self._draining = self._gave_up = self._over = False
        self._steps = self._at_work = 0
        self._graph = Graph(plan.tasks, self._items)

    async def run(self, *watchers: Watcher) -> Run:
        """`watchers` run beside the tasks, to steer them, and are cancelled at the end."""
        plan, mark = self.plan, os.urandom(8).hex()
        self.record(plan.started(resumed=self.recorder.past is not None, mark=mark))
        self._warn()
        for name, history in self.recorder.past.histories.items() if self.recorder.past else ():
            self.recorder.write_off(name, history)
        try:
            if self.recorder.writer:
                self.recorder.writer.commit()
            async with supervised(mark, plan.secrets), anyio.create_task_group() as beside:
                for watcher in watchers:
                    beside.start_soon(watcher, self)
                await self._slots.run()
                self._over = True
                beside.cancel_scope.cancel()
        except BaseException:
            self.halted = self.halted or "the run was cancelled"
            raise
        finally:
            self._over = True
            with anyio.CancelScope(shield=True):
                result = await self._wind_up()
        return result

    def stop(self, reason: str, now: bool = False) -> None:
        """Start nothing new. Attempts in flight finish, with their checks, unless `now`."""
        self.halted = self.halted or reason
        self._draining = True
        self._slots.withdraw()
        if now and not self._over:
            self._slots.abort()

    def approve(self, name: str, note: str = "") -> bool:
        """Answer a task's question, and say whether it was waiting for that."""
        history = self.recorder.histories.get(name)
        if self._over or not (history and history.question):
            return False
        self.record(e.Approved(name, self.plan.secrets.redact(note)))
        if name in self._paused:
            self._answered.append(self._paused.pop(name))
            self._slots.nudge()
        return True

    def refresh(self) -> bool:
        """Take up an edited config, and say whether there was one."""
        policy = self.plan.policy.current()
        if policy is self._policy:
            return False
        self._policy = policy
        self.record(e.PolicyChanged(policy.config.data.get("dynamic_routing") or {}))
        self._warn()
        self._slots.withdraw()
        return True

    async def started(self) -> None:
        await self._sync()

    async def wait(self, until: Callable[[], Awaitable[object]]) -> None:
        if self._draining:
            raise WithdrawnError
        await self._slots.wait(until)
        if self.refresh():
            raise WithdrawnError

    def _warn(self) -> None:
        for warning in self.plan.warnings:
            self.record(e.Notice(self.plan.secrets.redact(warning)))

    def _has_ready(self) -> bool:
        return self.halted is None and bool(self._answered or len(self._graph))

    async def _work(self) -> None:
        slots, recorder = self._slots, self.recorder
        while self.halted is None and not slots.wanted:
            if self._answered:
                task = self._answered.popleft()
                history = recorder.histories[task.name]
            elif taken := self._take():
                task, history = taken
            else:
                return
            if slots.free:
                slots.fill()
            if history.status in ("pending", "paused"):
                self._at_work += 1
                try:
                    await self._drive(task, history)
                except JournalError as error:
                    self.stop(str(error))
                self._at_work -= 1
                if task.workspace == "worktree" and self._performer.workspaces:
                    await self._performer.workspaces.close(task)
                if self.plan.options.fail_fast and history.status in ("failed", "exhausted"):
                    self._gave_up = True
                    self.stop(f"{task.name} did not succeed, and the run was told to fail fast", now=True)
            self._settle(task, history)
            self._steps += 1
            if self._steps % _STEPS_BETWEEN_YIELDS == 0:
                await anyio.lowlevel.checkpoint()

    def _items(self, task: Task) -> Iterator[Any]:
        try:
            yield from self.plan.items(task)
        # A file can go in the middle of a run, and a generator is the user's own code.
        except Exception as error:
            self.stop(f"the items of {task.name} could not be read: {self.plan.secrets.redact(str(error))}")
            # One item that never starts keeps the batch from passing for complete.
            yield None

    def _take(self, begin: bool = True) -> tuple[Task, History] | None:
        while task := self._graph.take():
            if history := self.recorder.open(task, begin):
                return task, history
        return None

    async def _drive(self, task: Task, history: History) -> None:
        """Take a task as far as it can go now."""
        needs = self._graph.outputs(task) if task.needs else _NO_NEEDS
        watched, record = self.plan.project is not None, self.record
        while True:
            if watched:
                self.refresh()
            step = next_step(task, history, self._policy)
            for event in step.events:
                record(event)
            if type(step) is Finish:
                return
            try:
                perform = self._spawn if type(step) is Spawn else self._perform
                if not await perform(task, history, needs, step):  # type: ignore[arg-type]
                    return
            except WithdrawnError:
                if self._draining:
                    return

    async def _perform(self, task: Task, history: History, needs: Needs, step: Step) -> bool:
        """Whether the task goes on after this step."""
        if type(step) is RunCheck:
            self.record(await self._performer.check(task, needs, step))
        elif type(step) is Merge:
            self.record(await self._performer.merge(task, needs, step))
        elif type(step) is Judge:
            return self.halted is None and await self._judge(task, history, needs)
        elif type(step) is Pause:
            if not (step.kind == "quota" and self.plan.options.wait and step.resets_at):
                if (
                    task.batch
                    and step.kind != "person"
                    and self._accounts.any_closed
                    and len(self._paused) > _MOST_PAUSED
                ):
                    self._graph.shelve(task.batch)
                return False
            await self.wait(partial(self._sleep_until, step.resets_at))
        return True

    async def _spawn(self, task: Task, history: History, needs: Needs, step: Spawn) -> bool:
        # A checker belongs to an attempt that is in flight, so a stop lets it run.
        if self.halted and (step.index is None or not self._may_write()):
            return False
        if step.escalating:
            self.record(step.escalating)
        if self._accounts.any_closed and (known := self._accounts.refusal(task.name, step, self.plan.now())):
            self.record(known)
            return True
        if not self._budgeted and task.budget_usd is None:
            self._note(step, await self._performer.spawn(task, needs, step, self))
        else:
            step.budgeted = True
            quote = await self._quote(task, needs, step)
            reserved = await self._reserve(task, history, quote)
            if reserved is None:
                return False
            try:
                self._note(step, await self._performer.spawn(task, needs, step, self, reserved))
            finally:
                self._purse.release(quote, reserved)
        if self.recorder.writer:
            await self._sync()
        return True

    async def _quote(self, task: Task, needs: Needs, step: Spawn) -> Quote:
        return self._performer.quote(task, needs, step)

    def _note(self, step: Spawn, fact: e.CallEnded) -> None:
        if type(fact) is e.NoReply:
            if fact.cause == "quota" and self.plan.options.wait and (fact.resets_at or 0) <= self.plan.now():
                fact.resets_at = self.plan.now() + _BLIND_WAIT
            if self._accounts.close(step, fact):
                self._slots.withdraw()
        elif self._accounts.failing:
            self._accounts.answered(step)
        self.record(fact)
        if step.index is not None and type(fact) is e.Replied:
            self.record(checker_finished(step, fact))

    async def _judge(self, task: Task, history: History, needs: Needs) -> bool:
        judge = self.plan.judge
        assert judge is not None
        quote = judge.quote()
        reserved = await self._reserve(task, history, quote)
        if reserved is None:
            return False

        async def ask() -> None:
            # An answer that is being paid for is worth keeping, and the service's own timeout is short.
            with anyio.CancelScope(shield=True):
                judgement = await judge(task, partial(self._performer.prompt, task, needs), self._policy)
                self.record(e.Judged(task.name, judgement))

        try:
            await self.wait(ask)
        finally:
            self._purse.release(quote, reserved)
            await self._sync()
        return True

    async def _reserve(self, task: Task, history: History, quote: Quote) -> float | None:
        """The money set aside for a call, or None once the task has been paused for want of it."""
        left = None if task.budget_usd is None else task.budget_usd - history.charged_usd
        most = self.plan.concurrency
        rivals = min(most, self._at_work + self._graph.ready(most)) if quote.enforced else 1
        answer = await self._purse.reserve(replace(quote, outgrown_usd=history.outgrown_usd), left, rivals, self._slots)
        if not isinstance(answer, Denial):
            return answer
        if answer.scope == "run":
            self.halted = self.halted or answer.reason
        self.record(e.TaskPaused(task.name, "budget", answer.reason))
        return None

    async def _sleep_until(self, moment: float) -> None:
        # In short naps, because the event loop's clock stands still while a laptop sleeps.
        while (left := moment - self.plan.now()) > 0:
            await anyio.sleep(min(left + 0.001, 60))

    async def _sync(self) -> None:
        if self.recorder.writer:
            await self.recorder.writer.sync()

    def _may_write(self) -> bool:
        return not (self.recorder.writer and self.recorder.writer.failure)

    def _settle(self, task: Task, history: History) -> None:
        if history.status == "pending" and history.approved and self.halted is None:
            # It was answered in the moment between its question and now.
            self._answered.append(task)
            return
        if history.status in ("pending", "paused"):
            if history.status == "pending" and history.attempts:
                self.record(e.TaskPaused(task.name, "stopped", self.halted or "stopped"))
            self._paused[task.name] = task
            if self._on_result:
                self._on_result(task, history)
            return
        self._count(task, history)
        for skipped, reason in self._graph.finish(task, history):
            other = self.recorder.open(skipped, skipped=True)
            assert other is not None
            if not other.ended:
                self.record(e.TaskFinished(skipped.name, "skipped", reason))
            self._count(skipped, other)

    def _count(self, task: Task, history: History) -> None:
        self.ended[history.status] += 1
        if self.recorder.digests and (task.batch or task.name) in self._graph.dependants:
            self.recorder.digests.ended(task, history)
        if self._on_result:
            self._on_result(task, history)
        if task.batch and not self._keep:
            del self.recorder.histories[task.name]

    async def _wind_up(self) -> Run:
        recorder, plan = self.recorder, self.plan
        for name, history in recorder.histories.items():
            if history.in_flight:
                recorder.write_off(name, history)
        # What an earlier stretch finished is part of the result, even if this one stopped before reaching it.
        self._graph.unshelve()
        while recorder.past and recorder.past.by_digest and (taken := self._take(begin=False)):
            self._settle(*taken)
        notes: Any = await self._performer.workspaces.finish() if self._performer.workspaces else ()
        await plan.aclose()

        batches = {**plan.sizes, **{n: size for n, size in self._graph.sizes.items() if plan.sizes[n] is None}}
        tasks, counts = gathered(plan.needs, batches, recorder.histories, self.ended, self._keep)
        status = "failed" if self._gave_up else run_status(counts)
        reason = self.halted if status == "paused" or self._gave_up else None
        self.record(e.RunFinished(status, recorder.spend.cost_usd, batches, reason, notes))
        result = Run(recorder.run, plan.workflow.name, status, tasks, recorder.spend, counts, reason, notes)
        if recorder.writer:
            try:
                recorder.writer.finish(result)
            except JournalError as error:
                result = replace(
                    result, status="paused", reason=f"{error} Calls since its last commit will be made again."
                )
        return result
