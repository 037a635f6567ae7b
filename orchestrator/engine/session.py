"""One session of a run on this machine, from `run` or `resume` to its end: its journal, its workers, its watchers."""

import os
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio
from msgspec import Struct

from orchestrator.auto.judge import AutoJudge
from orchestrator.auto.load_families import check_bindings
from orchestrator.backends.account_limits import account_of
from orchestrator.core.digests import Digests
from orchestrator.core.errors import InputError, JournalError
from orchestrator.core.events import Approved, Event, Notice
from orchestrator.core.extensions import Extension
from orchestrator.engine.budget_gate import BudgetGate
from orchestrator.engine.call_folders import CallFolders
from orchestrator.engine.call_inputs import CallInputs
from orchestrator.engine.executor import LocalExecutor
from orchestrator.engine.machine_waits import patience_for_room
from orchestrator.engine.model_call import ModelCaller
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.engine.protocols import Controls, FlowControl, Judge, RunStore
from orchestrator.engine.recorder import Recorder
from orchestrator.engine.resources import Resources
from orchestrator.engine.retries import Retries
from orchestrator.engine.scheduler import Scheduler
from orchestrator.engine.shared_starts import SharedStarts
from orchestrator.engine.subscribers import Subscriber, Subscribers
from orchestrator.engine.task_context import TaskContext
from orchestrator.engine.task_queue import OnResult
from orchestrator.engine.work_dirs import WorkDirs
from orchestrator.git.protocol import Workspaces
from orchestrator.journal.records import Approve, Stop
from orchestrator.journal.store import Journal
from orchestrator.journal.writer import RunWriter
from orchestrator.processes.children import supervised
from orchestrator.processes.machine import allow_open_files
from orchestrator.processes.reaper import end_marked
from orchestrator.results.run_state import RunState
from orchestrator.results.values import Run

if TYPE_CHECKING:
    from orchestrator.engine.batching.parked_tasks import ParkedTasks
    from orchestrator.engine.check_runs import KeptRuns

# How often a run hears other processes, and commits the events that no attempt has had to wait for.
POLL_SECONDS = 0.1

# Runs beside the tasks, to steer them, and is cancelled at the end.
Watcher = Callable[[Scheduler], Coroutine[Any, Any, None]]


class Session(Struct):
    """How one session is to be driven. For `on_result` and `keep`, see `TaskQueue`."""

    run: str
    resources: Resources
    extension: Callable[[str], Extension]
    retries: Retries
    journal: str | os.PathLike[str] | None = None
    subscribers: Sequence[Subscriber] = ()
    # Is given the means to steer the run, before its first task starts.
    on_start: Callable[[Controls], None] | None = None
    on_result: OnResult | None = None
    keep: bool = True
    flow: FlowControl | None = None
    # Whether a back end or a check of another of the same `resources`' runs waits for this one.
    nested: bool = False
    watchers: Sequence[Watcher] = ()
    # Stands between the run and its journal. Such a run does not poll for requests, which would move a virtual clock.
    store: Callable[[RunWriter], RunStore] | None = None
    judge: Judge | None = None


# What runs a prepared run: `drive` below, Temporal's client, or the testing kit.
Drive = Callable[[PreparedRun, Session], Awaitable[Run]]


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"


