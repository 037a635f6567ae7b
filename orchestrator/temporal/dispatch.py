"""The workflow's `Executor`: each step becomes an activity, and what the worker saw becomes the run's events."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from itertools import count

from msgspec import Struct, to_builtins
from msgspec.structs import replace
from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, CancelledError, TimeoutType
from temporalio.exceptions import TimeoutError as ActivityTimeoutError

from orchestrator.core import events as e
from orchestrator.core.budget import Quote
from orchestrator.core.findings import one_line
from orchestrator.core.judgements import Judgement
from orchestrator.core.steps import Judge, Merge, RunCheck, Seal, Spawn
from orchestrator.core.tasks import Task
from orchestrator.engine.protocols import Host, Needs, WithdrawnError, WorkerLostError, WorkerUnfitError
from orchestrator.engine.rate_limit import BackendLimiter
from orchestrator.routing.router import Router
from orchestrator.temporal.messages import Job, Report, Setup, rejoin_queue
from orchestrator.temporal.run_spec import SentPolicy

# A worker keeps each step's own timeout, and heartbeats show a lost worker. Temporal insists on a limit too.
_LONGEST_STEP = timedelta(days=30)
# A lost worker's step is decided afresh, so that its call is charged and the next one must fit the budget.
_ONCE = RetryPolicy(maximum_attempts=1)
# A worker whose server has just come back needs this long to notice, whatever `lost_after` is.
_LEAST_GRACE = timedelta(seconds=15)
# The commands of one workflow task travel in one request, of 4 MB at most.
_MOST_PER_TURN = 250


class _Flight(Struct):
    handle: workflow.ActivityHandle[Report]
    job: Job
    landed: asyncio.Event
    heard: int = 0
    fact: e.Event | None = None
    unfit: str | None = None


def _fact_of(flight: _Flight) -> e.Event:
    if flight.fact is None:
        raise WorkerUnfitError(flight.unfit) if flight.unfit else WithdrawnError
    return flight.fact


class Dispatcher:
    """`relay` records the events that workers report."""

    def __init__(self, setup: Setup, policy: SentPolicy, lost_after: float, relay: Callable[[e.Event], None]) -> None:
        self._policy = policy
        self._dearest_judgement = 0.0
        self.recall_due = False
        self._setup = setup
        self._lost_after = timedelta(seconds=lost_after)
        self._relay = relay
        self._flights: dict[str, _Flight] = {}
        self._numbers = count(1)
        self._recalls = 0
        self._abandoned = False
        self._turn = self._sent = 0
        self._sending, self._merging = asyncio.Lock(), asyncio.Lock()
        # Temporal's timers are too coarse to pace requests, so a call is only told its turn, and the worker waits.
        self._limiters = {
            name: BackendLimiter(replace(spec, requests_per_minute=None), workflow.time)
            for name, spec in setup.backends.items()
        }
        self._next_start = dict.fromkeys(setup.backends, 0.0)

    async def quote(self, task: Task, needs: Needs, step: Spawn) -> Quote:
        """Prices differ between machines and releases, so the answer goes into the history."""
        quote: Quote = await workflow.execute_local_activity(
            "quote", self._job(task, needs, step), result_type=Quote, start_to_close_timeout=timedelta(minutes=1)
        )
        return quote

    async def spawn(self, task: Task, needs: Needs, step: Spawn, host: Host, reserved: float = 0.0) -> e.CallEnded:
        name = step.route.backend or self._setup.default
        await self._limiters[name].enter(step.route.provider, host)
        try:
            job = self._job(task, needs, step)
            job.reserved = reserved
            if per_minute := self._setup.backends[name].requests_per_minute:
                job.not_before = max(self._next_start[name], workflow.time())
                self._next_start[name] = job.not_before + 60 / per_minute
            fact = await self._send(job)
        except WorkerLostError as error:
            # The call may have been billed.
            host.record(e.NoReply(task.name, step.route.model, None, reserved, reason=str(error)))
            raise
        finally:
            self._limiters[name].leave()
        assert isinstance(fact, e.CallEnded)
        return fact

    async def seal(self, task: Task, needs: Needs, step: Seal) -> e.Committed:
        fact = await self._send(self._job(task, needs, step))
        assert isinstance(fact, e.Committed)
        return fact

    async def answered(self, task: Task, call: str) -> None:
        """The worker that delivered the reply has seen to that."""

    async def check(self, task: Task, needs: Needs, step: RunCheck) -> e.Checked:
        fact = await self._send(self._job(task, needs, step))
        assert isinstance(fact, e.Checked)
        return fact

    async def merge(self, task: Task, needs: Needs, step: Merge) -> e.Checked:
        async with self._merging:
            fact = await self._send(self._job(task, needs, step))
        assert isinstance(fact, e.Checked)
        return fact

    def quote_judgement(self) -> Quote:
        quote = self._policy.routing.judge
        return Quote(quote.model, quote.most_usd or self._dearest_judgement)

    async def judge(self, task: Task, needs: Needs, router: Router) -> Judgement:
        """A worker asks AUTO's service, since it has the key and renders the prompt."""
        fact = await self._send(replace(self._job(task, needs, Judge()), routing=self._policy.routing))
        assert isinstance(fact, e.Judged)
        self._dearest_judgement = max(self._dearest_judgement, fact.judgement.cost_usd or 0.0)
        return fact.judgement

    async def release(self, task: Task) -> None:
        """Each step has removed its own worktree."""

    def withdraw(self) -> None:
        self.recall_due = True

    async def _send(self, job: Job) -> e.Event:
        """The fact that a worker makes of a job. Raises `WithdrawnError`, `WorkerLostError` or `WorkerUnfitError`."""
        await self._make_room()
        name = str(next(self._numbers))
        handle = workflow.start_activity(
            "perform",
            job,
            result_type=Report,
            activity_id=name,
            start_to_close_timeout=_LONGEST_STEP,
            heartbeat_timeout=self._lost_after,
            retry_policy=_ONCE,
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )
        flight = self._flights[name] = _Flight(handle, job, asyncio.Event())
        handle.add_done_callback(lambda _: flight.landed.set())
        try:
            await flight.landed.wait()
            if handle.done() and not handle.cancelled():
                self.hear(handle.result())
        except ActivityError as error:
            # It may be the server that was away, while the worker went on with a paid call.
            if isinstance(error.cause, ActivityTimeoutError) and workflow.patched("workers-rejoin"):
                if await self._await_rejoining(name, flight):
                    return _fact_of(flight)
            elif isinstance(error.cause, ActivityTimeoutError):
                with suppress(TimeoutError):
                    await workflow.wait_condition(
                        lambda: bool(flight.fact or self._abandoned), timeout=self._lost_after / 4
                    )
            if not (flight.fact or isinstance(error.cause, CancelledError)):
                raise WorkerLostError(one_line(f"the worker was lost ({error.cause})")) from None
        finally:
            del self._flights[name]
        unheard = job.reserved and not (handle.done() or flight.heard or flight.fact)
        if unheard and isinstance(job.step, Spawn) and workflow.patched("charge-unheard-calls"):
            # A worker reports a call only some time after it has begun, so an abandoned one may have been billed.
            reason = "the run ended while a worker may have had the call"
            self._relay(e.NoReply(job.task["name"], job.step.route.model, None, job.reserved, reason=reason))
        return _fact_of(flight)

    async def _await_rejoining(self, name: str, flight: _Flight) -> bool:
        """Whether the worker of an activity that timed out has ended its step all the same.

        It is offered a new activity, on a queue that only it knows, through which to heartbeat and to answer.
        """
        offer: asyncio.Future[Report]
        while not (flight.fact or self._abandoned):
            offer = workflow.start_activity(
                "rejoin",
                result_type=Report,
                activity_id=f"{name}-{next(self._numbers)}",
                task_queue=rejoin_queue(workflow.info().run_id, name),
                schedule_to_start_timeout=max(self._lost_after / 4, _LEAST_GRACE),
                start_to_close_timeout=_LONGEST_STEP,
                heartbeat_timeout=self._lost_after,
                retry_policy=_ONCE,
            )
            # One that is left behind times out, and asyncio would log that.
            offer.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
            await workflow.wait_condition(lambda: bool(offer.done() or flight.fact or self._abandoned))  # noqa: B023
            if offer.done() and not (error := offer.exception()):
                self.hear(offer.result())
                return True
            if offer.done() and getattr(error and error.__cause__, "type", None) != TimeoutType.HEARTBEAT:
                break
        return flight.fact is not None

    def hear(self, report: Report) -> None:
        """A report may repeat events, or come from a worker that has been given up."""
        flight = self._flights.get(report.job)
        if flight is None:
            return
        flight.fact, flight.unfit = flight.fact or report.fact, report.unfit
        for event in report.events[flight.heard - report.first :]:
            flight.heard += 1
            self._relay(event)
            if type(event) is e.Retrying and isinstance(step := flight.job.step, Spawn):
                limiter = self._limiters[step.route.backend or self._setup.default]
                limiter.hold(step.route.provider, event.time + event.wait - workflow.time())

    def recall(self) -> None:
        """Ask back the calls that are queued or between tries. A worker finishes a call that it has begun.

        Cancelling an activity in the instant that it ends would lose its result, so call this when all else is idle.
        """
        self.recall_due = False
        self._recalls += 1
        for flight in self._flights.values():
            step = flight.job.step
            # A checker's first call is part of an attempt that is in flight.
            if isinstance(step, Spawn) and (not step.by_checker or step.attempt) and not flight.handle.cancelling():
                flight.handle.cancel()

    def abandon(self) -> bool:
        """Cancelling has no order that a replay could repeat. Workers end their steps once the workflow has closed."""
        self._abandoned = True
        for flight in self._flights.values():
            flight.landed.set()
        return True

    def _job(self, task: Task, needs: Needs, step: Spawn | Seal | RunCheck | Merge | Judge) -> Job:
        # The step's events have been recorded here.
        bare = replace(step, escalating=None, events=()) if type(step) is Spawn else step
        return Job(self._setup, to_builtins(task), bare, dict(needs))

    async def _make_room(self) -> None:
        recalls = self._recalls
        async with self._sending:
            if self._sent >= _MOST_PER_TURN and self._turn == workflow.info().get_current_history_length():
                await workflow.sleep(0.001)
            turn = workflow.info().get_current_history_length()
            self._turn, self._sent = turn, self._sent + 1 if turn == self._turn else 1
        if self._abandoned or recalls != self._recalls:
            raise WithdrawnError
