"""The ordinary driver, fitted to a workflow: it can hand over to the next leg, and it outlives its workers."""

import asyncio
from collections.abc import Awaitable, Callable

import anyio
from temporalio import workflow

from orchestrator.core import events as e
from orchestrator.core.budget import Quote
from orchestrator.core.history import History
from orchestrator.core.judgements import Judgement
from orchestrator.core.steps import Spawn
from orchestrator.core.tasks import Task
from orchestrator.engine.executor import Needs
from orchestrator.engine.protocols import WithdrawnError
from orchestrator.engine.scheduler import Driver
from orchestrator.engine.session import keep_deadline
from orchestrator.engine.worker_pool import Slots
from orchestrator.routing.router import Router
from orchestrator.temporal.dispatch import Dispatcher, LostError, UnfitError
from orchestrator.temporal.event_buffer import EventBuffer
from orchestrator.temporal.messages import Approve, Leg, Order, Past, Reconfigure, Steering, Stop
from orchestrator.temporal.run_spec import SentPolicy, plan_of
from orchestrator.temporal.snapshot import LegRecorder, state_of

_HANDING_OVER = "the leg is handing over"
# A task that has lost this many workers is probably what kills them.
_MOST_LOSSES = 3
# Temporal takes two seconds of work without a pause for a deadlock, and a leg starts by passing all that has ended.
_TASKS_BETWEEN_PAUSES = 2000


class _Slots(Slots):
    """Slots whose waits go on in activities."""

    def __init__(self, count: int, work: Callable[[], Awaitable[None]], ready: Callable[[], bool], to: Dispatcher):
        super().__init__(count, work, ready)
        self._dispatcher = to

    async def run(self) -> None:
        # Without the alarms, since steps are timed on the workers.
        async with self._group:
            self.fill()

    def withdraw(self) -> None:
        super().withdraw()
        self._dispatcher.recall_due = True

    def abort(self) -> None:
        # anyio cancels a group's tasks in no fixed order, which a replay could not repeat.
        self._dispatcher.abandon()


class _Judge:
    """AUTO's service is asked by a worker, which has its key and renders the prompt."""

    def __init__(self, policy: SentPolicy, ask: Callable[[Task], Awaitable[Judgement]]) -> None:
        self._policy, self._ask = policy, ask
        self._dearest = 0.0

    def quote(self) -> Quote:
        quote = self._policy.routing.judge
        return Quote(quote.model, quote.most_usd or self._dearest)

    async def __call__(self, task: Task, prompt: Callable[[], str], router: Router) -> Judgement:
        judgement = await self._ask(task)
        self._dearest = max(self._dearest, judgement.cost_usd or 0.0)
        return judgement

    async def aclose(self) -> None:
        return


