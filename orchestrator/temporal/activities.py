"""The activities: a worker performing steps with the ordinary executor."""

import asyncio
import contextvars
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import anyio
import msgspec
from anyio.abc import TaskGroup
from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from orchestrator.core import events as e
from orchestrator.core.budget import Quote
from orchestrator.core.errors import InputError, MachineError
from orchestrator.core.findings import clip
from orchestrator.core.steps import Judge, Merge, RunCheck, Seal, Spawn
from orchestrator.core.tasks import Task
from orchestrator.engine.executor import LocalExecutor
from orchestrator.engine.protocols import WithdrawnError
from orchestrator.processes.children import supervised
from orchestrator.temporal.activity_context import ActivityContext
from orchestrator.temporal.messages import Job, Report, Setup
from orchestrator.temporal.remote_worktrees import RemoteWorktrees
from orchestrator.temporal.worker_context import WorkerContext, unfit

MOST_REPLY = 2 * 2**20
# A check's log travels in the workflow's history.
_MOST_LOG = 100_000
# A worker is not told when a run ends, so it lets go of one that has sent it nothing for this long.
_IDLE_SECONDS = 30
_RESTS = (1, 4, 15)


class _OpenContext:
    """A worker in use. Its processes are supervised in `context`."""

    def __init__(self, worker: WorkerContext) -> None:
        self.worker = worker
        self.context: asyncio.Future[contextvars.Context] = asyncio.get_running_loop().create_future()
        self.busy = 0
        self.used = False


class Activities:
    """`root` is this machine's copy of the project. Sites live in `group`, and close when it is cancelled."""

    def __init__(self, root: Path, group: TaskGroup) -> None:
        self._root = root
        self._group = group
        self._contexts: dict[bytes, _OpenContext] = {}
        self._hosts: set[ActivityContext] = set()

    def abort(self) -> None:
        for host in self._hosts:
            host.scope.cancel()

    @activity.defn(name="quote")
    async def quote(self, job: Job) -> Quote:
        assert isinstance(job.step, Spawn)
        try:
            with self._open(job.setup) as opened:
                return await opened.worker.executor().quote(opened.worker.admit(job), job.needs, job.step)
        except InputError:
            # What the call may cost is then learnt from its first reply.
            return Quote(job.step.route.model)

    @activity.defn(name="perform")
    async def perform(self, job: Job) -> Report:
        host = ActivityContext()
        self._hosts.add(host)
        try:
            with self._open(job.setup) as opened:
                context = (await asyncio.shield(opened.context)).copy()
                work = _perform(opened.worker, opened.worker.admit(job), job, host)
                await host.attend(asyncio.create_task(work, context=context))
                activity.raise_complete_async()
        except (InputError, MachineError) as error:
            return Report(host.report().job, unfit=unfit(error, job.setup))
        finally:
            self._hosts.remove(host)

    @contextmanager
    def _open(self, setup: Setup) -> Iterator[_OpenContext]:
        key = msgspec.json.encode(setup)
        if key not in self._contexts:
            self._contexts[key] = _OpenContext(WorkerContext(setup, self._root))
            self._group.start_soon(self._keep, key)
        opened = self._contexts[key]
        opened.busy += 1
        try:
            yield opened
        finally:
            opened.busy -= 1
            opened.used = True

    async def _keep(self, key: bytes) -> None:
        opened = self._contexts[key]
        try:
            async with supervised(secrets=opened.worker.secrets):
                opened.context.set_result(contextvars.copy_context())
                while opened.busy or opened.used:
                    opened.used = False
                    await anyio.sleep(_IDLE_SECONDS)
                del self._contexts[key]
        finally:
            with anyio.CancelScope(shield=True):
                await opened.worker.aclose()


async def _perform(worker: WorkerContext, task: Task, job: Job, host: ActivityContext) -> None:
    fact: e.AnyEvent | None = None
    call = job.step.key if isinstance(job.step, Spawn | Seal) else ""
    with host.scope, suppress(WithdrawnError):
        if isinstance(job.step, Judge):
            fact = await worker.judge(task, job)
        elif task.workspace != "worktree":
            fact = await _patiently(worker.executor(), task, job, host)
        else:
            trees = RemoteWorktrees(worker.cwd, worker.setup.run, worker.setup.remote, call, isinstance(job.step, Seal))
            try:
                await trees.fetch(task, None if isinstance(job.step, Seal) else job.step.work)
                fact = await _patiently(worker.executor(trees), task, job, host)
                if isinstance(fact, e.Replied | e.Committed):
                    with anyio.CancelScope(shield=True):
                        await trees.answered(task, call)
            finally:
                await trees.finish()
    if fact is None and host.scope.cancel_called:
        raise ApplicationError("it was told to end at once", category=ApplicationErrorCategory.BENIGN)
    await host.deliver(fact)
    if call and isinstance(fact, e.Replied):
        await worker.executor().answered(task, call)


async def _patiently(executor: LocalExecutor, task: Task, job: Job, host: ActivityContext) -> e.AnyEvent:
    """Trouble on this machine that does not pass soon pauses the run."""
    for rest in _RESTS:
        with suppress(MachineError):
            return await _step(executor, task, job, host)
        await host.wait(partial(anyio.sleep, rest))
    return await _step(executor, task, job, host)


async def _step(executor: LocalExecutor, task: Task, job: Job, host: ActivityContext) -> e.AnyEvent:
    step = job.step
    if isinstance(step, Seal):
        return await executor.seal(task, job.needs, step)
    if isinstance(step, RunCheck):
        return _with_short_log(await executor.check(task, job.needs, step))
    if isinstance(step, Merge):
        return _with_short_log(await executor.merge(task, job.needs, step))
    assert isinstance(step, Spawn)
    if (early := job.not_before - time.time()) > 0:
        await host.wait(partial(anyio.sleep, early))
    fact = await executor.spawn(task, job.needs, step, host, job.reserved)
    assert isinstance(fact, e.Replied | e.NoReply)
    if isinstance(fact, e.Replied) and (size := len(fact.output.encode())) > MOST_REPLY:
        fact.verdict, fact.output, fact.findings = "FAILED", fact.output[:2000], ""
        fact.reason = (
            f"the reply is too large for Temporal: {size / 2**20:.1f} MiB, and the limit is {MOST_REPLY >> 20} MiB. "
            "Have the agent write it to a file, in a worktree or a shared folder"
        )
    return fact


def _with_short_log(checked: e.Checked) -> e.Checked:
    checked.log = clip(checked.log, _MOST_LOG)
    return checked
