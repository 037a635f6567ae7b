"""One batch at a provider, from its sending to its deletion.

The journal has the intent before anything is sent. Where it is then unknown whether the batch arrived, as after a
crash or a timeout, it is looked for among the account's batches, and sent again only once it is known not to be there.
"""

from collections.abc import Awaitable, Callable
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
# How long a provider may go on with a request whose sender has gone, and how long ago one has surely ended.
_SETTLE_SECONDS, _LONG_AGO = 120.0, 3600.0
_PAGE = 100
# Results that fall short of the provider's own count are taken for all that there is once they do so this often.
_SAME_DOWNLOADS = 3
_QUIET_FAILURES = 3


class Recording(Protocol):
    def record(self, event: e.Event) -> None: ...

    async def sync(self) -> None: ...


class ProviderJob:
    """`note` is the latest that the journal has of it. `api` is None if the run can no longer reach that vendor."""

    def __init__(self, note: e.ProviderBatch, api: BatchApi | None, host: Recording, clock: Clock) -> None:
        self.note = note
        self.has_ended = False
        # When this session learnt of its end.
        self.ended_at = 0.0
        self.status: Status | None = None
        self._api, self._host, self._clock = api, host, clock
        self._results: Results | None = None
        # What stands for every result of a batch that has none.
        self._error: CallError | None = None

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

    async def find(self, known: Callable[[str], bool]) -> bool:
        """Whether the batch is at the provider. `known` says which ids are those of the run's other batches."""
        began = self._clock.now()
        settled = began if began - self.note.sent_at > _LONG_AGO else began + _SETTLE_SECONDS
        others: set[str] = set()
        while True:
            is_last, is_open = self._clock.now() >= settled, False
            for status in await self.patiently(self._candidates):
                if status.id in others or known(status.id):
                    continue
                if status.key is None and not status.ended:
                    is_open = True
                elif status.key or await self._has_our_results(status):
                    await self._adopt(status)
                    return True
                else:
                    others.add(status.id)
            if is_last and not is_open:
                return False
            await self.rest(began)

    async def wait(self) -> None:
        """Return once the batch has ended and its results are on this machine."""
        began = self._clock.now()
        while not (self.status and self.status.ended):
            if self.status:
                await self.rest(began)
            self.status = await self.patiently(partial(self.api.status, self.note.id))
            if self.status.done != self.note.done and not self.status.ended:
                self.record("sent", done=self.status.done)
        self._results = await self._download(self.status)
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

    async def cancel(self) -> None:
        await self.patiently(partial(self.api.cancel_unless_ended, self.note.id), _QUIET_FAILURES)

    async def remove(self) -> None:
        """Delete all that the provider keeps of it. Call this once what came of its calls is stored."""
        self.close()
        try:
            status = self.status or (await self.api.status(self.note.id) if self.note.id else None)
        except GoneError:
            status = None
        if self._api:
            uploads = await self.patiently(partial(self._api.uploads, self.note.key), _QUIET_FAILURES)
            for path in dict.fromkeys((*(status.stored if status else ()), *uploads)):
                await self.patiently(partial(self._api.delete, path), _QUIET_FAILURES)
        self.record("removed")

    def close(self) -> None:
        if self._results is not None:
            self._results.close()

    async def rest(self, since: float, least: float = 0.0) -> None:
        now = self._clock.now()
        await self._clock.sleep_until(now + max(min(max((now - since) / 10, _LEAST_REST), _MOST_REST), least))

    async def patiently(self, ask: Callable[[], Awaitable[T]], tries: int | None = None) -> T:
        """The batch goes on through an outage, so by default there is no end to the tries."""
        began, failures = self._clock.now(), 0
        while True:
            try:
                return await ask()
            except (TransientError, AccountError) as error:
                failures += 1
                if failures == tries or (isinstance(error, AccountError) and error.kind == "login"):
                    raise
                if failures == _QUIET_FAILURES:
                    self._host.record(e.Notice(f"a batch cannot be reached for now, and is asked for again: {error}"))
                await self.rest(began, min(error.retry_after or 0.0, _LONG_AGO))

    async def _adopt(self, status: Status) -> None:
        self.status = status
        self.record("sent", id=status.id)
        await self._host.sync()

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
            return False
        results.close()
        return key_of(results.any_request()) == self.note.key

    async def _download(self, status: Status) -> Results:
        sizes: list[int] = []

        async def once() -> Results:
            results = Results(self.api)
            try:
                for path in status.results:
                    await self.api.download(path, results.write)
                    results.end_file()
                await anyio.to_thread.run_sync(results.index)
                is_short = results.succeeded < status.succeeded or (bool(status.results) and not len(results))
                sizes.append(results.size)
                if results.is_cut or (is_short and sizes.count(max(sizes)) < _SAME_DOWNLOADS):
                    raise TransientError("the download of its results broke off")
            except BaseException:
                results.close()
                raise
            return results

        return await self.patiently(once)
