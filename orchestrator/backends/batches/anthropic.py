"""Anthropic's Message Batches API. A batch carries no label, so only its results show whose it is."""

from datetime import datetime
from typing import Any
from urllib.parse import quote

from msgspec import Raw, Struct

from orchestrator.backends.batches.api import BatchApi, Result, Status
from orchestrator.backends.wire import ABSENT, reader

# A result's error has a type, and not the status that a plain request would have got with it.
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "api_error": 500,
    "timeout_error": 504,
    "overloaded_error": 529,
}
_NOT_RUN = {"expired": "its batch expired before it was run", "canceled": "its batch was cancelled before it was run"}


class _Counts(Struct):
    processing: int
    succeeded: int
    errored: int
    canceled: int
    expired: int


class _Batch(Struct):
    id: str
    created_at: datetime
    processing_status: str
    request_counts: _Counts


class _Page(Struct):
    data: list[_Batch]
    has_more: bool = False


class _Outcome(Struct):
    type: str
    message: Raw = ABSENT
    error: dict[str, Any] = {}


class _Line(Struct):
    custom_id: str
    result: _Outcome


_read_batch, _read_page, _read_line = reader(_Batch), reader(_Page), reader(_Line)


class MessageBatches(BatchApi):
    most_requests, most_bytes = 100_000, 256_000_000
    head, separator, tail = b'{"requests":[', b",", b"]}"

    def wrapped(self, request: str, body: dict[str, Any]) -> dict[str, Any]:
        return {"custom_id": request, "params": body}

    def result(self, line: bytes) -> Result:
        read = _read_line(line)
        request, outcome = read.custom_id, read.result
        if outcome.type == "succeeded":
            return Result(request, outcome.message)
        if outcome.type == "errored":
            error = inner if isinstance(inner := outcome.error.get("error"), dict) else outcome.error
            return Result(request, error=error, status=_STATUSES.get(str(error.get("type"))))
        return Result(request, not_run=_NOT_RUN.get(outcome.type, f"its result is '{outcome.type}'"))

    async def create(self, key: str, content: bytes) -> Status:
        return self._status(await self.ask("POST", self._path(), _read_batch, content=content))

    async def page(self, after: str | None, limit: int) -> tuple[list[Status], bool]:
        query = f"?limit={limit}" + (f"&after_id={quote(after, '')}" if after else "")
        page = await self.ask("GET", self._path() + query, _read_page)
        return [self._status(batch) for batch in page.data], page.has_more

    async def status(self, batch: str) -> Status:
        return self._status(await self.ask("GET", self._path(batch), _read_batch))

    async def cancel(self, batch: str) -> None:
        await self.ask("POST", f"{self._path(batch)}/cancel", _read_batch)

    def _path(self, batch: str = "") -> str:
        return f"{self.backend.path()}/batches/{quote(batch, '')}".removesuffix("/")

    def _status(self, batch: _Batch) -> Status:
        counts, path = batch.request_counts, self._path(batch.id)
        done = counts.succeeded + counts.errored + counts.canceled + counts.expired
        return Status(
            id=batch.id,
            created=batch.created_at.timestamp(),
            ended=batch.processing_status == "ended",
            total=counts.processing + done,
            succeeded=counts.succeeded,
            done=done,
            # Not its `results_url`: the key goes to no address that a response names.
            results=(f"{path}/results",),
            stored=(path,),
        )


create = MessageBatches
