"""The runs that the server drives. They outlive the calls that start them, but not the server."""

import logging
import os
from collections.abc import Sequence

import anyio
from anyio.abc import TaskGroup, TaskStatus

from orchestrator.core import events as e
from orchestrator.core.errors import InputError
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.engine.scheduler import Driver
from orchestrator.engine.session import drive
from orchestrator.engine.subscribers import Subscriber
from orchestrator.processes.reaper import MARK

MAX_RUNS = 16


class LiveRun:
    """`driver` is there once the run has started."""

    driver: Driver

    def __init__(self) -> None:
        self.ended = anyio.Event()
        self.latest = "starting"

    def hear(self, event: e.Event) -> None:
        if type(event) is e.AttemptStarted:
            self.latest = f"{event.task}: {event.role} {event.agent}, attempt {event.attempt} on {event.model}"

    def progress(self) -> str:
        return f"run {self.driver.recorder.run}, {self.driver.ended.total():,} tasks ended; {self.latest}"


class Runs:
    def __init__(self, group: TaskGroup, subscribers: Sequence[Subscriber]) -> None:
        self.live: dict[str, LiveRun] = {}
        self._group = group
        self._subscribers = subscribers
        self._driving = 0
        self._closed: str | None = None

    async def start(self, plan: PreparedRun) -> str:
        """The run's id, once the journal has it."""
        if os.environ.get(MARK):
            raise InputError("you are an agent of a run already, and its budget would not cover another. Do the task.")
        if self._driving >= MAX_RUNS:
            raise InputError(f"{MAX_RUNS} runs are in progress, which is the limit. Wait for one, or stop one.")
        self._driving += 1
        # The caller must learn of a run that has started, so that it can stop it.
        with anyio.CancelScope(shield=True):
            run: str = await self._group.start(self._drive, plan)
        return run

    def close(self, reason: str) -> None:
        """Hosts kill a server that is slow to leave, so attempts in flight are not waited for."""
        self._closed = reason
        for live in self.live.values():
            live.driver.stop(reason, now=True)

    async def _drive(self, plan: PreparedRun, task_status: TaskStatus[str]) -> None:
        assert plan.project is not None
        live, run = LiveRun(), ""

        async def enlist(driver: Driver) -> None:
            nonlocal run
            live.driver, run = driver, driver.recorder.run
            self.live[run] = live
            if self._closed:
                driver.stop(self._closed, now=True)
            task_status.started(run)

        subscribers = [live.hear, *self._subscribers]
        try:
            await drive(plan, journal=plan.project.journal_path, subscribers=subscribers, watchers=[enlist], keep=False)
        except Exception:
            if not run:
                raise
            # The other runs go on, and this one can be resumed.
            logging.getLogger(__name__).exception("run %s broke off", run)
        finally:
            self._driving -= 1
            self.live.pop(run, None)
            live.ended.set()
