"""A client's stay with a workflow: events come in, requests and config edits go out, and silence is explained."""

import asyncio

import anyio
from temporalio.api.enums.v1 import PendingWorkflowTaskState
from temporalio.service import RPCError

from orchestrator.core.errors import InputError
from orchestrator.core.events import Notice
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.engine.session import POLL_SECONDS
from orchestrator.journal import records
from orchestrator.temporal.connection import insist
from orchestrator.temporal.journal_sync import JournalSync
from orchestrator.temporal.messages import Reconfigure, Steering, Stop
from orchestrator.temporal.run_spec import routing_of

_LOOK_SECONDS = 3.0
# How many looks in a row must find the workflow waiting for a worker.
_LOOKS = 4
# After a second Ctrl-C the client leaves, whether or not the workflow answers.
_LAST_SECONDS = 10.0


class ClientSession:
    """What watchers steer. The client leaves when `scope` is cancelled."""

    def __init__(self, plan: PreparedRun, mirror: JournalSync) -> None:
        self.plan = plan
        self.mirror = mirror
        self.scope = anyio.CancelScope()
        self.stopped = False
        self._refusal: InputError | None = None
        self._outgoing: asyncio.Queue[Steering] = asyncio.Queue()

    def stop(self, reason: str, now: bool = False) -> None:
        self.stopped = True
        self.send(Stop(reason, now))
        if now:
            self.scope.deadline = min(self.scope.deadline, anyio.current_time() + _LAST_SECONDS)

    def send(self, message: Steering) -> None:
        self._outgoing.put_nowait(message)

    async def stay(self, fresh: bool = False) -> None:
        """Return when the stretch has ended. A `fresh` one that no worker takes up is ended with an `InputError`."""
        async with anyio.create_task_group() as beside:
            beside.start_soon(self._forward)
            beside.start_soon(self._listen)
            beside.start_soon(self._explain_silence, self.mirror.position if fresh else None)
            await insist(lambda: self.mirror.follow(wait=True))
            beside.cancel_scope.cancel()
        self._outgoing = asyncio.Queue()
        if self._refusal:
            raise self._refusal

    async def _forward(self) -> None:
        while True:
            message = await self._outgoing.get()
            await self.mirror.steer(message)

    async def _listen(self) -> None:
        """The config may have been edited while nobody was attached, so it is first sent unasked."""
        plan, mirror = self.plan, self.mirror
        sent: list[tuple[int, records.Request]] = []
        router, warned = None, len(plan.warnings)
        while True:
            if (current := plan.policy.current()) is not router:
                self.send(Reconfigure(routing_of(plan), plan.secrets.redact_all(plan.warnings[warned:])))
                router, warned = current, len(plan.warnings)
            requests = mirror.writer.requests()
            for key, request in requests:
                if isinstance(request, records.Stop):
                    self.stop("it was told to stop", request.now)
                    mirror.writer.take(key)
                # An answer stays in the journal until its event comes back, in case the stretch ends first.
                elif (key, request) not in sent:
                    self.send(mirror.answer(request, plan.secrets))
            sent = requests
            mirror.commit()
            await anyio.sleep(POLL_SECONDS)

    async def _explain_silence(self, began_at: int | None) -> None:
        mirror, address = self.mirror, self.plan.options.temporal
        unanswered = untaken = 0
        while True:
            position = mirror.position
            await anyio.sleep(_LOOK_SECONDS)
            if mirror.position != position:
                unanswered = untaken = 0
                continue
            queue = await self._unserved_queue()
            unanswered, untaken = unanswered + 1 if queue is None else 0, untaken + 1 if queue else 0
            if unanswered == 2:
                mirror.tell(Notice(f"the Temporal server at {address} does not answer. The run goes on when it does."))
            if untaken == _LOOKS:
                advice = (
                    f"no worker is serving the task queue '{queue}' in namespace '{mirror.client.namespace}'. "
                    f"Start one with `orchestrate worker --temporal {address}`"
                )
                if mirror.position == began_at:
                    self._refusal = InputError(f"{advice}, and then `orchestrate resume {mirror.run}`.")
                    await mirror.handle.terminate(reason="no worker took it up")
                    return
                mirror.tell(Notice(f"{advice}. The run waits until then."))

    async def _unserved_queue(self) -> str | None:
        """The workflow's queue if it waits there for a worker, else nothing; None if the server does not say."""
        try:
            with anyio.fail_after(_LOOK_SECONDS):
                described = await self.mirror.handle.describe()
        except (RPCError, TimeoutError):
            return None
        state = described.raw_description.pending_workflow_task.state
        return described.task_queue if state == PendingWorkflowTaskState.PENDING_WORKFLOW_TASK_STATE_SCHEDULED else ""