async def drive(prepared: PreparedRun, session: Session) -> Run:
    run, resources, watchers = session.run, session.resources, list(session.watchers)
    if prepared.worktrees and any(task.branch for task in prepared.tasks):
        from orchestrator.engine.branch_names import check_branches

        with prepared.secrets.in_use():
            check_branches(prepared, _context(prepared, session))
    if session.journal is None and prepared.is_batched:
        raise InputError("`batch: true` needs a journal, or a crash would lose what is paid for. Pass `journal`.")
    allow_open_files(prepared.concurrency)
    writer = earlier = None
    with ExitStack() as cleanup:
        if session.journal is not None:
            journal = cleanup.enter_context(Journal(session.journal, create=not prepared.resumes))
            writer = journal.begin(run, prepared.workflow.name)
            cleanup.callback(writer.close)
            earlier = cleanup.enter_context(journal.indexed(run)) if prepared.resumes else None
            watchers += [] if session.store else [partial(_follow_journal, writer, patience_for_room(prepared.outlast))]
        recorder = Recorder(
            run,
            prepared.clock.now,
            Subscribers(run, session.subscribers, prepared.secrets, prepared.clock.now),
            session.store(writer) if writer and session.store else writer,
            Digests(prepared.workflow) if writer else None,
            earlier,
            lambda task: prepared.retry_failed,
            resources.shared_spend,
            prepared.secrets.redact,
        )
        if earlier and earlier.started and writer:
            if not earlier.finished:
                end_marked(earlier.started.mark, earlier.started.time)
            check_bindings(prepared.project, earlier.histories)
            resources.resume(run, earlier.spend)
            take_answers(earlier, writer, recorder.record)
        cleanup.callback(resources.ended, run, recorder.spend, recorder.spend.charged_usd, writer is not None)
        if prepared.deadline:
            watchers.append(partial(keep_deadline, prepared.deadline))
        return await _run(prepared, session, recorder, watchers)


def judge_for(prepared: PreparedRun, resources: Resources) -> AutoJudge:
    return AutoJudge(prepared.policy.current, prepared.prices, prepared.secrets, resources.backends.clients)


def take_answers(earlier: RunState, writer: RunWriter, record: Callable[[Event], None]) -> None:
    """Approvals that were given while no process was driving the run."""
    for key, request in writer.requests():
        if isinstance(request, Approve):
            history = earlier.histories.get(request.task)
            if history and history.question:
                record(Approved(request.task, request.note))
            writer.take(key)


async def keep_deadline(deadline: float, scheduler: Scheduler, elapsed: float = 0.0) -> None:
    """Attempts in flight at the deadline are paid for, so they get a little longer."""
    reason = f"its deadline of {deadline:g} s passed"
    await anyio.sleep(max(deadline - elapsed, 0))
    scheduler.stop(reason)
    await anyio.sleep(max(deadline / 10, 1))
    scheduler.stop(reason, now=True)


async def _run(prepared: PreparedRun, session: Session, recorder: Recorder, watchers: Sequence[Watcher]) -> Run:
    workspaces = None
    kept = None
    if prepared.worktrees:
        from orchestrator.engine.check_runs import KeptRuns
        from orchestrator.git.pool import Worktrees

        histories = recorder.earlier.histories.values() if recorder.earlier else ()
        held = [history.attempts[-1].held for history in histories if history.attempts and history.attempts[-1].held]
        workspaces, kept = Worktrees(prepared.cwd, session.run, held=held), KeptRuns()
    limits = session.resources.limits(prepared, recorder.spend, session.nested)
    executor, parked = _executor(prepared, session, workspaces, kept, recorder, limits.gate)
    scheduler = Scheduler(
        prepared,
        recorder,
        executor,
        limits,
        flow=session.flow,
        on_result=session.on_result,
        keep=session.keep,
        parked=parked,
    )
    if session.on_start:
        session.on_start(scheduler)
    mark = os.urandom(8).hex()
    recorder.record(prepared.started(resumed=recorder.earlier is not None, mark=mark))
    scheduler.give_warnings()
    recorder.write_off(recorder.earlier.histories if recorder.earlier else {})
    try:
        await scheduler.sync()
        async with supervised(mark, prepared.secrets), AsyncExitStack() as stack:
            if watchers:
                beside = await stack.enter_async_context(anyio.create_task_group())
                stack.callback(beside.cancel_scope.cancel)
                for watcher in watchers:
                    beside.start_soon(watcher, scheduler)
            if kept:
                await stack.enter_async_context(kept.running_early())
            await scheduler.run()
    except BaseException:
        scheduler.halt("the run was cancelled")
        raise
    finally:
        with anyio.CancelScope(shield=True):
            if workspaces and recorder.earlier:
                accepted = (h.attempts[-1].work for h in recorder.histories.values() if h.output is not None)
                # Without `keep`, the histories of a batch's finished items are gone.
                known = recorder.histories.keys() if session.keep else recorder.histories.keys() & prepared.needs
                await workspaces.settle({work.commit for work in accepted if work}, known)
            # What is kept for further tries is of use only to a resume.
            resumable = recorder.store is not None and bool(
                scheduler.halted or scheduler.held_batches or scheduler.tasks.paused or recorder.store.failure
            )
            with prepared.secrets.in_use():
                notes = await workspaces.finish(resumable) if workspaces else ()
            run = await scheduler.finish(notes)
            if not resumable and any(backend.edits_files for backend in prepared.backends.values()):
                CallFolders(prepared.cwd, session.run).remove()
    return run


