"""Starting or resuming a run: its journal, what an earlier process left behind, and what steers it from outside."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack

import anyio

from orchestrator.auto.load_families import check_bindings
from orchestrator.core.errors import JournalError
from orchestrator.core.events import Approved
from orchestrator.core.history import History
from orchestrator.core.tasks import Task
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.engine.recorder import Recorder
from orchestrator.engine.scheduler import Driver, Watcher
from orchestrator.engine.subscribers import Subscriber
from orchestrator.journal.records import Approve, Stop
from orchestrator.journal.store import Journal
from orchestrator.journal.writer import RunWriter
from orchestrator.processes.reaper import end_marked
from orchestrator.results.values import Run

# How often a run hears other processes, and commits the events that no attempt has had to wait for.
POLL_SECONDS = 0.1


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"


async def drive(
    plan: PreparedRun,
    *,
    journal: str | os.PathLike[str] | None = None,
    resume: str | None = None,
    retry_failed: bool = False,
    subscribers: Sequence[Subscriber] = (),
    watchers: Sequence[Watcher] = (),
    on_result: Callable[[Task, History], None] | None = None,
    keep: bool = True,
    poll: bool = True,
) -> Run:
    """Run a plan, or go on with the run `resume`. On virtual time, turn off `poll`, which hears other processes."""
    run, writer, past = resume or new_run_id(), None, None
    with ExitStack() as cleanup:
        if journal is not None:
            store = cleanup.enter_context(Journal(journal, create=resume is None))
            writer = store.begin(run, plan.workflow.name)
            cleanup.callback(writer.close)
            past = store.state(run) if resume else None
            watchers = [*watchers, _follow_journal] if poll else watchers
        recorder = Recorder(run, plan.workflow, subscribers, plan.now, writer, past, retry_failed, plan.secrets)
        if past and past.started and not past.finished:
            end_marked(past.started.mark, past.started.time)
        if past and writer:
            check_bindings(plan.project, past.histories)
            take_answers(recorder, writer)
        if plan.deadline:
            watchers = [*watchers, keep_deadline]
        return await Driver(plan, recorder, on_result, keep).run(*watchers)


def take_answers(recorder: Recorder, writer: RunWriter) -> None:
    """Approvals that were given while no process was driving the run."""
    assert recorder.past is not None
    for key, request in writer.requests():
        if isinstance(request, Approve):
            history = recorder.past.histories.get(request.task)
            if history and history.question:
                recorder.record(Approved(request.task, request.note))
            writer.take(key)


async def _follow_journal(driver: Driver) -> None:
    """Take requests from other processes, and let them see the events that no attempt has had to wait for."""
    writer = driver.recorder.writer
    assert writer is not None
    while not writer.failure:
        await anyio.sleep(POLL_SECONDS)
        driver.refresh()
        try:
            for key, request in writer.requests():
                if isinstance(request, Stop):
                    driver.stop("it was told to stop", request.now)
                    writer.take(key)
                elif driver.approve(request.task, request.note):
                    writer.take(key)
            writer.summarise("running", driver.recorder.spend.cost_usd, driver.ended)
            await writer.sync()
        except JournalError as error:
            writer.failure = error
    driver.stop(str(writer.failure))


async def keep_deadline(driver: Driver, elapsed: float = 0.0) -> None:
    """Attempts in flight at the deadline are paid for, so they get a little longer."""
    deadline = driver.plan.deadline
    assert deadline is not None
    reason = f"its deadline of {deadline:g} s passed"
    await anyio.sleep(max(deadline - elapsed, 0))
    driver.stop(reason)
    await anyio.sleep(max(deadline / 10, 1))
    driver.stop(reason, now=True)
