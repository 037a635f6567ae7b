"""A run whose later tasks are known only once its earlier ones have succeeded.

Each stage is a session of the one run, so all of them share its budget, its branch and its journal.
"""

from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from functools import partial

import anyio
from msgspec.structs import replace

from orchestrator.core.errors import CallError, InputError, JournalError
from orchestrator.core.events import RunFinished
from orchestrator.core.workflows import Workflow
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.engine.protocols import Controls
from orchestrator.engine.session import Session, keep_deadline
from orchestrator.journal.store import Journal
from orchestrator.results.values import Run


async def in_stages(
    prepared: PreparedRun,
    session: Session,
    drive: Callable[[PreparedRun], Awaitable[Run]],
    prepare: Callable[[Workflow], PreparedRun],
) -> Run:
    """Drive sessions for as long as the workflow's `after_session` gives a longer workflow."""
    began, connect, watchers = anyio.current_time(), session.on_start, session.watchers
    latest: Controls | None = None
    warned: set[str] = set()

    def on_start(controls: Controls) -> None:
        nonlocal latest
        # A run that was stopped as a stage ended still opens the next, so that it shows what is left to do.
        if prepared.deadline and anyio.current_time() - began >= prepared.deadline:
            controls.stop(f"its deadline of {prepared.deadline:g} s passed")
        elif latest and latest.is_halted:
            controls.stop("it was told to stop")
        latest = controls
        if connect:
            connect(controls)

    session.on_start = on_start
    while True:
        run = await drive(prepared)
        assert prepared.workflow.after_session is not None
        try:
            notes, longer = await anyio.to_thread.run_sync(prepared.workflow.after_session, run, prepared.options)
            run = replace(run, notes=notes)
            if longer is None:
                return run
            if session.journal is None:
                raise InputError("its next tasks need a `journal=`, without which the finished ones would be redone.")
            warned.update(prepared.warnings)
            prepared = replace(await anyio.to_thread.run_sync(prepare, longer), resumes=run.run)
        except (InputError, CallError) as error:
            run = replace(run, status="paused", reason=prepared.secrets.redact(str(error)))
            _record_pause(run, session, prepared)
            return run
        prepared.warnings[:] = [warning for warning in prepared.warnings if warning not in warned]
        if prepared.deadline:
            rest = partial(keep_deadline, prepared.deadline, elapsed=anyio.current_time() - began)
            session.watchers = [*watchers, rest]


def _record_pause(run: Run, session: Session, prepared: PreparedRun) -> None:
    """The last session has said that it succeeded, which `runs`, `show` and a bare `resume` would go by."""
    if session.journal is None:
        return
    ending = RunFinished(run.status, run.cost_usd, run.batches, run.reason, run.notes, run.matches)
    ending.time = prepared.clock.now()
    with (
        suppress(JournalError),
        Journal(session.journal) as journal,
        closing(journal.begin(run.run, run.name)) as writer,
    ):
        writer.append(ending)
        writer.finish(run.status, run.spend, run.counts, 0)
