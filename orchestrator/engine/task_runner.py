"""Running one task: ask `next_step` what to do, have the executor do it, record what happened, and ask again."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Protocol

import anyio
from msgspec.structs import replace

from orchestrator.core import events as e
from orchestrator.core.budget import Denial, Quote
from orchestrator.core.digests import call_key
from orchestrator.core.errors import JournalError, MachineError
from orchestrator.core.history import History
from orchestrator.core.loop import next_step
from orchestrator.core.replies import checker_finished
from orchestrator.core.routes import Policy
from orchestrator.core.steps import Finish, Judge, Merge, Note, Pause, RunCheck, Seal, Spawn, Step
from orchestrator.core.tasks import Task
from orchestrator.core.waits import Waits
from orchestrator.engine.budget_gate import Wait
from orchestrator.engine.machine_waits import MachineWaits
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.engine.protocols import (
    Executor,
    Host,
    Needs,
    ParkedError,
    WithdrawnError,
    WorkerLostError,
    WorkerUnfitError,
)
from orchestrator.engine.recorder import lost_calls
from orchestrator.engine.resources import Limits
from orchestrator.routing.router import Router

if TYPE_CHECKING:
    from orchestrator.engine.batching.parked_tasks import ParkedTasks

# A task that has lost this many workers is probably what kills them.
_MOST_LOSSES = 3


class RunInProgress(Host, Protocol):
    """What a task needs of the run that it is part of."""

    # Why no new call may start, once that is so. A run that is `draining` also waits for nothing more.
    halted: str | None
    draining: bool
    # The batches that start no new call, each with the reason.
    held_batches: dict[str, str]

    def policy(self) -> Router: ...

    def can_store(self) -> bool: ...

    def rivals(self) -> int:
        """How many calls could be in flight at once."""

    def stop(self, reason: str) -> None: ...

    def halt(self, reason: str) -> None: ...

    def withdraw(self) -> None:
        """Have every call that waits its turn decided again."""


class TaskRunner:
    """Each method that performs a step says whether the task goes on after it."""

    def __init__(
        self,
        prepared: PreparedRun,
        run: RunInProgress,
        executor: Executor,
        limits: Limits,
        is_stored: bool,
        parked: "ParkedTasks | None" = None,
    ) -> None:
        self._parked = parked
        self._is_stored = is_stored
        self._run = run
        self._record = run.record
        self._executor = executor
        self._limits = limits
        self._accounts = limits.accounts
        self._clock = prepared.clock
        self._waits = Waits(prepared.outlast, prepared.options.wait)
        self._machine = MachineWaits(prepared.clock, prepared.outlast)
        self._at_work = 0
        # On Temporal, only the workers have the back ends.
        self._edits_files = bool(prepared.options.temporal) or any(b.edits_files for b in prepared.backends.values())
        self._budgeted = limits.gate.budget.cap_usd is not None or prepared.budget_usd is not None

    async def run(self, task: Task, history: History, needs: Needs, policy: Callable[[], Policy]) -> None:
        """Take a task as far as it can go now."""
        record, losses = self._record, 0
        troubled = self._machine.troubled
        self._at_work += 1
        while True:
            step = next_step(task, history, policy())
            for event in step.events:
                record(event)
            if type(step) is Finish:
                break
            try:
                if type(step) is Spawn:
                    goes_on = await self._spawn(task, history, needs, step)
                else:
                    goes_on = await self._perform(task, history, needs, step)
                if troubled:
                    troubled.pop(task.name, None)
            except MachineError as error:
                goes_on = await self._wait_out(task, error)
            except ParkedError:
                break
            except WithdrawnError:
                goes_on = not self._run.draining
            except WorkerLostError as error:
                losses += 1
                goes_on = losses < _MOST_LOSSES
                if not goes_on:
                    record(e.TaskPaused(task.name, "lost", f"{error}, {losses} times over"))
            except (JournalError, WorkerUnfitError) as error:
                self._run.stop(str(error))
                break
            if not goes_on:
                break
        self._at_work -= 1
        if troubled:
            troubled.pop(task.name, None)
        if task.workspace == "worktree":
            await self._executor.release(task)

    async def take_result(self, task: Task, history: History, needs: Needs, policy: Policy) -> None:
        """For a run that has stopped: record the result of a batched call, and what follows from it at once."""
        while True:
            step = next_step(task, history, policy)
            check = task.checks[step.index] if type(step) is RunCheck else None
            is_quick = type(step) in (Note, Finish) or (check and not (check.command or check.function))
            if not (is_quick or history.request):
                return
            for event in step.events:
                self._record(event)
            if type(step) is Finish:
                return
            await (
                self._spawn(task, history, needs, step)
                if type(step) is Spawn
                else self._perform(task, history, needs, step)
            )

    async def _wait_out(self, task: Task, error: MachineError) -> bool:
        moment = self._machine.next_try(task.name, error, self._at_work)
        if moment is None or self._run.draining:
            self._record(e.TaskPaused(task.name, "machine", str(error)))
            self._run.stop(str(error))
            return False
        self._record(e.Notice(f"waiting, since {error}"))
        await self._clock.sleep_until(moment)
        return True

    async def _perform(self, task: Task, history: History, needs: Needs, step: Step) -> bool:
        if type(step) is RunCheck:
            self._record(await self._executor.check(task, needs, step))
        elif type(step) is Merge:
            self._record(await self._executor.merge(task, needs, step))
        elif type(step) is Seal:
            self._record(await self._executor.seal(task, needs, step))
            await self._run.sync()
            await self._executor.answered(task, step.key)
        elif type(step) is Judge:
            return self._run.halted is None and await self._judge(task, history, needs)
        elif type(step) is Pause:
            if step.until is None:
                return False
            await self._run.wait(partial(self._clock.sleep_until, step.until))
        return True

    async def _spawn(self, task: Task, history: History, needs: Needs, step: Spawn) -> bool:
        run, parked = self._run, self._parked
        if parked:
            if step.request:
                await self._collect(task, history, needs, step, parked)
                return True
            step.batched = parked.is_batched(step.route)
        # A checker belongs to an attempt that is in flight, so a stop lets it run.
        if (run.halted or task.batch in run.held_batches) and (
            step.batched or not (step.by_checker and run.can_store())
        ):
            return False
        if step.escalating:
            self._record(step.escalating)
        if self._accounts.closed and (
            known := self._accounts.refusal(self._backend(step), task.name, step, self._clock.now())
        ):
            self._record(self._with_wait(step, known))
            return True
        if parked and step.batched:
            return await self._submit(task, history, needs, step, parked)
        if self._edits_files or task.workspace == "worktree":
            step.key = call_key(task, history)
        if not self._budgeted and task.budget_usd is None:
            self._note(step, ended := await self._executor.spawn(task, needs, step, run))
        else:
            step.budgeted = True
            quote = await self._executor.quote(task, needs, step)
            if run.halted and not step.by_checker:
                return False
            reserved = await self._reserve(task, history, quote)
            if reserved is None:
                return False
            try:
                self._note(step, ended := await self._executor.spawn(task, needs, step, run, reserved))
            except anyio.get_cancelled_exc_class():
                # Charged before the reservation is released, or another run could spend that money too.
                for lost in lost_calls({task.name: history}):
                    self._record(lost)
                raise
            finally:
                self._limits.gate.release(quote, reserved)
        if self._is_stored:
            await run.sync()
        if type(ended) is e.NoReply:
            if ended.cause == "machine":
                if ended.cost_usd != 0:
                    self._machine.count_billed(task.name)
                raise MachineError(ended.reason)
        elif step.key:
            await self._executor.answered(task, step.key)
        return True

    async def _submit(self, task: Task, history: History, needs: Needs, step: Spawn, parked: "ParkedTasks") -> bool:
        """Raises `ParkedError`, unless the call cannot be made."""
        quote, reserved = None, 0.0
        if self._budgeted or task.budget_usd is not None:
            quote = await self._executor.quote(task, needs, step)
            amount = await self._reserve(task, history, quote, partial(parked.park_for_money, task))
            parked.offer_money()
            if amount is None:
                return False
            reserved = amount
        try:
            self._note(step, await self._executor.spawn(task, needs, step, self._run, reserved))
        except ParkedError as error:
            parked.park(task, history.request, step.route, reserved if quote else None, error.request_bytes)
            quote = None
            raise
        finally:
            if quote:
                self._limits.gate.release(quote, reserved)
        return True

    async def _collect(self, task: Task, history: History, needs: Needs, step: Spawn, parked: "ParkedTasks") -> None:
        """It waits for no commit, since the provider keeps the results until they are stored."""
        reserved = parked.claim(task, step.request)
        self._note(step, await self._executor.spawn(task, needs, step, self._run, reserved))
        parked.settle(step.request)

    def _note(self, step: Spawn, ended: e.CallEnded) -> None:
        if type(ended) is e.NoReply:
            if ended.advanced:
                self._accounts.answered(self._backend(step), step)
            if self._accounts.close(self._backend(step), step, self._with_wait(step, ended), self._clock.now()):
                self._run.withdraw()
        elif self._accounts.failing or self._waits.troubled:
            self._accounts.answered(self._backend(step), step)
            self._waits.troubled.pop(ended.task, None)
        self._record(ended)
        if step.checker_index is not None and type(ended) is e.Replied:
            self._record(checker_finished(step, ended))

    def _backend(self, step: Spawn) -> object:
        return self._limits.backends.get(step.route.backend, step.route.backend)

    def _with_wait(self, step: Spawn, refusal: e.NoReply) -> e.NoReply:
        now = self._clock.now()
        since = self._accounts.down_since(self._backend(step), step, now) if refusal.cause == "transient" else now
        return self._waits.decide(refusal, since, now)

    async def _judge(self, task: Task, history: History, needs: Needs) -> bool:
        quote, router = self._executor.quote_judgement(), self._run.policy
        reserved = await self._reserve(task, history, quote)
        if reserved is None:
            return False

        async def ask() -> None:
            # An answer that is being paid for is worth keeping, and the service's own timeout is short.
            with anyio.CancelScope(shield=True):
                self._record(e.Judged(task.name, await self._executor.judge(task, needs, router())))

        try:
            await self._run.wait(ask)
        finally:
            self._limits.gate.release(quote, reserved)
            await self._run.sync()
        return True

    async def _reserve(self, task: Task, history: History, quote: Quote, wait: Wait | None = None) -> float | None:
        """The money set aside for a call, or None once the task has been paused for want of it."""
        left = None if task.budget_usd is None else task.budget_usd - history.charged_usd
        rivals = self._run.rivals() if quote.enforced else 1
        quote = replace(quote, outgrown_usd=history.outgrown_usd)
        answer = await self._limits.gate.reserve(quote, left, rivals, wait or self._run.wait)
        if not isinstance(answer, Denial):
            return answer
        if answer.scope == "run":
            self._run.halt(answer.reason)
        self._record(e.TaskPaused(task.name, "budget", answer.reason))
        return None
