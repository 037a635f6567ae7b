"""OpenAI's Batch API. The requests go up as a file, and the results come back as one or two."""

from typing import Any
from urllib.parse import quote

from msgspec import Raw, Struct, field

from orchestrator.backends.batches.api import BatchApi, Result, Status
from orchestrator.backends.failures import UNBILLED
from orchestrator.backends.wire import ABSENT, encode, optional, reader
from orchestrator.core.errors import CallError

_LABEL = "orchestrator_batch"
_ENDED = ("completed", "failed", "expired", "cancelled")
_OVER_LIMIT = ("token_limit_exceeded", "request_limit_exceeded")
_NOT_RUN = {
    "batch_expired": "its batch expired before it was run",
    "batch_cancelled": "its batch was cancelled before it was run",
}


class _Counts(Struct):
    total: int = 0
    completed: int = 0
    failed: int = 0


class _Errors(Struct):
    data: list[dict[str, Any]] | None = None


class _Batch(Struct):
    id: str
    created_at: float
    status: str
    input_file_id: str | None = None
    output_file_id: str | None = None
    error_file_id: str | None = None
    request_counts: _Counts | None = None
    errors: _Errors | None = None
    metadata: dict[str, Any] | None = None


class _Page(Struct):
    data: list[_Batch]
    has_more: bool = False


class _File(Struct):
    id: str
    filename: str = ""


class _Files(Struct):
    data: list[_File]


class _Response(Struct):
    status: int = field(name="status_code")
    body: Raw = ABSENT


class _Line(Struct):
    custom_id: str
    response: _Response | None = None
    error: dict[str, Any] | None = None


_read_batch, _read_page, _read_line = reader(_Batch), reader(_Page), reader(_Line)
_read_file, _read_files, _read_any = reader(_File), reader(_Files), reader(object)


class FileBatches(BatchApi):
    most_requests, most_bytes = 50_000, 200_000_000
    head, separator, tail = b"", b"\n", b"\n"

    def wrapped(self, request: str, body: dict[str, Any]) -> dict[str, Any]:
        return {"custom_id": request, "method": "POST", "url": self._endpoint, "body": body}

    def result(self, line: bytes) -> Result:
        read = _read_line(line)
        request, response = read.custom_id, read.response
        if response and response.status == 200:
            return Result(request, response.body)
        if response:
            error = read.error or optional(_read_any, response.body) or f"HTTP {response.status}"
            return Result(request, error=error, status=response.status)
        if read.error is None:
            return Result(request, not_run="its result is empty")
        return Result(request, error=read.error, not_run=_NOT_RUN.get(str(read.error.get("code")), ""))

    async def create(self, key: str, content: bytes) -> Status:
        form = {"data": {"purpose": "batch"}, "files": [("file", (_file_name(key), content, "application/jsonl"))]}
        try:
            file = await self.ask("POST", "/files", _read_file, **form)
        except CallError as error:
            # An upload starts no work.
            error.spent = UNBILLED
            raise
        body = {
            "input_file_id": file.id,
            "endpoint": self._endpoint,
            "completion_window": "24h",
            "metadata": {_LABEL: key},
        }
        return self._status(await self.ask("POST", "/batches", _read_batch, content=encode(body)))

    async def page(self, after: str | None, limit: int) -> tuple[list[Status], bool]:
        query = f"?limit={limit}" + (f"&after={quote(after, '')}" if after else "")
        page = await self.ask("GET", f"/batches{query}", _read_page)
        return [self._status(batch) for batch in page.data], page.has_more

    async def status(self, batch: str) -> Status:
        return self._status(await self.ask("GET", f"/batches/{quote(batch, '')}", _read_batch))

    async def cancel(self, batch: str) -> None:
        await self.ask("POST", f"/batches/{quote(batch, '')}/cancel", _read_batch)

    async def uploads(self, key: str) -> list[str]:
        """The one page has the newest 10,000."""
        files = await self.ask("GET", "/files?purpose=batch", _read_files)
        return [_file_path(file.id) for file in files.data if file.filename == _file_name(key)]

    @property
    def _endpoint(self) -> str:
        return f"/v1{self.backend.path()}"

    def _status(self, batch: _Batch) -> Status:
        """A compatible server may drop the metadata, so there a batch with none may still be ours."""
        return _status(batch, None if self.backend.endpoint.custom else "")


def _file_name(key: str) -> str:
    return f"orchestrator-{key}.jsonl"


def _file_path(file: str) -> str:
    return f"/files/{quote(file, '')}"


def _status(batch: _Batch, unlabelled: str | None) -> Status:
    counts = batch.request_counts or _Counts()
    outputs = [_file_path(file) for file in (batch.output_file_id, batch.error_file_id) if file]
    errors = (batch.errors or _Errors()).data or [] if batch.status == "failed" else []
    return Status(
        id=batch.id,
        created=batch.created_at,
        ended=batch.status in _ENDED,
        total=counts.total,
        succeeded=counts.completed,
        done=counts.completed + counts.failed,
        key=str(batch.metadata.get(_LABEL, "")) if batch.metadata else unlabelled,
        results=tuple(f"{path}/content" for path in outputs),
        stored=(*outputs, *([_file_path(batch.input_file_id)] if batch.input_file_id else ())),
        # A batch has one model, so an unknown one is every line's fault.
        errors={None if error.get("code") == "model_not_found" else error.get("line"): error for error in errors},
        is_over_limit=any(error.get("code") in _OVER_LIMIT for error in errors),
    )


create = FileBatches
