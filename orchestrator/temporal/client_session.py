"""The client's side of a run: it copies events, forwards requests and config edits, and warns if no worker answers."""

import asyncio
from collections.abc import Awaitable, Callable

import anyio
from temporalio.api.enums.v1 import PendingWorkflowTaskState
from temporalio.service import RPCError

from orchestrator.core.errors import InputError
from orchestrator.core.events import Event, Notice
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.engine.session import POLL_SECONDS
from orchestrator.journal import records
from orchestrator.journal.store import Journal
from orchestrator.temporal.connection import insist
from orchestrator.temporal.journal_sync import JournalSync
from orchestrator.temporal.messages import Reconfigure, Steering, Stop
from orchestrator.temporal.run_spec import routing_of

_LOOK_SECONDS = 3.0
# How many looks in a row must find the workflow waiting for a worker.
_LOOKS = 4
# After a second Ctrl-C the client leaves, whether or not the workflow answers.
_LAST_SECONDS = 10.0


class ClientHost:
    """The `Host` through which a client waits for the readers of its run."""

    def __init__(self, client: "ClientSession") -> None:
        self._client = client

    def record(self, event: Event) -> None:
        self._client.sync.record(event)

    async def sync(self) -> None:
        self._client.sync.commit()

    async def wait(self, until: Callable[[], Awaitable[object]]) -> None:
        await self._client.wait(until)


class ClientSession:
    """The `Controls` of a run on Temporal. The client leaves when `scope` is cancelled, which only a stop does."""

    def __init__(self, prepared: PreparedRun, store: Journal, sync: JournalSync) -> None:
        self.prepared = prepared
        self.sync = sync
        self.scope = anyio.CancelScope(shield=True)
        self.stopped: Stop | None = None
        # Whether a workflow may be at work, and whether this client has done with the run.
        self.reached = self.over = False
        self._store = store
        self._waiting = anyio.CancelScope()
        self._refusal: InputError | None = None
        self._outgoing: asyncio.Queue[Steering] = asyncio.Queue()

    def stop(self, reason: str, now: bool = False) -> None:
        self.stopped = Stop(reason, now)
        self.send(self.stopped)
        if self.sync.is_open:
            self.sync.writer.note_stop()
        self._waiting.cancel()
        if now:
            self.scope.deadline = min(self.scope.deadline, anyio.current_time() + _LAST_SECONDS)

    def approve(self, name: str, note: str = "") -> bool:
        """Through the journal, where an answer stays until the workflow has taken it."""
        history = self.sync.past.histories.get(name)
        if self.over or not (history and history.question):
            return False
        self.sync.commit()
        if self.is_halted:
            return False
        self._store.approve(self.sync.run, name, note)
        return True

    @property
    def is_halted(self) -> bool:
        """Whether the run has been stopped, or has ended early, so that only a resume can go on with it."""
        return bool(self.stopped or (self.sync.past.finished and self.sync.past.finished.reason))

    @property
    def has_answers(self) -> bool:
        """Whether a task still waits that has been answered."""
        histories = self.sync.past.histories
        named = (request.task for _, request in self.sync.writer.requests() if isinstance(request, records.Approve))
        return any(name in histories and histories[name].question for name in named)

    async def wait(self, until: Callable[[], Awaitable[object]]) -> None:
        """A stop ends the wait."""
        if not self.stopped:
            with anyio.CancelScope() as self._waiting:
                await until()

    def send(self, message: Steering) -> None:
        self._outgoing.put_nowait(message)

    async def stay(self, fresh: bool = False) -> None:
        """Return when the session has ended. A `fresh` one that no worker takes up is ended with an `InputError`."""
        self.reached = True
        async with anyio.create_task_group() as beside:
            beside.start_soon(self._forward)
            beside.start_soon(self._listen)
            beside.start_soon(self._explain_silence, self.sync.position if fresh else None)
            await insist(lambda: self.sync.follow(wait=True))
            beside.cancel_scope.cancel()
        self._outgoing = asyncio.Queue()
        if self._refusal:
            raise self._refusal

    async def _forward(self) -> None:
        while True:
            message = await self._outgoing.get()
            await self.sync.steer(message)

    async def _listen(self) -> None:
        """The config may have been edited while nobody was attached, so it is first sent unasked."""
        prepared, sync = self.prepared, self.sync
        sent: list[tuple[int, records.Request]] = []
        router, warned = None, len(prepared.warnings)
        while True:
            if (current := prepared.policy.current()) is not router:
                self.send(Reconfigure(routing_of(prepared), prepared.secrets.redact_all(prepared.warnings[warned:])))
                router, warned = current, len(prepared.warnings)
            requests = sync.writer.requests()
            for key, request in requests:
                if isinstance(request, records.Stop):
                    self.stop("it was told to stop", request.now)
                    sync.writer.take(key)
                # An answer stays in the journal until its event comes back, in case the session ends first.
                elif (key, request) not in sent:
                    self.send(sync.answer(request, prepared.secrets))
            sent = requests
            sync.commit()
            await anyio.sleep(POLL_SECONDS)

    async def _explain_silence(self, began_at: int | None) -> None:
        sync, address = self.sync, self.prepared.options.temporal
        unanswered = untaken = 0
        while True:
            position = sync.position
            await anyio.sleep(_LOOK_SECONDS)
            if sync.position != position:
                unanswered = untaken = 0
                continue
            queue = await self._unserved_queue()
            unanswered, untaken = unanswered + 1 if queue is None else 0, untaken + 1 if queue else 0
            if unanswered == 2:
                sync.tell(Notice(f"the Temporal server at {address} does not answer. The run goes on when it does."))
            if untaken == _LOOKS:
                advice = (
                    f"no worker is serving the task queue '{queue}' in namespace '{sync.client.namespace}'. "
                    f"Start one with `orchestrate worker --temporal {address}`"
                )
                if sync.position == began_at:
                    self._refusal = InputError(f"{advice}, and then `orchestrate resume {sync.run}`.")
                    await sync.handle.terminate(reason="no worker took it up")
                    return
                sync.tell(Notice(f"{advice}. The run waits until then."))

    async def _unserved_queue(self) -> str | None:
        """The workflow's queue if it waits there for a worker, else nothing; None if the server does not say."""
        try:
            with anyio.fail_after(_LOOK_SECONDS):
                described = await self.sync.handle.describe()
        except (RPCError, TimeoutError):
            return None
        state = described.raw_description.pending_workflow_task.state
        return described.task_queue if state == PendingWorkflowTaskState.PENDING_WORKFLOW_TASK_STATE_SCHEDULED else ""
