"""One activity at work: the host that its step talks to, and the heartbeats and reports that the workflow hears."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import anyio
from temporalio import activity
from temporalio.client import AsyncActivityCancelledError
from temporalio.service import RPCError, RPCStatusCode

from orchestrator.core.events import AnyEvent, Event
from orchestrator.engine.protocols import WithdrawnError
from orchestrator.temporal.connection import insist
from orchestrator.temporal.messages import Report
from orchestrator.temporal.payloads import addressee

# A step that ends sooner sends its events with its result, and costs the server no signal.
_TICK = 0.5
_RPC_SECONDS = 2


class ActivityContext:
    """Temporal's cancellation only withdraws the waits, since a call that has begun is being paid for.

    The call itself is ended when nobody is left to take its result.
    """

    def __init__(self) -> None:
        self.scope = anyio.CancelScope()
        info = self._info = activity.info()
        self._activity = activity.client().get_async_activity_handle(task_token=info.task_token)
        self._workflow = activity.client().get_workflow_handle(info.workflow_id or "", run_id=info.workflow_run_id)
        self._events: list[Event] = []
        self._reported = 0
        self._withdrawn = False
        self._waiting: anyio.CancelScope | None = None

    def record(self, event: Event) -> None:
        event.time = time.time()
        self._events.append(event)

    async def sync(self) -> None:
        """The workflow made the reservation, and remembers it."""

    async def wait(self, until: Callable[[], Awaitable[object]]) -> None:
        if not self._withdrawn:
            with anyio.CancelScope() as self._waiting:
                await until()
        if self._withdrawn:
            raise WithdrawnError

    def report(self) -> Report:
        return Report(self._info.activity_id, self._reported, self._events[self._reported :])  # type: ignore[arg-type]

    async def deliver(self, fact: AnyEvent | None) -> None:
        """Complete the activity. The SDK would drop the result if the server were away for ten seconds."""
        report = self.report()
        report.fact = fact
        addressee.set(self._workflow.id)
        if not await insist(partial(self._activity.complete, report)):
            # The server was away for so long that it has given this worker up. The workflow waits a little longer.
            await insist(partial(self._workflow.signal, "report", report))

    async def attend(self, work: asyncio.Task[None]) -> None:
        """Wait for the task that performs the step within `scope`, and delivers it."""
        while not work.done():
            try:
                await asyncio.wait([work], timeout=_TICK)
                if not work.done():
                    await self._tick()
            except asyncio.CancelledError:
                self._withdraw()
                why = activity.cancellation_details()
                if not (why and why.cancel_requested):
                    self.scope.cancel()
        work.result()

    def _withdraw(self) -> None:
        self._withdrawn = True
        if self._waiting:
            self._waiting.cancel()

    async def _tick(self) -> None:
        activity.heartbeat()
        if activity.is_worker_shutdown():
            self._withdraw()
        try:
            with anyio.move_on_after(_RPC_SECONDS), suppress(AsyncActivityCancelledError):
                if (report := self.report()).events:
                    await self._workflow.signal("report", report)
                    self._reported += len(report.events)
                # The SDK tells an activity of one cancellation only, so after that we must ask for ourselves.
                if activity.is_cancelled():
                    await self._activity.heartbeat()
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                self.scope.cancel()
