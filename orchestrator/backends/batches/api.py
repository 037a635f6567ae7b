"""What the two batch APIs share: a call as a request, a result as a reply, and the state of a batch."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import aclosing
from typing import Any, ClassVar, TypeVar, get_args

from msgspec import Raw, Struct
from msgspec.structs import replace

from orchestrator.backends.bodies import DOWNLOAD
from orchestrator.backends.failures import UNBILLED, failure, read_error
from orchestrator.backends.model_api import ModelApi
from orchestrator.backends.refused_options import Option
from orchestrator.backends.wire import ABSENT, encode
from orchestrator.core.calls import Call, Reply
from orchestrator.core.errors import CallError

T = TypeVar("T")

_OPTIONS: tuple[Option, ...] = get_args(Option)


class GoneError(CallError):
    """The vendor has no such batch or file, at least not for this key."""


class NotRunError(CallError):
    """A request was not carried out, through no fault of the model, so the call goes into another batch.

    It uses up this many of the call's `tries`.
    """

    def __init__(self, message: str, tries: int = 0, spent: Reply = UNBILLED) -> None:
        super().__init__(message, spent=spent)
        self.tries = tries


class Status(Struct, frozen=True, kw_only=True):
    """A batch as its vendor describes it. `created` is by the vendor's clock."""

    id: str
    created: float
    ended: bool
    total: int
    succeeded: int
    done: int
    # The key that it was sent with, or "" for someone else's. None where the vendor keeps no label.
    key: str | None = None
    # The paths of its results, and all the paths that must be deleted to leave nothing behind.
    results: tuple[str, ...] = ()
    stored: tuple[str, ...] = ()
    # Why it was rejected whole: the errors by line, with one about all the lines under None; or for want of room.
    errors: Mapping[int | None, Any] = {}
    is_over_limit: bool = False


class Result(Struct, frozen=True):
    """One request's end: the `body` of a response, an `error` with the status that it stands for, or `not_run`."""

    request: str
    body: Raw = ABSENT
    error: Any = None
    status: int | None = None
    not_run: str = ""


def key_of(request: str) -> str:
    """A request's id is its batch's key, its line, and the options that had been refused when it was made."""
    return request.partition("-")[0]


def line_of(request: str) -> int:
    return int(request.split("-")[1])


class BatchApi:
    """A batch is sent as `head`, the entries with a `separator` between them, and `tail`."""

    most_requests: ClassVar[int]
    most_bytes: ClassVar[int]
    head: ClassVar[bytes]
    separator: ClassVar[bytes]
    tail: ClassVar[bytes]

    def __init__(self, backend: ModelApi) -> None:
        self.backend = backend
        self.vendor = backend.vendor.sdk

    def wrapped(self, request: str, body: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def result(self, line: bytes) -> Result:
        """Raises `ValueError` for a line that is no result."""
        raise NotImplementedError

    async def create(self, key: str, content: bytes) -> Status:
        """Only an error that is `UNBILLED` shows that no batch was made."""
        raise NotImplementedError

    async def page(self, after: str | None, limit: int) -> tuple[list[Status], bool]:
        """The account's batches, newest first, and whether there are more."""
        raise NotImplementedError

    async def status(self, batch: str) -> Status:
        raise NotImplementedError

    async def cancel(self, batch: str) -> None:
        raise NotImplementedError

    async def cancel_unless_ended(self, batch: str) -> None:
        try:
            await self.cancel(batch)
        except CallError:
            if not (await self.status(batch)).ended:
                raise

    async def uploads(self, key: str) -> list[str]:
        """The paths of what was uploaded under this key, for a batch that may never have been made."""
        return []

    def entry(self, call: Call, key: str, line: int) -> tuple[str, bytes]:
        """The id of the call's request, and the request."""
        request = f"{key}-{line}-{self._refused(call)}"
        return request, encode(self.wrapped(request, self.backend.body_for(call)))

    def reply(self, call: Call, result: Result) -> Reply:
        """Raises the `CallError` that the same answer to a plain request would."""
        if result.not_run:
            raise NotRunError(result.not_run, tries=1)
        if result.error is None:
            return self.backend.reply_from(call, bytes(result.body))
        message, code = read_error(result.error)
        error = failure(
            f"{self.backend.endpoint.shown} said, in a batch: {message}",
            status=result.status,
            code=code,
            spent=UNBILLED,
        )
        if result.status and type(error) is CallError:
            left_out = int(result.request.rpartition("-")[2])
            # Once one result has shown what is refused, the same error in the others must not be laid to more.
            if not self._refused(call) & ~left_out:
                self._learn(call, result.status, f"{message} {code}")
            if self._refused(call) & ~left_out:
                raise NotRunError(f"it is sent again without what was refused: {message}")
        raise error

    async def download(self, path: str, write: Callable[[bytes], object]) -> None:
        """A connection that breaks just ends the download."""
        response = await self.backend.send("GET", path, DOWNLOAD, stream=True)
        if response is None:
            raise GoneError(f"{self.backend.endpoint.shown} no longer has {path}", spent=UNBILLED)
        async with aclosing(response):
            chunks: AsyncIterator[bytes] = response.aiter_bytes()
            async for chunk in chunks:
                write(chunk)

    async def delete(self, path: str) -> None:
        await self.backend.send("DELETE", path)

    async def ask(self, method: str, path: str, read: Callable[[bytes], T], **given: Any) -> T:
        response = await self.backend.send(method, path, **given)
        if response is None:
            raise GoneError(f"HTTP 404 from {self.backend.endpoint.shown}{path.partition('?')[0]}", spent=UNBILLED)
        return self.backend.read(response.content, read)

    def _learn(self, call: Call, status: int, said: str) -> None:
        refused, request = self.backend.refused, self.backend.request_for(replace(call, attachments=()))
        # A call whose result is being read no longer knows what it shared, so it may have had a mark all the same.
        if refused.learn(call, request.body, ("cache", *request.used), status, said):
            return
        # A prompt that is too long says nothing of the other requests.
        if (suspects := self.backend.suspects(request.used, status, said)) and "token" not in said:
            refused.add(call, suspects[0])

    def _refused(self, call: Call) -> int:
        return sum(1 << place for place, option in enumerate(_OPTIONS) if self.backend.refused.has(call, option))
