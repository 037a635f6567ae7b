"""The Temporal workflow. Everything that it learns comes as a signal or an activity's result, so it can be replayed."""

import asyncio

from temporalio import workflow

from orchestrator.temporal.event_buffer import EventBuffer
from orchestrator.temporal.execution import Execution
from orchestrator.temporal.messages import Continuation, Order, Past, Report, Steering

# A history may have 51,200 events and 50 MB. The rest is room for the attempts in flight to finish.
_MOST_EVENTS = 20_000
_MOST_BYTES = 12 * 2**20
_EVENTS_PER_SLOT = 100


def first_of(error: BaseException) -> BaseException:
    """The exception inside a task group's, whose own message says nothing."""
    return first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


# Any fault, a replay by another release included, closes the workflow instead of hanging it. `resume` then goes on.
@workflow.defn(name="orchestrate", sandboxed=False, failure_exception_types=[Exception])
class RunWorkflow:
    def __init__(self) -> None:
        self._execution: Execution | None = None
        self._unread: list[Steering] = []

    @workflow.run
    async def run(self, continuation: Continuation, order: Order, past: Past) -> None:
        events = EventBuffer(continuation.position, continuation.kept_pages)
        execution = self._execution = Execution(continuation, order, past, events)
        unread, self._unread = [*continuation.unread, *self._unread], []
        for message in unread:
            execution.steer(message)
        # Handing over idles slots and reads the order again, so a wide or large run does it less often.
        size = len(order.tasks) + sum(map(len, order.items.values()))
        worth_it = min(max(_EVENTS_PER_SLOT * execution.prepared.concurrency, size), _MOST_EVENTS)

        def is_long() -> bool:
            info = workflow.info()
            many = info.is_continue_as_new_suggested() and info.get_current_history_length() > worth_it
            return not execution.scheduler.halted and (many or info.get_current_history_size() > _MOST_BYTES)

        work = asyncio.create_task(execution.run())
        while events.waiting or not work.done():
            await workflow.wait_condition(
                lambda: bool(work.done() or events.waiting or execution.dispatcher.recall_due or is_long())
            )
            if execution.dispatcher.recall_due:
                execution.dispatcher.recall()
            if is_long():
                # Activities cannot follow a workflow through continue-as-new, so they finish first.
                execution.scheduler.suspend()
            if events.waiting:
                await events.flush()
        await events.keep()
        if error := work.exception():
            raise first_of(error)
        if handover := work.result():
            continuation, past = handover
            continuation.unread, continuation.kept_pages = self._unread, events.kept_pages
            workflow.continue_as_new(args=[continuation, order, past])

    @workflow.signal
    def steer(self, message: Steering) -> None:
        if self._execution and not self._execution.scheduler.over:
            self._execution.steer(message)
        else:
            self._unread.append(message)

    @workflow.signal
    def report(self, report: Report) -> None:
        if self._execution:
            self._execution.dispatcher.hear(report)
