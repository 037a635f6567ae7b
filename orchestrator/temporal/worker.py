"""A worker: it takes turns at running the workflow, and performs steps."""

import gc
import logging
import warnings
from collections.abc import AsyncIterator, Callable
from datetime import timedelta
from pathlib import Path

import anyio
from temporalio.worker import Worker

from orchestrator.temporal.activities import Activities
from orchestrator.temporal.connection import connect, task_queue
from orchestrator.temporal.event_buffer import keep, record
from orchestrator.temporal.remote_worktrees import sweep
from orchestrator.temporal.workflow import RunWorkflow

# A heartbeat is how an activity hears of a stop, so this bounds how long that takes.
_HEARTBEAT = timedelta(seconds=3)
# How long a run waits for the worker that has it in memory, before another replays it.
_STICKY = timedelta(seconds=5)
_LAST_SECONDS = 5


async def serve(address: str, root: Path, slots: int, say: Callable[[str], None], received: AsyncIterator[int]) -> None:
    """Work until a signal, and then finish the steps in hand. A second signal ends them."""
    client = await connect(address, log=logging.getLogger("temporalio"))
    # An activity completes itself, so a heartbeat already on its way finds it gone.
    warnings.filterwarnings("ignore", "Cannot find activity to cancel")
    await sweep(str(root))
    async with anyio.create_task_group() as group:
        activities = Activities(root, group)
        worker = Worker(
            client,
            task_queue=task_queue(),
            workflows=[RunWorkflow],
            activities=[activities.perform, activities.quote, record, keep],
            max_concurrent_activities=slots,
            max_heartbeat_throttle_interval=_HEARTBEAT,
            sticky_queue_schedule_to_start_timeout=_STICKY,
            graceful_shutdown_timeout=timedelta(days=30),
        )

        async def hear_signals() -> None:
            say(f"Taking {slots} steps at once from queue '{task_queue()}' at {address}, working in {root}.")
            await anext(received)
            say("Stopping once the steps in hand have finished. Press Ctrl-C again to end them now.")
            group.start_soon(worker.shutdown)
            await anext(received)
            activities.abort()
            group.cancel_scope.deadline = anyio.current_time() + _LAST_SECONDS

        group.start_soon(hear_signals)
        # What is loaded by now lives as long as we do, so the collector need not go over it again and again.
        gc.freeze()
        await worker.run()
        group.cancel_scope.cancel()
