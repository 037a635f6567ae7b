"""Reaching a run that no client is attached to. Each function brings the journal up to date on its way."""

from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import anyio
from msgspec.structs import replace
from temporalio.service import RPCError

from orchestrator.auto.load import load_auto
from orchestrator.core.errors import InputError
from orchestrator.journal import records
from orchestrator.journal.store import Journal
from orchestrator.project.gsd_config import load_config
from orchestrator.project.root import Project
from orchestrator.temporal.connection import connect, is_running
from orchestrator.temporal.journal_sync import JournalSync, namespace_of
from orchestrator.temporal.messages import Reconfigure, Stop
from orchestrator.temporal.run_spec import redacted, secrets_of

_Result = TypeVar("_Result")
_MOST_SECONDS = 120
_LAST_SECONDS = 20


def stop(journal: Journal, run: str, now: bool = False) -> None:
    async def send(sync: JournalSync) -> bool:
        heard = await sync.steer(Stop("it was told to stop", now))
        if heard:
            sync.writer.note_stop()
            sync.commit()
            # A stop at once soon ends the session, and nothing else would record that.
            if now:
                with anyio.move_on_after(_LAST_SECONDS):
                    await sync.follow(wait=True)
                sync.commit()
        else:
            await sync.follow(wait=False)
        return heard

    if not _reach(journal, run, "the stop", send):
        raise InputError(f"run {run} is not running: it ended while no client was attached.")


def approve(journal: Journal, run: str, task: str, note: str = "") -> bool:
    """Whether the run is still going, and so goes on with the task. If not, the answer waits for a resume."""

    async def send(sync: JournalSync) -> bool:
        await sync.follow(wait=False)
        journal.approve(run, task, note)
        asked = [request for _, request in sync.writer.requests() if isinstance(request, records.Approve)]
        if not sync.is_open:
            return False
        _, order = await sync.latest()
        return await sync.steer(sync.answer(asked[-1], secrets_of(order.setup)))

    return _reach(journal, run, "the answer", send)


def send_config(journal: Journal, run: str, project: Project) -> None:
    async def send(sync: JournalSync) -> None:
        if await is_running(sync.handle):
            continuation, order = await sync.latest()
            auto = load_auto(project) if project.settings.auto else None
            routing = replace(continuation.routing, config=load_config(project, order.overlay), auto=auto)
            await sync.steer(Reconfigure(redacted(routing, secrets_of(order.setup))))
        else:
            await sync.follow(wait=False)

    _reach(journal, run, "the config", send)


def _reach(journal: Journal, run: str, what: str, send: Callable[[JournalSync], Awaitable[_Result]]) -> _Result:
    started = journal.started(run)

    def missed(why: object) -> InputError:
        return InputError(
            f"{what} has not reached run {run}, which may still be going. Send it again after this: {why}"
        )

    async def visit() -> _Result:
        try:
            client = await connect(started.options.temporal or "", namespace_of(started))
        except InputError as error:
            raise missed(error) from None
        writer = journal.begin(run, started.name)
        try:
            with anyio.fail_after(_MOST_SECONDS):
                return await send(JournalSync(client, journal, writer, run))
        except (RPCError, TimeoutError) as error:
            raise missed(str(error) or "the Temporal server stopped answering.") from None
        finally:
            writer.close()

    # The caller may be on an event loop of its own.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(anyio.run, visit).result()
