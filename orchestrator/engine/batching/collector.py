"""A session's provider batches: filling them with calls, sending each when it is due, and following it to its end."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Protocol

import anyio
from anyio.abc import TaskGroup
from msgspec import Struct

from orchestrator.backends.batches import batch_api
from orchestrator.backends.batches.api import BatchApi, GoneError, NotRunError, key_of
from orchestrator.backends.failures import UNBILLED, UNCOUNTED
from orchestrator.core import events as e
from orchestrator.core.calls import Call, Reply
from orchestrator.core.errors import AccountError, CallError, JournalError, TransientError
from orchestrator.core.routes import Route
from orchestrator.core.secrets import Secrets
from orchestrator.engine.backend_pool import PooledBackend
from orchestrator.engine.batching.provider_job import SETTLE_SECONDS, ProviderJob, Recording
from orchestrator.engine.batching.spool import Requests
from orchestrator.engine.protocols import Clock
from orchestrator.engine.retries import Retries

# While the run is at work, a batch is sent once no call has joined it for this long, or its first has waited so long.
_QUIET_SECONDS, _LONGEST_OPEN = 30.0, 600.0
# A batch that an earlier session was sending is looked for so long. Its calls then get new ids, which ends the search.
_LONGEST_SEARCH = 3600.0
# The calls of one back end to one model.
Lane = tuple[str | None, str]


class Run(Recording, Protocol):
    halted: str | None

    def stop(self, reason: str) -> None: ...


class Batch(Struct, eq=False):
    """`waiting` has the requests whose end is not recorded yet. `requests` is what is still to be sent."""

    job: ProviderJob
    waiting: dict[str, None] = {}
    requests: Requests | None = None
    opened: float = 0.0
    joined: float = 0.0
    is_cancelled: bool = False
    is_leaving: bool = False

    @property
    def lane(self) -> Lane:
        return self.job.note.backend, self.job.note.model

    @property
    def is_at_provider(self) -> bool:
        return self.job.note.state == "sent" and not self.job.has_ended


class Collector:
    """`on_end` hears of each batch whose calls can be read, and `on_change` of each that is over.

    With `gives_up`, a batch that the provider does not have is written off. Otherwise it stops the run.
    """

    on_end: Callable[[Batch], None]
    on_change: Callable[[], None]
    group: TaskGroup
    _run: Run

    def __init__(
        self,
        backends: Mapping[str | None, PooledBackend],
        retries: Retries,
        clock: Clock,
        secrets: Secrets,
        gives_up: bool,
    ) -> None:
        self.batches: dict[str, Batch] = {}
        self.open: dict[Lane, Batch] = {}
        # Held while a batch is on its way up, so that one at a time is in memory.
        self.sending = anyio.Lock()
        self._backends, self._retries, self._clock, self._gives_up = backends, retries, clock, gives_up
        self._redact = secrets.redact
        self._apis = {name: batch_api(pooled.backend) for name, pooled in backends.items()}
        # How many calls the account's queue takes at once, where it has refused more.
        self._room: dict[Lane, int] = {}

    def begin(self, run: Run, notes: Iterable[e.ProviderBatch], requests: Iterable[str]) -> None:
        """Take on the batches that earlier sessions left, and the requests that are still waited for."""
        self._run = run
        for note in notes:
            api = self._apis.get(note.backend)
            self.batches[note.key] = self._batch(note, api if api and api.vendor == note.vendor else None)
        for request in requests:
            if (key := key_of(request)) not in self.batches:
                self.batches[key] = self._batch(e.ProviderBatch(key, "sending", "", ""), None)
            self.batches[key].waiting[request] = None
        for batch in self.batches.values():
            note = batch.job.note
            if not note.sent_at or note.state == "collected" or (note.state == "ended" and not note.id):
                batch.job.end_with(NotRunError("it was not sent"))
            else:
                batch.job.record("sent" if note.id else "sending")
                self.group.start_soon(self._follow, batch)

    def record(self, event: e.Event) -> None:
        if type(event) is e.Notice:
            event.reason = self._redact(event.reason)
        self._run.record(event)

    def add(self, call: Call, route: Route) -> tuple[str, int]:
        """Put a call into its lane's open batch. Returns the id and the size of its request."""
        lane, api = (route.backend, route.model), self._apis[route.backend]
        assert api is not None
        batch = self.open.get(lane) or self._open(lane, api)
        assert batch.requests is not None
        request, entry = api.entry(call, batch.job.note.key, batch.requests.count + 1)
        if not batch.requests.fits(entry):
            if not batch.requests.count:
                most = f"{api.most_bytes // 10**6} MB"
                raise CallError(f"its request is larger than a whole batch may be ({most})", spent=UNBILLED)
            self._close(batch)
            return self.add(call, route)
        batch.requests.add(entry)
        batch.waiting[request], batch.joined = None, anyio.current_time()
        if batch.requests.count >= self._room.get(lane, api.most_requests):
            self._close(batch)
        return request, len(entry)

    def has_ended(self, request: str) -> bool:
        return self.batches[key_of(request)].job.has_ended

    def ended_at(self, request: str) -> float:
        return self.batches[key_of(request)].job.ended_at

    def reply(self, call: Call, request: str) -> Reply:
        return self.batches[key_of(request)].job.reply(call, request)

    def repeats(self, call: Call, request: str) -> Iterator[Reply | None]:
        return self.batches[key_of(request)].job.repeats(call, request)

    def has_batch(self, batch_id: str) -> bool:
        return any(each.job.note.id == batch_id for each in self.batches.values())

    def settle(self, request: str) -> None:
        """The request's end has been recorded."""
        del self.batches[key_of(request)].waiting[request]

    def send_due(self, quiet_seconds: float = _QUIET_SECONDS) -> None:
        now = anyio.current_time()
        for batch in list(self.open.values()):
            if now - batch.joined >= quiet_seconds or now - batch.opened >= _LONGEST_OPEN:
                self._close(batch)

    def remove_finished(self) -> None:
        for batch in self.batches.values():
            if batch.job.has_ended and not (batch.waiting or batch.is_leaving):
                batch.is_leaving = True
                self.group.start_soon(self.remove, batch)

    async def cancel(self, batch: Batch) -> None:
        try:
            await batch.job.cancel()
            batch.is_cancelled = True
        except CallError as error:
            self.record(e.Notice(f"batch {batch.job.note.id} could not be cancelled: {error}"))

    async def remove(self, batch: Batch) -> None:
        job = batch.job
        try:
            if job.note.sent_at:
                if job.note.state != "collected":
                    job.record("collected")
                await self.sync()
                await self._connect(batch)
                await job.remove()
        except JournalError as error:
            self._run.stop(str(error))
        except CallError as error:
            self.record(e.Notice(f"the files of {_name(batch)} were not deleted. `resume` tries again: {error}"))
        del self.batches[job.note.key]
        self.on_change()

    async def sync(self) -> None:
        await self._run.sync()

    def _batch(self, note: e.ProviderBatch, api: BatchApi | None) -> Batch:
        return Batch(ProviderJob(note, api, self, self._clock))

    def _open(self, lane: Lane, api: BatchApi) -> Batch:
        key = os.urandom(12).hex()
        batch = self._batch(e.ProviderBatch(key, "sending", api.vendor, lane[1], lane[0]), api)
        batch.requests, batch.opened = Requests(api), anyio.current_time()
        self.open[lane] = self.batches[key] = batch
        return batch

    def _close(self, batch: Batch) -> None:
        del self.open[batch.lane]
        batch.job.note.calls = len(batch.waiting)
        self.group.start_soon(self._follow, batch)

    async def _follow(self, batch: Batch) -> None:
        job = batch.job
        try:
            await self._connect(batch)
            if batch.requests:
                await self._send(batch, batch.requests)
            elif not (job.note.id or await self._find_left(job)):
                job.end_with(NotRunError("its batch never reached the provider"))
            if not job.has_ended:
                await job.wait()
        except (CallError, JournalError, OSError) as error:
            is_gone = isinstance(error, GoneError)
            if not (is_gone and self._gives_up):
                advice = " Resume with the back end and the key that sent it, or give it up with --retry-failed."
                said = f"{_name(batch)} cannot be followed: {str(error).rstrip('.')}.{advice * is_gone}"
                return self._run.stop(self._redact(said))
            job.end_with(NotRunError(f"its batch was given up: {error}", spent=UNCOUNTED))
        if job.status and job.status.is_over_limit:
            room = max(self._at_provider(batch.lane) or job.note.calls // 2, 1)
            self._room[batch.lane] = min(room, self._room.get(batch.lane, room))
            self.record(e.Notice(f"the account's batch queue for {job.note.model} is full, so fewer calls go at once"))
        return self.on_end(batch)

    async def _find_left(self, job: ProviderJob) -> bool:
        if (is_found := await job.find(0.0)) or self._gives_up:
            return is_found
        until = job.note.sent_at + _LONGEST_SEARCH
        if (minutes := math.ceil((until - self._clock.now()) / 60)) > 0:
            said = (
                f"a batch for {job.note.model} was on its way when the run ended, and is not listed. "
                f"So as not to pay twice, the run looks for it for {minutes} min more. "
                "To send it now, stop the run and `resume --retry-failed`"
            )
            self.record(e.Notice(said))
        return await job.find(until)

    async def _connect(self, batch: Batch) -> None:
        if pooled := self._backends.get(batch.job.note.backend):
            await batch.job.patiently(pooled.open)

    async def _send(self, batch: Batch, requests: Requests) -> None:
        """Ends with the batch at the provider, or with an error for its calls."""
        job, began, failures = batch.job, self._clock.now(), 0
        error: CallError | None = None if batch.waiting else NotRunError("it is empty")
        while error is None:
            try:
                if not await self._send_if_room(batch, requests.content):
                    await job.rest(began)
                    continue
                break
            except CallError as failure:
                if failure.spent is not UNBILLED:
                    self.record(e.Notice(f"a batch got no clear answer, and is looked for first: {failure}"))
                    if await job.find(self._clock.now() + SETTLE_SECONDS):
                        break
                    job.record("sending", is_resent=True)
                error, failure.spent = failure, UNBILLED
            if isinstance(error, TransientError):
                # A full queue has room again once our own batches end.
                failures += not self._at_provider(batch.lane)
                if failures < self._retries.tries and not self._retries.is_usage_limit(error):
                    self.record(e.Notice(f"a batch was not taken, and is sent again: {error}"))
                    await job.rest(began, error.retry_after or self._retries.first_wait * 2**failures)
                    error = None
                elif not self._retries.is_usage_limit(error):
                    error = NotRunError(str(error), self._retries.tries)
            elif not isinstance(error, AccountError):
                advice = " This server has no batch API: remove `batch: true`." * isinstance(error, GoneError)
                self._run.stop(self._redact(f"a batch was refused: {str(error).rstrip('.')}.{advice}"))
                error = NotRunError("its batch was refused")
        requests.close()
        batch.requests = None
        if error:
            job.end_with(error)

    async def _send_if_room(self, batch: Batch, content: Callable[[], bytes]) -> bool:
        async with self.sending:
            sent, room = self._at_provider(batch.lane), self._room.get(batch.lane, math.inf)
            if self._run.halted or (sent and sent + batch.job.note.calls > room):
                return False
            await batch.job.send(content)
            return True

    def _at_provider(self, lane: Lane) -> int:
        return sum(each.job.note.calls for each in self.batches.values() if each.is_at_provider and each.lane == lane)


def _name(batch: Batch) -> str:
    note = batch.job.note
    return f"batch {note.id}" if note.id else f"a batch for {note.model}"
