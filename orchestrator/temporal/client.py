"""Starting a run on Temporal, or attaching to one, and staying with it until it ends."""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import timedelta
from functools import partial
from typing import Any

import anyio
from msgspec.structs import replace
from temporalio.service import RPCError

from orchestrator.auto.load_families import check_bindings
from orchestrator.core import events as e
from orchestrator.core.errors import InputError
from orchestrator.core.tasks import Task
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.engine.recorder import Recorder
from orchestrator.engine.session import Session, take_answers
from orchestrator.engine.subscribers import Subscribers
from orchestrator.engine.task_queue import TaskQueue
from orchestrator.journal.store import Journal
from orchestrator.results.earlier_run import EarlierRun
from orchestrator.results.values import Run
from orchestrator.sources.stored import predates_gaps
from orchestrator.temporal import remote
from orchestrator.temporal.aliases import AliasedDigests, with_aliases
from orchestrator.temporal.client_session import ClientHost, ClientSession
from orchestrator.temporal.connection import connect, task_queue
from orchestrator.temporal.journal_sync import JournalSync, mark_of, namespace_of
from orchestrator.temporal.messages import Continuation, Order, Steering, Stop
from orchestrator.temporal.payloads import addressee
from orchestrator.temporal.run_spec import order_of, prepared_from, redacted, routing_of
from orchestrator.temporal.snapshot import past_of
from orchestrator.temporal.workflow import RunWorkflow, first_of
from orchestrator.workflow.links import leaders_of

_LOST_AFTER = "ORCHESTRATOR_LOST_AFTER"
# Long enough to replay a whole execution on a busy machine.
_WORKFLOW_TASK = timedelta(seconds=30)


async def drive(prepared: PreparedRun, session: Session) -> Run:
    """`engine.session.drive`, on Temporal. Results are given out at the end."""
    prepared = replace(prepared, items=_kept(prepared.items))
    assert prepared.options.temporal is not None
    assert session.journal is not None
    run, resume, resources = session.run, prepared.resumes, session.resources
    order = order_of(prepared, run)
    continuation = Continuation(0, routing_of(prepared), _lost_after(), prepared.retry_failed)
    remote.check(prepared)
    subscribers = Subscribers(run, session.subscribers, prepared.secrets, prepared.clock.now)
    with ExitStack() as cleanup:
        store = cleanup.enter_context(Journal(session.journal)) if resume else None
        client = await connect(prepared.options.temporal, namespace_of(store.started(run)) if store else None)
        store = store or cleanup.enter_context(Journal(session.journal, create=True))
        writer = store.begin(run, prepared.workflow.name)
        cleanup.callback(writer.close)
        sync = JournalSync(client, store, writer, run, subscribers.publish, resources.shared_spend)
        if resume and predates_gaps(event for _, event in store.events(run)):
            order = with_aliases(order, prepared)
        if resume:
            resources.resume(run, sync.past.spend)
        cleanup.callback(resources.ended, run, sync.past.spend, sync.past.spend.charged_usd, True)
        attached, ended = ClientSession(prepared, store, sync), anyio.Event()
        if session.on_start:
            session.on_start(attached)

        async def attend() -> None:
            # The run is let go in the same step as its last look for answers, so that none is left unheard.
            with cleanup:
                try:
                    with attached.scope:
                        await _within_share(attached, session, order, continuation)
                finally:
                    attached.over = True
                sync.commit()
            ended.set()

        try:
            # A cancelled caller stops the workflow and waits for it, so the work is in a task that outlasts that.
            async with anyio.create_task_group() as beside:
                beside.start_soon(attend)
                try:
                    await ended.wait()
                except anyio.get_cancelled_exc_class():
                    attached.stop("the run was cancelled", now=True)
                    raise
        except* Exception as errors:
            raise _explained(first_of(errors), run) from None
    return _result(prepared, session, sync.past, order)


async def _within_share(attached: ClientSession, session: Session, order: Order, continuation: Continuation) -> None:
    """Wait for the run's money, and hold it until the run has ended or has paused with no answer waiting."""
    prepared, sync, resources, began = attached.prepared, attached.sync, session.resources, anyio.current_time()
    cap, spend = prepared.budget_usd, sync.past.spend
    with anyio.move_on_after(prepared.deadline) as waiting:
        await attached.wait(partial(resources.wait_for_money, cap, spend))
    if waiting.cancelled_caught:
        attached.stop(f"its deadline of {prepared.deadline:g} s passed")
    with resources.set_aside(sync.run, cap, spend, lambda: attached.reached and sync.is_open) as share:
        order = replace(order, options=replace(order.options, budget_usd=share.cap_usd), shared=share.shared)
        await _see_through(attached, order, replace(continuation, elapsed=anyio.current_time() - began))
        # A workflow does not wait for an answer, so one that comes as it ends needs another.
        while not attached.is_halted:
            if session.flow and any(history.question for history in sync.past.histories.values()):
                await session.flow.offer_question(ClientHost(attached))
            if attached.stopped or not attached.has_answers:
                return
            again = replace(continuation, retry_failed=False, elapsed=anyio.current_time() - began)
            await _start(attached, order, again)


