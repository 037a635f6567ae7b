"""Copying a run's events from Temporal's histories into the journal, once each and in order.

The journal's own length says where to go on, so a client that is killed at any moment loses nothing.
"""

import time
from collections import Counter
from collections.abc import Callable
from itertools import count

import anyio
import msgspec
from temporalio.api.history.v1 import HistoryEvent, WorkflowExecutionStartedEventAttributes
from temporalio.client import Client, WorkflowHandle
from temporalio.service import RPCError, RPCStatusCode

from orchestrator.core import events as e
from orchestrator.core.budget import Spend
from orchestrator.core.findings import one_line
from orchestrator.core.secrets import Secrets
from orchestrator.engine.recorder import lost_calls
from orchestrator.journal.records import Approve as Asked
from orchestrator.journal.records import with_pending
from orchestrator.journal.store import Journal
from orchestrator.journal.writer import RunWriter
from orchestrator.results.earlier_run import EarlierRun
from orchestrator.results.resuming import FORGOTTEN
from orchestrator.temporal.connection import insist, is_running
from orchestrator.temporal.event_buffer import kept_page_id
from orchestrator.temporal.messages import Approve, Continuation, Order, Page, Steering
from orchestrator.temporal.payloads import addressee, fetch_part, release_parts
from orchestrator.temporal.remote import bring_home

_decode = msgspec.json.Decoder(e.AnyEvent).decode
_CUT_SHORT = {
    "workflow_execution_failed_event_attributes": "failed",
    "workflow_execution_terminated_event_attributes": "was terminated",
    "workflow_execution_canceled_event_attributes": "was cancelled",
    "workflow_execution_timed_out_event_attributes": "timed out",
}


def mark_of(client: Client, run: str, position: int) -> str:
    """Where a session is, for its `RunStarted`: the namespace and the workflow id."""
    return f"{client.namespace}/{run}.{position}"


def namespace_of(started: e.RunStarted) -> str:
    return started.mark.rpartition("/")[0]