def _executor(
    prepared: PreparedRun,
    session: Session,
    workspaces: Workspaces | None,
    kept: "KeptRuns | None",
    recorder: Recorder,
    gate: BudgetGate,
) -> tuple[LocalExecutor, "ParkedTasks | None"]:
    pool, specs = session.resources.backends, prepared.specs
    accounts = {name: account_of(spec, prepared.project) for name, spec in specs.items()}
    backends = {
        name: pool.entry(backend, specs.get(name), accounts.get(name)) for name, backend in prepared.backends.items()
    }
    prices = {name: prepared.prices.of_backend(specs.get(name)) for name in prepared.backends}
    secrets, retries, clock = prepared.secrets, session.retries, prepared.clock
    caller = ModelCaller(backends, prices, secrets, retries, clock.now)
    batches = parked = None
    if prepared.is_batched or (recorder.earlier and recorder.earlier.has_batched_calls):
        from orchestrator.engine.batching import batch_call, collector, parked_tasks

        sender = collector.Collector(backends, retries, clock, secrets, prepared.retry_failed)
        batches = batch_call.BatchCaller(sender, caller, backends, prices, secrets, retries, clock)
        parked = parked_tasks.ParkedTasks(prepared, recorder, gate, sender, batches)
    context = _context(prepared, session)
    judge = session.judge or judge_for(prepared, session.resources)
    dirs = WorkDirs(context, session.run, workspaces, kept)
    inputs = None
    if prepared.attached or any(backend.sends_files for backend in prepared.backends.values()):
        inputs = CallInputs(context, SharedStarts(prepared.tasks, prepared.sizes), prepared.attached)
    return LocalExecutor(caller, context, judge, dirs, secrets, clock.now, inputs, batches), parked


def _context(prepared: PreparedRun, session: Session) -> TaskContext:
    workflow = prepared.workflow
    return TaskContext(prepared.cwd, workflow.folder or prepared.cwd, workflow.inputs, session.extension)


async def _follow_journal(writer: RunWriter, patience: float, scheduler: Scheduler) -> None:
    """Take requests from other processes, and let them see the events that no attempt has had to wait for."""

    def waits_for_room(seconds: float) -> bool:
        if waits := seconds < patience and not scheduler.draining:
            scheduler.record(Notice("waiting, since the disk that holds the journal is full. Free some space."))
        return waits

    writer.waits_for_room = waits_for_room
    while not writer.failure:
        await anyio.sleep(POLL_SECONDS)
        writer.reserve.hold()
        scheduler.policy()
        try:
            for key, request in writer.requests():
                if isinstance(request, Stop):
                    scheduler.stop("it was told to stop", request.now)
                    writer.take(key)
                elif scheduler.approve(request.task, request.note):
                    writer.take(key)
            if scheduler.draining:
                writer.note_stop()
            writer.summarise("running", scheduler.recorder.spend, scheduler.tasks.counts, scheduler.tasks.waiting)
            await writer.sync()
        except JournalError as error:
            writer.failure = error
    scheduler.stop(str(writer.failure))