async def _see_through(attached: ClientSession, order: Order, continuation: Continuation) -> None:
    """Attach to an open session, and start a new one where a local resume would have more to do."""
    sync = attached.sync
    if sync.is_open and sync.past.started:
        sync.tell(replace(sync.past.started, resumed=True, time=time.time()))
        await sync.follow(wait=False)
        if sync.cut_short:
            return
        is_gone = sync.has_expired and not sync.is_open
        same = not (is_gone or continuation.retry_failed) and (await sync.latest())[1] == order
        if sync.is_open:
            if not same:
                sync.tell(e.Notice("the run takes up your changes once its attempts in flight have finished"))
                attached.send(Stop("it is being resumed with changes"))
            await attached.stay()
            if same:
                return
        elif same and sync.past.result().status != "paused":
            return
    if (attached.stopped and sync.past.started) or (sync.lacks_events and not continuation.retry_failed):
        return
    await _start(attached, order, continuation)


async def _start(attached: ClientSession, order: Order, continuation: Continuation) -> None:
    """Start a session, and stay until it ends."""
    prepared, sync = attached.prepared, attached.sync
    state = sync.past
    check_bindings(prepared.project, state.histories)
    if prepared.worktrees:
        await anyio.to_thread.run_sync(remote.publish, prepared, sync.run)
    started = prepared.started(resumed=state.started is not None, mark=mark_of(sync.client, sync.run, sync.position))
    before = state.started or started
    sync.record(started)
    for warning in dict.fromkeys([*prepared.warnings, *remote.warnings(prepared)]):
        sync.record(e.Notice(prepared.secrets.redact(warning)))
    take_answers(state, sync.writer, sync.record)
    # The journal comes first, so that no workflow can be at work without a record of where it is.
    sync.commit()
    past = past_of(before, state.spend, state.histories, state.by_digest.values(), prepared.tasks)
    past.samples = state.samples
    # A stop that is sent afterwards would come too late for the first calls.
    unread: list[Steering] = [attached.stopped] if attached.stopped else []
    addressee.set(sync.handle.id)
    await sync.client.start_workflow(
        RunWorkflow.run,
        args=[replace(continuation, position=sync.position, unread=unread), order, redacted(past, prepared.secrets)],
        id=sync.handle.id,
        task_queue=task_queue(),
        task_timeout=_WORKFLOW_TASK,
    )
    await attached.stay(fresh=True)


def _kept(read: Callable[[Task], Iterator[Any]]) -> Callable[[Task], Iterator[Any]]:
    """A generator can be read only once, and its items are wanted again for the results."""
    kept: dict[str, list[Any]] = {}

    def items(task: Task) -> Iterator[Any]:
        if task.name not in kept:
            kept[task.name] = list(read(task))
        return iter(kept[task.name])

    return items


def _result(prepared: PreparedRun, session: Session, past: EarlierRun, order: Order) -> Run:
    """Match each task to its history, in the workflow's order."""
    sent = prepared_from(order, prepared.policy, prepared.clock)
    nobody = Subscribers(past.run, (), sent.secrets, sent.clock.now)
    recorder = Recorder(past.run, sent.clock.now, nobody, None, AliasedDigests(sent.workflow, order.aliases), past)
    queue = TaskQueue(sent, recorder, lambda reason: None, session.on_result, session.keep)
    own = {task.name: task for task in prepared.tasks}
    items = {name: list(prepared.items(own[name])) for name in order.items}
    for task, history in queue.take_earlier():
        # The order has a type's schema and an item's JSON, and the caller gets its own back.
        given = own[task.batch or task.name]
        listed = items.get([given.name, *leaders_of(given, own)][-1]) if task.batch else None
        queue.settle(replace(task, output=given.output, item=listed[task.index] if listed else task.item), history)
    _, tasks, counts = queue.results()
    left = e.RunFinished("interrupted", None, reason="this client has left, and Temporal has not confirmed the stop")
    end = past.finished or left
    ending = (end.reason, end.notes, end.matches, end.batches)
    return Run(past.run, sent.workflow.name, end.status, tasks, past.spend, counts, *ending)


def _lost_after() -> float:
    written = os.environ.get(_LOST_AFTER) or "60"
    try:
        if 5 <= float(written) < math.inf:
            return min(float(written), 86400)
    except ValueError:
        pass
    raise InputError(f"{_LOST_AFTER} must be a number of seconds, 5 or more, not '{written}'.")


def _explained(error: BaseException, run: str) -> BaseException:
    if isinstance(error, RPCError):
        return InputError(f"Temporal refused a request: {error.message}. `orchestrate resume {run}` attaches again.")
    return error