class JournalSync:
    """The journal's side of a run. While a session is open, only its workflow may add events.

    `shared_spend` is also charged for the calls that are copied.
    """

    def __init__(
        self,
        client: Client,
        store: Journal,
        writer: RunWriter,
        run: str,
        tell: Callable[[e.Event], None] = lambda event: None,
        shared_spend: Spend | None = None,
    ) -> None:
        self.client, self.writer, self.run, self.tell = client, writer, run, tell
        self.past = EarlierRun(run)
        self._shared_spend = shared_spend or Spend()
        self.position = 0
        # Whether a session had to be ended here, since its workflow had not done so.
        self.cut_short = False
        # Whether a history was gone, so that events were read from the pages that are kept outside it.
        self.has_expired = False
        self._kept_pages: list[str] = []
        for position, event in store.events(run):
            self.position = position
            self.past.add(event)
        self._ended = Counter(history.status for history in self.past.histories.values() if history.ended)
        self._asking = {name for name, history in self.past.histories.items() if history.question}

    @property
    def is_open(self) -> bool:
        return self.past.started is not None and self.past.finished is None

    @property
    def lacks_events(self) -> bool:
        """Whether the latest session may have done work of which no record is left."""
        return self.past.finished is not None and self.past.finished.reason == FORGOTTEN

    @property
    def handle(self) -> WorkflowHandle[None, None]:
        """The latest session."""
        assert self.past.started is not None
        return self.client.get_workflow_handle(self.past.started.mark.rpartition("/")[2])

    def record(self, event: e.Event) -> None:
        event.time = event.time or time.time()
        self.position += 1
        # A task that is done again no longer counts as ended.
        if type(event) is e.TaskStarted and (before := self.past.histories.get(event.task)) and before.ended:
            self._ended[before.status] -= 1
        self.past.add(event)
        self._shared_spend.add(event)
        self.writer.append(event)
        if type(event) is e.TaskPaused and event.question:
            self._asking.add(event.task)
        elif self._asking:
            histories = self.past.histories
            # Work that is redone takes the questions of the tasks that need it with it.
            moved = self._asking if type(event) is e.TaskStarted and event.redo else {getattr(event, "task", "")}
            self._asking -= {name for name in moved if not (name in histories and histories[name].question)}
        if type(event) is e.TaskFinished:
            self._ended[event.status] += 1
        elif type(event) is e.Approved:
            for key, request in self.writer.requests():
                if isinstance(request, Asked) and request.task == event.task:
                    self.writer.take(key)
        self.tell(event)

    def commit(self) -> None:
        past = self.past
        if past.finished:
            run = past.result()
            self.writer.finish(run.status, run.spend, run.counts, len(self._asking))
        else:
            counts = self._ended + Counter[e.Status]({"paused": len(self._asking)})
            if past.started:
                counts = with_pending(counts, len(past.started.needs), past.batches)
            self.writer.summarise("running", past.spend, counts, len(self._asking))
            self.writer.commit()

    def answer(self, asked: Asked, secrets: Secrets) -> Approve:
        history = self.past.histories.get(asked.task)
        return Approve(asked.task, secrets.redact(asked.note), len(history.attempts) if history else 0)

    async def steer(self, message: Steering) -> bool:
        """Whether the workflow was still there to hear it."""
        addressee.set(self.handle.id)
        return await insist(lambda: self.handle.signal("steer", message))

    async def latest(self) -> tuple[Continuation, Order]:
        """What the latest execution was asked to do."""
        sent = (await self._opening(None))[1].input.payloads[:2]
        continuation, order = await self.client.data_converter.decode(sent, [Continuation, Order])
        return continuation, order

    async def follow(self, wait: bool) -> None:
        """Copy what the open session has recorded, and with `wait` all that it goes on to record."""
        try:
            execution: str | None = await self._execution_to_read()
            while execution:
                handle, execution = self.client.get_workflow_handle(self.handle.id, run_id=execution), None
                async for entry in handle.fetch_history_events(wait_new_event=wait):
                    await self._read(entry)
                    execution = entry.workflow_execution_continued_as_new_event_attributes.new_execution_run_id
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            if await self._read_kept_pages() and self.is_open:
                return await self.follow(wait)
            # Without the events of an early execution, the later ones make no sense.
            if self.is_open and await is_running(self.handle):
                await self.handle.terminate(reason="retention removed events that no client had read")
            await self._close(FORGOTTEN)
        self.commit()
        if not self.is_open:
            await release_parts(self.client, self.handle.id, self._kept_pages)
        return None

    async def _read_kept_pages(self) -> bool:
        """Whether they had events that the journal lacked."""
        before, self.has_expired = self.position, True
        try:
            for number in count():
                payload = await fetch_part(self.client, kept_page_id(self.handle.id, number))
                page: Page = (await self.client.data_converter.decode([payload], [Page]))[0]
                if page.position <= self.position:
                    await self._copy_page(page)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
        return self.position > before

    async def _copy_page(self, page: Page) -> None:
        assert page.position <= self.position, "a page of events is missing"
        for body in page.events[self.position - page.position :]:
            await self._copy(_decode(body))

    async def _close(self, reason: str) -> None:
        """End a session whose workflow could not."""
        assert self.past.started is not None
        if self.is_open:
            self.cut_short = True
            for event in lost_calls(self.past.histories):
                self.record(event)
            await self._copy(e.RunFinished("paused", self.past.spend.cost_usd, self.past.started.batches, reason))

    async def _copy(self, event: e.Event) -> None:
        started = self.past.started
        if type(event) is e.RunFinished and started and started.options.remote:
            event.notes = await anyio.to_thread.run_sync(bring_home, started.cwd, self.run, started.options.remote)
        self.record(event)

    async def _read(self, entry: HistoryEvent) -> None:
        kind = entry.WhichOneof("attributes") or ""
        if kind in _CUT_SHORT:
            attributes = getattr(entry, kind)
            why = attributes.failure.message if hasattr(attributes, "failure") else getattr(attributes, "reason", "")
            await self._close(f"its Temporal workflow {_CUT_SHORT[kind]}" + (why and f": {one_line(why)}"))
        elif kind == "marker_recorded_event_attributes":
            details = entry.marker_recorded_event_attributes.details
            name = "result" in details and msgspec.json.decode(details["data"].payloads[0].data)["activity_type"]
            if name == "record":
                await self._copy_page((await self.client.data_converter.decode(details["result"].payloads, [Page]))[0])
            elif name == "keep":
                self._kept_pages += await self.client.data_converter.decode(details["result"].payloads, [str])

    async def _execution_to_read(self) -> str:
        """The run id of the last execution that began no later than where the journal ends."""
        wanted = None
        while True:
            execution, opening = await self._opening(wanted)
            start: Continuation = (await self.client.data_converter.decode(opening.input.payloads[:1], [Continuation]))[
                0
            ]
            if start.position <= self.position:
                return execution
            wanted = opening.continued_execution_run_id

    async def _opening(self, execution: str | None) -> tuple[str, WorkflowExecutionStartedEventAttributes]:
        execution = execution or (await self.handle.describe()).run_id
        first = await anext(
            self.client.get_workflow_handle(self.handle.id, run_id=execution).fetch_history_events(page_size=1)
        )
        return execution, first.workflow_execution_started_event_attributes
