"""The runs that an `Orchestrator` has in progress: beginning, driving and waiting for them."""

import asyncio
import os
from collections.abc import Callable, Coroutine, Sequence
from contextvars import ContextVar
from functools import partial
from importlib import import_module
from inspect import iscoroutinefunction
from typing import Any

import anyio
import anyio.lowlevel
from msgspec import Struct

from orchestrator.core.errors import InputError
from orchestrator.core.tasks import Task
from orchestrator.core.workflows import Workflow
from orchestrator.engine.feed import Feed
from orchestrator.engine.log import default_log, log_to
from orchestrator.engine.options import (
    DriveOptions,
)
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.engine.resources import Resources
from orchestrator.engine.retries import Retries
from orchestrator.engine.session import Drive, Session
from orchestrator.engine.subscribers import Subscriber, Subscribers
from orchestrator.engine.timeouts import is_within_a_step
from orchestrator.extensions import extension
from orchestrator.hooks.announcer import Announcer
from orchestrator.hooks.hook import Hook
from orchestrator.hooks.outbox import has_outbox
from orchestrator.results.values import Run, TaskResult
from orchestrator.running.handle import RunHandle
from orchestrator.sources.stages import in_stages


class ActiveRuns(Struct, eq=False):
    """`hooks` is None where a run's kept hooks are left out too. `longer` prepares a run's next stage."""

    resources: Resources
    retries: Retries
    journal: str | os.PathLike[str] | None
    logger: Any
    subscribers: Sequence[Subscriber]
    hooks: Sequence[Hook] | None
    drive: Drive
    longer: Callable[[PreparedRun, Workflow], PreparedRun]
    handles: dict[str, RunHandle] = {}
    # How many `async with` blocks keep the back ends open.
    entered: int = 0
    _loop: object = None

    def claim_loop(self) -> None:
        """Slots and connections belong to one event loop for as long as they are in use."""
        loop = anyio.lowlevel.current_token().native_token
        if (self.handles or self.entered) and loop is not self._loop:
            raise InputError(
                "this Orchestrator is at work on another event loop. Make one for each thread, "
                "and within `async with` use `ask` and `map`, not their blocking forms."
            )
        self._loop = loop

    def begin(
        self, handle: RunHandle, prepared: PreparedRun, driving: DriveOptions, feed: Feed | None
    ) -> Callable[[], Coroutine[Any, Any, Run]]:
        """Count the run as in progress, and return what drives it."""
        self.claim_loop()
        if handle.run in self.handles:
            raise InputError(f"run {handle.run} is in progress already.")
        # structlog may have been configured since the last run.
        logs = [] if self.logger is False else [default_log() if self.logger is None else log_to(self.logger)]
        subscribers = [*logs, *self.subscribers, *driving.get("subscribers", ()), *([feed.add] if feed else ())]
        takers = [taker for taker in (driving.get("on_result"), feed and feed.add) if taker]
        if any(map(iscoroutinefunction, (*subscribers[len(logs) :], *takers))):
            raise InputError("a subscriber is called, never awaited. For async code, read `start(...).events()`.")
        if self.hooks or (self.hooks is not None and prepared.resumes and has_outbox(handle.run)):
            handle.announcer = Announcer(self.hooks, prepared, handle.run, self.journal)
            subscribers.append(handle.announcer)
        session = Session(handle.run, self.resources, extension, self.retries, self.journal, subscribers)
        session.on_start, session.keep, session.flow = handle.connect, driving.get("keep", True), feed
        session.nested = self in _driving.get() and is_within_a_step()
        self.handles[handle.run] = handle
        return partial(self._drive, handle, prepared, session, takers, feed)

    def start(self, handle: RunHandle, prepared: PreparedRun, driving: DriveOptions, feed: Feed | None) -> RunHandle:
        """Drive the run in a task of its own."""
        loop = asyncio.get_running_loop()
        handle.task, handle.is_paced = (
            loop.create_task(self.begin(handle, prepared, driving, feed)()),
            bool(prepared.pace),
        )
        # A task that is cancelled before its first step never runs its own `finally`.
        handle.task.add_done_callback(lambda _: self._forget(handle, feed))
        return handle

    async def _drive(
        self,
        handle: RunHandle,
        prepared: PreparedRun,
        session: Session,
        takers: Sequence[Callable[[TaskResult], None]],
        feed: Feed | None,
    ) -> Run:
        token, announcer = _driving.set((*_driving.get(), self)), handle.announcer
        drive = partial(self._session, session, [*takers, announcer.take] if announcer else takers)
        work = partial(drive, prepared)
        if prepared.workflow.after_session:
            work = partial(in_stages, prepared, session, drive, partial(self.longer, prepared))
        try:
            await self.resources.backends.enter()
            if announcer is None:
                return await work()
            tell = Subscribers(session.run, session.subscribers, prepared.secrets, prepared.clock.now)
            return await announcer.around(work, tell.warn)
        finally:
            _driving.reset(token)
            self._forget(handle, feed)
            await self.leave_backends()

    async def _session(
        self, session: Session, takers: Sequence[Callable[[TaskResult], None]], prepared: PreparedRun
    ) -> Run:
        writer = None
        tell = Subscribers(session.run, session.subscribers, prepared.secrets, prepared.clock.now)

        def on_result(task: Task, result: TaskResult) -> None:
            if writer:
                writer.add(task, result)
            tell.give(result, takers)

        try:
            if prepared.options.out:
                from orchestrator.git.links import refuse_committed_link
                from orchestrator.results.export import ResultWriter

                refuse_committed_link("--out", prepared.options.out)
                writer = ResultWriter(prepared.options.out, prepared.tasks, prepared.sizes, tell.warn)
            session.on_result = on_result if writer or takers else None
            go = import_module("orchestrator.temporal.client").drive if prepared.options.temporal else self.drive
            run: Run = await go(prepared, session)
            if writer:
                writer.ended(run)
            return run
        finally:
            if writer:
                writer.close()

    async def leave_backends(self) -> None:
        with anyio.CancelScope(shield=True):
            await self.resources.backends.leave(stay_open=bool(self.handles or self.entered))

    def _forget(self, handle: RunHandle, feed: Feed | None) -> None:
        if not handle.ended.is_set():
            del self.handles[handle.run]
            handle.ended.set()
            if feed:
                feed.close()

    async def wait(self) -> None:
        while self.handles:
            for handle in list(self.handles.values()):
                handle.stop_reading()
                if handle.is_paced:
                    handle.stop(reason="its Orchestrator was closed")
            await handle.ended.wait()


# The orchestrators whose runs the current task is part of.
_driving: ContextVar[tuple[ActiveRuns, ...]] = ContextVar("driving", default=())
