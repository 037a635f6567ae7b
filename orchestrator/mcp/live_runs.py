"""The runs that the server has started. They outlive the calls that start them, but not the server."""

import logging
import os
import time
from collections.abc import Sequence

import anyio
from anyio.abc import TaskGroup

from orchestrator.api import Orchestrator, RunHandle
from orchestrator.core import events as e
from orchestrator.core.errors import InputError
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.engine.subscribers import Subscriber
from orchestrator.processes.reaper import MARK
from orchestrator.results.activity import doing
from orchestrator.results.waiting import Waiting

MAX_RUNS = 16


class LiveRun:
    handle: RunHandle

    def __init__(self) -> None:
        self.started, self.ended = anyio.Event(), anyio.Event()
        self._latest = "starting"
        self._tasks_ended = 0
        self._waiting = Waiting()

    def hear(self, event: e.Event) -> None:
        if type(event) is e.AttemptStarted:
            self._latest = f"{event.task}: {event.role} {event.agent}, attempt {event.attempt} on {event.model}"
        elif type(event) is e.Acted and event.action:
            self._latest = f"{event.task}: {doing([event.action], event.cost_usd)}"
        self._tasks_ended += type(event) is e.TaskFinished
        self._waiting.add(event)
        self.started.set()

    def progress(self) -> str:
        now = [wait.said(time.time()) for wait in self._waiting.waits()] or [self._latest]
        return f"run {self.handle.run}, {self._tasks_ended:,} tasks ended; {'; '.join(now)}"


class LiveRuns:
    def __init__(self, orchestrator: Orchestrator, group: TaskGroup, subscribers: Sequence[Subscriber]) -> None:
        self.live: dict[str, LiveRun] = {}
        self._orchestrator = orchestrator
        self._group = group
        self._subscribers = subscribers
        self._closed = False

    async def start(self, prepared: PreparedRun) -> str:
        """The run's id, once the journal has it."""
        if os.environ.get(MARK):
            raise InputError("you are an agent of a run already, and its budget would not cover another. Do the task.")
        if len(self.live) >= MAX_RUNS:
            raise InputError(f"{MAX_RUNS} runs are in progress, which is the limit. Wait for one, or stop one.")
        if self._closed:
            raise InputError("the server is closing.")
        live = LiveRun()
        live.handle = self._orchestrator.start(prepared, keep=False, subscribers=[live.hear, *self._subscribers])
        self.live[live.handle.run] = live
        self._group.start_soon(self._see_out, live)
        # The caller must learn of a run that has started, so that it can stop it.
        with anyio.CancelScope(shield=True):
            await live.started.wait()
            if live.ended.is_set():
                await live.handle
        return live.handle.run

    def close(self, reason: str) -> None:
        """Hosts kill a server that is slow to leave, so attempts in flight are not waited for."""
        self._closed = True
        self._orchestrator.stop(now=True, reason=reason)

    async def _see_out(self, live: LiveRun) -> None:
        try:
            await live.handle
        except Exception:
            # The other runs go on, and this one can be resumed. One that never started is its caller's to report.
            if live.started.is_set():
                logging.getLogger(__name__).exception("run %s broke off", live.handle.run)
        finally:
            del self.live[live.handle.run]
            live.ended.set()
            live.started.set()
