"""One workflow execution: the ordinary scheduler, with steps sent to workers and events kept in the history.

To the scheduler each execution is a resume, so continue-as-new needs to pass on only a snapshot of the run.
"""

import asyncio
from copy import deepcopy

import anyio
from msgspec.structs import replace
from temporalio import workflow

from orchestrator.core import events as e
from orchestrator.core.history import History
from orchestrator.engine.protocols import Host
from orchestrator.engine.recorder import Recorder
from orchestrator.engine.resources import Limits
from orchestrator.engine.scheduler import Scheduler
from orchestrator.engine.session import keep_deadline
from orchestrator.engine.subscribers import Subscribers
from orchestrator.temporal.aliases import AliasedDigests
from orchestrator.temporal.dispatch import Dispatcher
from orchestrator.temporal.event_buffer import EventBuffer
from orchestrator.temporal.messages import Approve, Continuation, Order, Past, Reconfigure, Steering, Stop
from orchestrator.temporal.run_spec import SentPolicy, prepared_from
from orchestrator.temporal.snapshot import past_of, state_of

# Temporal takes two seconds of work without a pause for a deadlock, and an execution first passes all that has ended.
_TASKS_BETWEEN_PAUSES = 2000


class _WorkflowClock:
    now = monotonic = staticmethod(workflow.time)

    async def sleep_until(self, moment: float) -> None:
        await anyio.sleep(max(moment - workflow.time(), 0) + 0.001)


class _Pauses:
    """Ends the workflow task after every so many finished tasks, by waiting for a local activity."""

    def __init__(self, events: EventBuffer) -> None:
        self._events = events
        self._passed = 0
        self._pausing = asyncio.Lock()

    @property
    def is_behind(self) -> bool:
        return self._passed >= _TASKS_BETWEEN_PAUSES

    def taken(self, history: History) -> None:
        self._passed += history.ended

    async def catch_up(self, host: Host) -> None:
        async with self._pausing:
            if self.is_behind:
                await self._events.flush()
                self._passed = 0

    async def offer_question(self, host: Host) -> None:
        return


class Execution:
    def __init__(self, continuation: Continuation, order: Order, past: Past, events: EventBuffer) -> None:
        self._continuation, self._events, self._began = continuation, events, workflow.time()
        self._policy = SentPolicy(continuation.routing)
        # A resume tries paused tasks again, and gives failed ones one fresh start. Continue-as-new does neither.
        self._held, self._reached = set(continuation.paused), set(continuation.reached)
        self.prepared = prepared = prepared_from(order, self._policy, _WorkflowClock())
        self._earlier = state_of(order.setup.run, past)
        budgeted, shared_spend = prepared, None
        if order.shared:
            # The same limit, in the figures that the user knows it by.
            budgeted = replace(prepared, options=replace(prepared.options, budget_usd=order.shared.cap_usd))
            shared_spend = deepcopy(self._earlier.spend)
            shared_spend.known_usd += order.shared.others_usd
        self._recorder = recorder = Recorder(
            order.setup.run,
            workflow.time,
            Subscribers(order.setup.run, [self._note_pause], prepared.secrets, workflow.time),
            events,
            AliasedDigests(prepared.workflow, order.aliases),
            self._earlier,
            lambda task: continuation.retry_failed and task.name not in self._reached,
            shared_spend,
            prepared.secrets.redact,
        )
        recorder.noticed.update(continuation.noticed)
        self.dispatcher = Dispatcher(order.setup, self._policy, continuation.lost_after, recorder.record)
        limits = Limits.alone(budgeted, shared_spend or recorder.spend)
        self.scheduler = Scheduler(
            prepared, recorder, self.dispatcher, limits, flow=_Pauses(events), held=self._held, reached=self._reached
        )

    async def run(self) -> tuple[Continuation, Past] | None:
        """Run until the session ends, or until the next execution can take over with what this returns."""
        scheduler, recorder, earlier = self.scheduler, self._recorder, self._earlier
        async with anyio.create_task_group() as beside:
            if self.prepared.deadline:
                beside.start_soon(keep_deadline, self.prepared.deadline, scheduler, self._continuation.elapsed)
            await scheduler.run()
            beside.cancel_scope.cancel()
        if not scheduler.suspended:
            await scheduler.finish()
            return None
        continuation = Continuation(
            self._events.position,
            self._policy.routing,
            self._continuation.lost_after,
            self._continuation.retry_failed,
            self._continuation.elapsed + workflow.time() - self._began,
            sorted({*self._reached, *recorder.histories}),
            sorted({*self._held, *scheduler.held_batches}),
            sorted(recorder.noticed),
        )
        assert earlier.started is not None
        named, every = (
            earlier.histories | recorder.histories,
            (*earlier.by_digest.values(), *recorder.histories.values()),
        )
        past = past_of(earlier.started, recorder.spend, named, every, self.prepared.tasks)
        return continuation, replace(past, samples=recorder.samples)

    def steer(self, message: Steering) -> None:
        match message:
            case Stop():
                self.scheduler.stop(message.reason, message.now)
            case Approve():
                self._answer(message)
            case Reconfigure():
                self._policy.change(message.routing)
                self.prepared.warnings += message.warnings
                self.scheduler.policy()

    def _answer(self, answer: Approve) -> None:
        recorder, name = self._recorder, answer.task
        history = recorder.histories.get(name) or self._earlier.histories.get(name)
        asked = history and history.question and len(history.attempts) == answer.attempts
        # The scheduler does not know a task that this execution has yet to reach.
        if asked and not self.scheduler.approve(name, answer.note):
            recorder.record(e.Approved(name, answer.note))

    def _note_pause(self, event: e.Event) -> None:
        if type(event) is e.TaskPaused and not event.waits:
            self._held.add(event.task)
