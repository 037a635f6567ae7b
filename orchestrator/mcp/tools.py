"""What each tool does. Nothing here knows the protocol."""

import os
import time
from collections.abc import Awaitable, Callable
from functools import partial

import anyio
from anyio.to_thread import run_sync

from orchestrator.core.errors import InputError
from orchestrator.core.events import Notice
from orchestrator.core.secrets import Secrets
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.journal.locks import RunLock
from orchestrator.journal.store import Journal
from orchestrator.mcp import requests as r
from orchestrator.mcp.live_runs import LiveRuns
from orchestrator.mcp.offer import Offer
from orchestrator.mcp.results import View, cut, fitted, run_result
from orchestrator.results.waiting import waits_of

Progress = Callable[[str], Awaitable[None]]

_PROGRESS_SECONDS = 1.0
_LATEST_RUNS = 10


class Tools:
    """Files and the journal are read on a thread, so that a large workflow or run holds up no other call."""

    def __init__(self, offer: Offer, runs: LiveRuns) -> None:
        self._offer = offer
        self._runs = runs
        self._journal = partial(Journal, offer.project.journal_path)

    async def answer(self, request: r.Request, progress: Progress) -> View:
        match request:
            case r.PreviewRoute():
                offer = self._offer
                return fitted(partial(cut, await offer.orchestrator.preview(offer.task(request), **offer.task_options)))
            case r.DelegateTask():
                prepared = await run_sync(self._offer.prepare_task, request)
                return await self._start(prepared, request.wait_seconds, progress)
            case r.StartWorkflow():
                prepared = await run_sync(self._offer.prepare_workflow, request.workflow, request.inputs)
                return await self._start(prepared, request.wait_seconds, progress)
            case r.ReadRun():
                run = await run_sync(self._find, request.run)
                await self._wait(run, request.wait_seconds, progress)
                return await run_sync(self._read, run, request)
            case r.StopRun():
                run = await run_sync(self._find, request.run)
                if run in self._runs.live:
                    self._runs.live[run].handle.stop(request.now, "the MCP client stopped it")
                elif self._is_live(run):
                    raise InputError(f"you did not start run {run}. A person can stop it with `orchestrate stop`.")
                await self._wait(run, request.wait_seconds, progress)
                return await run_sync(self._read, run, r.ReadRun())
            case _:
                return await run_sync(self._choices)

    async def _start(self, prepared: PreparedRun, seconds: float, progress: Progress) -> View:
        run = await self._runs.start(prepared)
        try:
            await self._wait(run, seconds, progress)
            return await run_sync(self._read, run, r.ReadRun())
        except anyio.get_cancelled_exc_class():
            # The host will never learn this run's id, so nobody would collect its work.
            if run in self._runs.live:
                self._runs.live[run].handle.stop(reason="the MCP call that started it was cancelled")
            raise

    async def _wait(self, run: str, seconds: float, progress: Progress) -> None:
        """Progress is repeated while nothing happens, since some hosts give up on a call that goes quiet."""
        with anyio.move_on_after(seconds):
            while (live := self._runs.live.get(run)) or self._is_live(run):
                await progress(live.progress() if live else f"run {run} is running in another process")
                with anyio.move_on_after(_PROGRESS_SECONDS):
                    await (live.ended.wait() if live else anyio.sleep_forever())

    def _find(self, run: str | None) -> str:
        with self._journal() as journal:
            return journal.find(run)

    def _is_live(self, run: str) -> bool:
        return RunLock(self._offer.project.journal_path, run).held()

    def _read(self, run: str, asked: r.ReadRun) -> View:
        with self._journal() as journal:
            result, from_python = journal.read(run), journal.started(run).source is None
            warnings = {event.reason: None for _, event in journal.events(run, kind=Notice) if type(event) is Notice}
            waits = [wait.said(time.time()) for wait in waits_of(result, (event for _, event in journal.events(run)))]
        return run_result(result, from_python, [*warnings, *waits], asked.task, asked.status, asked.offset)

    def _choices(self) -> View:
        view = {**self._offer.choices(), "runs": []}
        if self._offer.project.journal_path.exists():
            with self._journal() as journal:
                view["runs"] = journal.runs()[:_LATEST_RUNS]
        return fitted(partial(cut, Secrets(os.environ).redact_all(view)))
