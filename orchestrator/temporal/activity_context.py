"""One activity at work: the host that its step talks to, and the heartbeats and reports that the workflow hears."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial

import anyio
from temporalio import activity
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import PollActivityTaskQueueRequest
from temporalio.client import AsyncActivityCancelledError
from temporalio.service import RPCError, RPCStatusCode

from orchestrator.core.events import AnyEvent, Event
from orchestrator.engine.protocols import WithdrawnError
from orchestrator.temporal.connection import insist, is_running
from orchestrator.temporal.messages import Report, rejoin_queue
from orchestrator.temporal.payloads import addressee

# A step that ends sooner sends its events with its result, and costs the server no signal.
_TICK = 0.5
_RPC_SECONDS = 2
# A worker that Temporal has given up asks so many times for a new activity, and waits so long each time.
_REJOIN_POLLS, _REJOIN_POLL = 12, timedelta(seconds=5)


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
        self._withdrawn = self._is_delivering = False
        self._polls_left = _REJOIN_POLLS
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
        report.fact, self._is_delivering = fact, True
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
                why = activity.cancellation_details()
                # It may be the server that was away, which the next tick finds out.
                if why and (why.not_found or why.timed_out):
                    continue
                self._withdraw()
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
            if error.status == RPCStatusCode.NOT_FOUND and not self._is_delivering:
                with suppress(RPCError):
                    await self._rejoin()

    async def _rejoin(self) -> None:
        """Take the new activity that the workflow offers for this job. If it offers none, the step is ended."""
        client, info = activity.client(), self._info
        if not (self._polls_left and await is_running(self._workflow)):
            self._withdraw()
            return self.scope.cancel()
        queue = TaskQueue(name=rejoin_queue(info.workflow_run_id or "", info.activity_id))
        request = PollActivityTaskQueueRequest(namespace=client.namespace, task_queue=queue, identity=client.identity)
        offer = await client.workflow_service.poll_activity_task_queue(request, timeout=_REJOIN_POLL)
        self._polls_left = _REJOIN_POLLS if offer.task_token else self._polls_left - 1
        if offer.task_token:
            self._activity = client.get_async_activity_handle(task_token=offer.task_token)
            # A stop no longer reaches it, so the workflow decides afresh on any further try.
            self._withdraw()
        return None
