"""Starting a run on Temporal, or attaching to one, and staying with it until it ends."""

import math
import os
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import ExitStack
from datetime import timedelta
from typing import Any

import anyio
from msgspec.structs import replace
from temporalio.service import RPCError

from orchestrator.auto.load_families import check_bindings
from orchestrator.core import events as e
from orchestrator.core.errors import InputError
from orchestrator.core.history import History
from orchestrator.core.tasks import Task
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.engine.scheduler import Driver
from orchestrator.engine.session import new_run_id, take_answers
from orchestrator.engine.subscribers import Subscriber
from orchestrator.journal.store import Journal
from orchestrator.results.values import Run
from orchestrator.sources.stored import predates_gaps
from orchestrator.temporal import remote
from orchestrator.temporal.aliases import with_aliases
from orchestrator.temporal.client_session import ClientSession
from orchestrator.temporal.connection import connect, task_queue
from orchestrator.temporal.journal_sync import JournalSync, mark_of, namespace_of
from orchestrator.temporal.messages import Leg, Order, Stop
from orchestrator.temporal.payloads import addressee
from orchestrator.temporal.run_spec import order_of, plan_of, redacted, routing_of
from orchestrator.temporal.snapshot import LegRecorder, past_of
from orchestrator.temporal.workflow import RunWorkflow, first_of

_LOST_AFTER = "ORCHESTRATOR_LOST_AFTER"
# Long enough to replay a whole leg on a busy machine.
_WORKFLOW_TASK = timedelta(seconds=30)


async def drive(
    plan: PreparedRun,
    *,
    journal: str | os.PathLike[str],
    resume: str | None = None,
    retry_failed: bool = False,
    subscribers: Sequence[Subscriber] = (),
    watchers: Sequence[Callable[[Any], Coroutine[Any, Any, None]]] = (),
    on_result: Callable[[Task, History], None] | None = None,
    keep: bool = True,
) -> Run:
    """`runtime.runner.drive`, on Temporal. `on_result` hears of every task at the end, and watchers can only `stop`."""
    assert plan.options.temporal is not None
    run = resume or new_run_id()
    order = order_of(plan, run)
    leg = Leg(0, routing_of(plan), _lost_after(), retry_failed)
    remote.check(plan)
    with ExitStack() as cleanup:
        store = cleanup.enter_context(Journal(journal)) if resume else None
        client = await connect(plan.options.temporal, namespace_of(store.started(run)) if store else None)
        store = store or cleanup.enter_context(Journal(journal, create=True))
        writer = store.begin(run, plan.workflow.name)
        cleanup.callback(writer.close)
        mirror = JournalSync(client, store, writer, run, subscribers)
        attachment = ClientSession(plan, mirror)
        if resume and predates_gaps(event for _, event in store.events(run)):
            order = with_aliases(order, plan)
        try:
            async with anyio.create_task_group() as beside:
                for watcher in watchers:
                    beside.start_soon(watcher, attachment)
                with attachment.scope:
                    await _see_through(attachment, order, leg)
                beside.cancel_scope.cancel()
        except* Exception as errors:
            raise _explained(first_of(errors), run) from None
        mirror.commit()
    return await _result(plan, mirror, order, leg, on_result, keep)


async def _see_through(attachment: ClientSession, order: Order, leg: Leg) -> None:
    """Attach to an open stretch, and start a new one where a local resume would have more to do."""
    mirror = attachment.mirror
    if mirror.is_open and mirror.past.started:
        mirror.tell(replace(mirror.past.started, resumed=True, time=time.time()))
        await mirror.follow(wait=False)
        if mirror.cut_short:
            return
        same = (await mirror.latest())[1] == order and not leg.retry_failed
        if mirror.is_open:
            if not same:
                mirror.tell(e.Notice("the run takes up your changes once its attempts in flight have finished"))
                attachment.send(Stop("it is being resumed with changes"))
            await attachment.stay()
            if same:
                return
        elif same and mirror.past.result().status != "paused":
            return
    if attachment.stopped and mirror.past.started:
        return
    await _start(attachment.plan, mirror, order, leg)
    await attachment.stay(fresh=True)


async def _start(plan: PreparedRun, mirror: JournalSync, order: Order, leg: Leg) -> None:
    state = mirror.past
    check_bindings(plan.project, state.histories)
    if plan.worktrees:
        await anyio.to_thread.run_sync(remote.publish, plan, mirror.run)
    started = plan.started(resumed=state.started is not None, mark=mark_of(mirror.client, mirror.run, mirror.position))
    before = state.started or started
    mirror.record(started)
    for warning in dict.fromkeys([*plan.warnings, *remote.warnings(plan)]):
        mirror.record(e.Notice(plan.secrets.redact(warning)))
    take_answers(mirror, mirror.writer)
    # The journal comes first, so that no workflow can be at work without a record of where it is.
    mirror.commit()
    past = past_of(before, state.spend, state.histories, state.by_digest.values(), plan.tasks)
    addressee.set(mirror.handle.id)
    await mirror.client.start_workflow(
        RunWorkflow.run,
        args=[replace(leg, position=mirror.position), order, redacted(past, plan.secrets)],
        id=mirror.handle.id,
        task_queue=task_queue(),
        task_timeout=_WORKFLOW_TASK,
    )


async def _result(
    plan: PreparedRun,
    mirror: JournalSync,
    order: Order,
    leg: Leg,
    on_result: Callable[[Task, History], None] | None,
    keep: bool,
) -> Run:
    """A driver that is stopped from the start only matches each task to its history, which is all that is wanted."""
    finished = mirror.past.finished
    sent = plan_of(order, plan.policy, time.time)
    reader = Driver(
        sent, LegRecorder(sent, mirror.past, time.time, (), replace(leg, retry_failed=False)), on_result, keep
    )
    reader.stop("it was told to stop")
    run = await reader.run()
    if finished:
        return replace(run, status=finished.status, reason=finished.reason, notes=finished.notes)
    return replace(run, status="interrupted", reason="this client has left, and Temporal has not confirmed the stop")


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