class LegDriver(Driver):
    recorder: LegRecorder

    def __init__(self, leg: Leg, order: Order, past: Past, outbox: EventBuffer) -> None:
        self._leg, self._outbox, self._began = leg, outbox, workflow.time()
        self._sent_policy = SentPolicy(leg.routing)
        self._relayed_time = 0.0
        self._held = set(leg.paused)
        plan = plan_of(order, self._sent_policy, workflow.time)
        state = state_of(order.setup.run, past)
        super().__init__(plan, LegRecorder(plan, state, self._event_time, [outbox.add, self._note_pause], leg))
        self._performer = self.dispatcher = Dispatcher(order.setup, leg.lost_after, self._relay)
        self._slots = _Slots(plan.concurrency, self._work, self._has_ready, self.dispatcher)
        plan.judge = _Judge(self._sent_policy, self._ask_auto)
        self._passed, self._pausing = 0, asyncio.Lock()

    @property
    def over(self) -> bool:
        return self._over

    async def run_leg(self) -> tuple[Leg, Past] | None:
        """Drive until the stretch ends, or until the next leg can take over with what this returns."""
        async with anyio.create_task_group() as beside:
            if self.plan.deadline:
                beside.start_soon(keep_deadline, self, self._leg.elapsed)
            await self._slots.run()
            self._over = True
            beside.cancel_scope.cancel()
        if self.halted is not _HANDING_OVER:
            while self.recorder.past.by_digest and (taken := self._take(begin=False)):
                self._settle(*taken)
                await self._pause_if_due()
            await self._wind_up()
            return None
        recorder = self.recorder
        leg = Leg(
            self._outbox.position,
            self._sent_policy.routing,
            self._leg.lost_after,
            self._leg.retry_failed,
            self._leg.elapsed + workflow.time() - self._began,
            sorted({*recorder.reached, *recorder.histories}),
            sorted(self._held),
            recorder.noticed,
        )
        return leg, recorder.handover(self.plan.tasks)

    def hand_over(self) -> None:
        """Like a stop that nobody sees: activities cannot follow a workflow into its next leg, so they finish first."""
        self.halted, self._draining = _HANDING_OVER, True
        Slots.withdraw(self._slots)

    def steer(self, message: Steering) -> None:
        match message:
            case Stop():
                self.stop(message.reason, message.now)
            case Approve():
                self._answer(message)
            case Reconfigure():
                self._sent_policy.change(message.routing)
                self.plan.warnings += message.warnings
                self.refresh()

    def stop(self, reason: str, now: bool = False) -> None:
        if self.halted is _HANDING_OVER:
            self.halted = reason
            for task in [task for task in self._paused.values() if self.recorder.histories[task.name].attempts]:
                self._settle(task, self.recorder.histories[task.name])
        super().stop(reason, now)

    def _answer(self, answer: Approve) -> None:
        recorder, name = self.recorder, answer.task
        history = recorder.histories.get(name) or recorder.past.histories.get(name)
        if not (history and history.question and len(history.attempts) == answer.attempts):
            return
        if name in recorder.histories:
            self.approve(name, answer.note)
        else:
            self.record(e.Approved(name, answer.note))

    def _note_pause(self, event: e.Event) -> None:
        # One that sleeps until a reset is still at work.
        if type(event) is e.TaskPaused and not (event.resets_at and self.plan.options.wait):
            self._held.add(event.task)

    def _event_time(self) -> float:
        return self._relayed_time or workflow.time()

    def _relay(self, event: e.Event) -> None:
        self._relayed_time = event.time
        self.record(event)
        self._relayed_time = 0.0

    async def _work(self) -> None:
        await super()._work()
        await self._pause_if_due()

    async def _pause_if_due(self) -> None:
        async with self._pausing:
            if self._passed >= _TASKS_BETWEEN_PAUSES:
                await self._outbox.flush()
                self._passed = 0

    def _take(self, begin: bool = True) -> tuple[Task, History] | None:
        if begin and self._passed >= _TASKS_BETWEEN_PAUSES:
            return None
        taken = super()._take(begin)
        self._passed += bool(taken and taken[1].ended)
        return taken

    async def _drive(self, task: Task, history: History) -> None:
        # A resume tries paused tasks again. A new leg is no reason to.
        if history.status == "paused" and task.name in self._held:
            return
        for losses in range(1, _MOST_LOSSES + 1):
            try:
                await super()._drive(task, history)
            except UnfitError as error:
                self.stop(str(error))
            except LostError as error:
                if losses < _MOST_LOSSES:
                    continue
                self.record(e.TaskPaused(task.name, "lost", f"{error}, {losses} times over"))
            return

    async def _ask_auto(self, task: Task) -> Judgement:
        return await self.dispatcher.judge(task, self._graph.outputs(task), self._sent_policy.routing)

    async def _quote(self, task: Task, needs: Needs, step: Spawn) -> Quote:
        quote = await self.dispatcher.ask_quote(task, needs, step)
        if self.halted and step.index is None:
            raise WithdrawnError
        return quote

    async def _sleep_until(self, moment: float) -> None:
        await anyio.sleep(max(moment - workflow.time(), 0) + 0.001)

    def _settle(self, task: Task, history: History) -> None:
        if self.halted is _HANDING_OVER and not history.ended:
            self._paused[task.name] = task
        else:
            super()._settle(task, history)
