"""One batch at a provider, from its sending to its deletion.

The journal has the intent before anything is sent. Where it is then unknown whether the batch arrived, as after a
crash or a timeout, it is looked for among the account's batches. Neither vendor takes an idempotency key or says how
soon a batch is listed, so the search goes on after the batch is sent again. Of two copies, one is cancelled.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, TypeVar

import anyio.to_thread
from msgspec.structs import replace

from orchestrator.backends.batches.api import BatchApi, GoneError, NotRunError, Result, Status, key_of, line_of
from orchestrator.backends.failures import UNBILLED, UNCOUNTED
from orchestrator.core import events as e
from orchestrator.core.calls import Call, Reply
from orchestrator.core.errors import AccountError, CallError, TransientError
from orchestrator.engine.batching.spool import Results
from orchestrator.engine.protocols import Clock

T = TypeVar("T")

# A batch is asked after every tenth of the time that it has been waited for, within these bounds.
_LEAST_REST, _MOST_REST = 1.0, 60.0
# How long a provider may take to show a batch. Both vendors' SDKs give a request this long.
SETTLE_SECONDS = 600.0
_LONGEST_RETRY_AFTER = 3600.0
_PAGE = 100
# Results that fall short of the provider's own count are taken for all that there is once they do so this often.
_SAME_DOWNLOADS = 3
_QUIET_FAILURES = 3


class Recording(Protocol):
    def record(self, event: e.Event) -> None: ...

    async def sync(self) -> None: ...


class Owner(Recording, Protocol):
    def has_batch(self, batch_id: str) -> bool: ...


class ProviderJob:
    """`note` is the latest that the journal has of it. `api` is None if the run can no longer reach that vendor."""

    def __init__(self, note: e.ProviderBatch, api: BatchApi | None, host: Owner, clock: Clock) -> None:
        self.note = note
        self.has_ended = False
        # When this session learnt of its end.
        self.ended_at = 0.0
        self.status: Status | None = None
        self._api, self._host, self._clock = api, host, clock
        self._results: Results | None = None
        # What stands for every result of a batch that has none.
        self._error: CallError | None = None
        # Its other copies, the batches that proved to be strangers', and when each that may be a copy was last listed.
        self._spares: dict[str, Status] = {}
        self._strangers: set[str] = set()
        self._unsure: dict[str, float] = {}

    @property
    def api(self) -> BatchApi:
        if self._api is None:
            raise GoneError(f"the run no longer has the {self.note.vendor} back end that it was sent through")
        return self._api

    def record(self, state: e.BatchState, **changes: Any) -> None:
        self.note = replace(self.note, **{"time": 0.0, "state": state, "unclaimed_usd": 0.0, **changes})
        self._host.record(self.note)

    async def send(self, content: Callable[[], bytes]) -> None:
        """After an error that is not `UNBILLED`, only `find` can tell whether it arrived."""
        if not self.note.sent_at:
            try:
                newest, _ = await self.api.page(None, 1)
            except CallError as error:
                error.spent = UNBILLED
                raise
            if newest:
                self.note = replace(self.note, after=newest[0].id, after_created=newest[0].created)
        self.record("sending", sent_at=self._clock.now())
        await self._host.sync()
        await self._adopt(await self.api.create(self.note.key, content()))

    async def find(self, until: float) -> bool:
        """Whether the batch is listed by then."""
        began = self._clock.now()
        while True:
            is_last = self._clock.now() >= until
            if copies := await self._new_copies():
                self._unsure.clear()
                await self._adopt(copies[0])
                return True
            if is_last and not self._unsure:
                return False
            await self.rest(began)

    async def wait(self) -> None:
        """Return once the batch has ended and its results are on this machine."""
        began = self._clock.now()
        if self.status and not self.status.ended:
            await self.rest(began)
        while True:
            self.status = await self._status_of(self.note.id)
            if self.note.is_resent:
                self.status = await self._keep_one_copy(self.status)
            copies = (*self._spares.values(), self.status)
            if all(copy.ended for copy in copies) and not self._unsure:
                break
            if self.status.done != self.note.done and not self.status.ended:
                self.record("sent", done=self.status.done)
            await self.rest(began)
        self._results = await self._download(*copies)
        self.has_ended, self.ended_at = True, self._clock.now()
        self.record("ended", done=self.status.done)

    def end_with(self, error: CallError) -> None:
        self.has_ended, self.ended_at, self._error = True, self._clock.now(), error
        if self.note.sent_at and self.note.state in ("sending", "sent"):
            self.record("ended")

    def reply(self, call: Call, request: str) -> Reply:
        """Raises the `CallError` that the request ended in."""
        if self._error:
            raise self._error.with_traceback(None)
        status, results = self.status, self._results
        assert status is not None and results is not None
        if result := results.get(request):
            return self.api.reply(call, result)
        if status.is_over_limit:
            if self.note.calls == 1:
                raise NotRunError("the account's batch queue has no room even for this one request", tries=1)
            raise NotRunError("its batch did not fit in the account's queue")
        if error := status.errors.get(line_of(request)) or status.errors.get(None):
            return self.api.reply(call, Result(request, error=error, status=400))
        if status.errors:
            raise NotRunError("its batch was rejected for other requests in it")
        spent = UNCOUNTED if results.succeeded < status.succeeded else UNBILLED
        raise NotRunError("its batch ended with no result for it", tries=1, spent=spent)

    def repeats(self, call: Call, request: str) -> Iterator[Reply | None]:
        """What was billed for a request besides its `reply`, by copies that ran it before they were cancelled."""
        for result in self._results.repeats(request) if self._results and self._spares else ():
            try:
                yield self.api.reply(call, result)
            except CallError as error:
                yield error.spent

    async def cancel(self) -> None:
        await self.patiently(partial(self.api.cancel_unless_ended, self.note.id), _QUIET_FAILURES)
        if self.note.state == "sent":
            self.record("sent", cancelled=True)

    async def remove(self) -> None:
        """Delete all that the provider keeps of it. Call this once what came of its calls is stored."""
        self.close()
        try:
            status = self.status or (await self.api.status(self.note.id) if self.note.id else None)
        except GoneError:
            status = None
        if self._api:
            uploads = await self.patiently(partial(self._api.uploads, self.note.key), _QUIET_FAILURES)
            stored = [path for copy in (status, *self._spares.values()) if copy for path in copy.stored]
            for path in dict.fromkeys((*stored, *uploads)):
                await self.patiently(partial(self._api.delete, path), _QUIET_FAILURES)
        self.record("removed")

    def close(self) -> None:
        if self._results is not None:
            self._results.close()

    async def rest(self, since: float, least: float = 0.0) -> None:
        now = self._clock.now()
        await self._clock.sleep_until(now + max(min(max((now - since) / 10, _LEAST_REST), _MOST_REST), least))

    async def patiently(self, ask: Callable[[], Awaitable[T]], tries: int | None = None, was_seen: bool = False) -> T:
        """The batch goes on through an outage, so by default there is no end to the tries.

        Anthropic has answered 404 for minutes about new batches, so one that `was_seen` is not taken for gone at once.
        """
        began, failures = self._clock.now(), 0
        while True:
            try:
                return await ask()
            except GoneError:
                if not was_seen or self._clock.now() - began > SETTLE_SECONDS:
                    raise
                await self.rest(began)
            except (TransientError, AccountError) as error:
                failures += 1
                if failures == tries or (isinstance(error, AccountError) and error.kind == "login"):
                    raise
                if failures == _QUIET_FAILURES:
                    self._host.record(e.Notice(f"a batch cannot be reached for now, and is asked for again: {error}"))
                await self.rest(began, min(error.retry_after or 0.0, _LONGEST_RETRY_AFTER))

    async def _adopt(self, status: Status) -> None:
        self.status = status
        self.record("sent", id=status.id)
        await self._host.sync()

    async def _status_of(self, batch: str) -> Status:
        return await self.patiently(partial(self.api.status, batch), was_seen=self.status is not None)

    async def _keep_one_copy(self, known: Status) -> Status:
        """The copy that has got furthest. The others are cancelled, and what they had answered is used too."""
        late = await self._new_copies()
        copies = [known, *late, *[await self._status_of(spare) for spare in self._spares]]
        kept = max(copies, key=lambda copy: (copy.succeeded, not copy.ended, -copy.created)) if late else known
        self._spares = {copy.id: copy for copy in copies if copy is not kept}
        if late:
            self._host.record(e.Notice(f"batch {late[0].id} was listed after it had been sent again. One copy is kept"))
            await self._adopt(kept)
        # A batch that may be a stranger's cannot be cancelled, so ours is. If it is one, the calls are sent once more.
        for copy in copies:
            if not copy.ended and (copy is not kept or self._unsure):
                with suppress(CallError):
                    await self.api.cancel(copy.id)
        return kept

    async def _new_copies(self) -> list[Status]:
        """Those that are proved to be this batch. One with no label is `_unsure` until its results tell."""
        copies = []
        for status in await self.patiently(self._candidates):
            self._unsure.pop(status.id, None)
            if status.id in self._strangers or status.id in self._spares or self._host.has_batch(status.id):
                continue
            if status.key is None and not status.ended:
                if not self.status or status.created <= self.status.created:
                    self._unsure[status.id] = self._clock.now()
            elif status.key or await self._has_our_results(status):
                copies.append(status)
        self._unsure = {name: at for name, at in self._unsure.items() if self._clock.now() - at < SETTLE_SECONDS}
        return copies

    async def _candidates(self) -> list[Status]:
        """The batches that came after the intent, and have our label, or where there is none our size."""
        note, after = self.note, None
        found: list[Status] = []
        while True:
            page, has_more = await self.api.page(after, _PAGE)
            for status in page:
                if status.created < note.after_created:
                    return found
                # A file's requests are not counted until it has been read.
                may_have_our_size = status.total == note.calls or not (status.total or status.ended)
                if status.key == note.key or (status.key is None and may_have_our_size and status.id != note.after):
                    found.append(status)
            if not (has_more and page):
                return found
            after = page[-1].id

    async def _has_our_results(self, status: Status) -> bool:
        try:
            results = await self._download(status)
        except GoneError:
            is_ours = False
        else:
            results.close()
            is_ours = key_of(results.any_request()) == self.note.key
        if not is_ours:
            self._strangers.add(status.id)
        return is_ours

    async def _download(self, *copies: Status) -> Results:
        paths, succeeded = [path for copy in copies for path in copy.results], max(copy.succeeded for copy in copies)
        sizes: list[int] = []

        async def once() -> Results:
            results = Results(self.api)
            try:
                for path in paths:
                    await self.api.download(path, results.write)
                    results.end_file()
                await anyio.to_thread.run_sync(results.index)
                is_short = results.succeeded < succeeded or (bool(paths) and not len(results))
                sizes.append(results.size)
                if results.is_cut or (is_short and sizes.count(max(sizes)) < _SAME_DOWNLOADS):
                    raise TransientError("the download of its results broke off")
            except BaseException:
                results.close()
                raise
            return results

        return await self.patiently(once, was_seen=True)
