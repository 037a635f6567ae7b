"""What the `anthropic` and `openai` back ends share: one client of the vendor's SDK, and the meaning of its errors.

The SDK gives the headers that sign a request, once. Requests go straight to its httpx2 client, and bodies are encoded
and decoded with msgspec, because the SDK's own path and its typed models add much to the CPU of a call.
"""

import re
import threading
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

import anyio
import msgspec
from msgspec.structs import replace

from orchestrator.backends.confidence import Asked
from orchestrator.backends.extras import filled_headers
from orchestrator.backends.failures import (
    UNBILLED,
    UNCOUNTED,
    failure,
    is_filtered,
    late_failure,
    read_error,
    retry_after,
    shortage,
)
from orchestrator.backends.refused_options import Option
from orchestrator.backends.request_builder import RequestBuilder
from orchestrator.backends.stated_confidence import label_for
from orchestrator.backends.token_confidence import Token
from orchestrator.backends.wire import encode, event_data, reader
from orchestrator.core.calls import NO_MODEL, Call, Reply
from orchestrator.core.errors import AccountError, CallError, InputError, TransientError
from orchestrator.core.findings import one_line
from orchestrator.core.routes import Route
from orchestrator.core.workflows import BackendSpec
from orchestrator.project.catalog import load_catalog

if TYPE_CHECKING:
    import httpx2

T = TypeVar("T")

_NO_IMAGES = re.compile(r"image\w*(?: input)? (?:is|are) not supported|not support (?:image|vision)", re.IGNORECASE)
_CONNECT_SECONDS = 30
# A vendor that is silent for this long has lost the request. Another server may just be slow, or have a long queue.
_VENDOR_SILENCE = 900
# The two SDKs share packages with circular imports, which two threads cannot safely enter at once.
_IMPORTING = threading.Lock()

_read_any: Callable[[Any], Any] = reader(object)


class ModelApi(RequestBuilder):
    """A subclass names its `vendor` and `path`, and writes `build`, `parse` and `gather`.

    `body_for` and `reply_from` do no I/O, so a request can also be sent some other way.
    """

    reports_usage = keeps_connections = True

    def __init__(self, spec: BackendSpec) -> None:
        super().__init__(spec)
        self._client: Any = None
        self._opening = anyio.Lock()
        self._transport: Any = None
        self._key: str | None = None

    def path(self) -> str:
        """What follows the endpoint's URL."""
        raise NotImplementedError

    def parse(self, call: Call, data: bytes, logprobs: bool) -> tuple[Reply, Sequence[Token]]:
        """The reply in a whole body, and its tokens if `logprobs` asked for them and the server gave them."""
        raise NotImplementedError

    async def gather(self, call: Call, response: "httpx2.Response", logprobs: bool) -> tuple[Reply, Sequence[Token]]:
        """The same, from a stream."""
        raise NotImplementedError

    def reply_from(self, call: Call, data: bytes) -> Reply:
        """The reply in the response to `body_for(call)`. Raises the `CallError` that a body with an error means."""
        # An earlier process may have made the request, so whatever it could have asked for is looked for.
        asked = Asked("logprobs" in self.optional, label_for(call)) if call.wants_confidence else None
        return self._finished(call, asked, *self.parse(call, data, bool(asked and asked.tokens)))

    async def __call__(self, call: Call, /) -> Reply:
        if self._client is None:
            await self.aopen()
        try:
            return await self._ask(call)
        except self._http.HTTPStatusError as error:
            raise self._refusal(error.response) from None
        except (self._http.RequestError, OSError) as error:
            raise self._lost(error) from None

    async def _ask(self, call: Call) -> Reply:
        """A request that is refused costs nothing, so it is sent again without what the server does not take."""
        left_out: list[Option] = []
        while True:
            request = self.request_for(call, left_out)
            try:
                response = await self._post(call, request.body)
                break
            except self._http.HTTPStatusError as error:
                said, status = " ".join(_said(error.response)), error.response.status_code
                if self.refused.learn(call, request.body, request.used, status, said):
                    continue
                # llama.cpp answers this with a 500, though no wait will mend it.
                if any(file.kind == "image" for file in call.attachments) and _NO_IMAGES.search(said):
                    raise CallError(
                        f"{call.model} at {self.endpoint.shown} reads no images: {said}", spent=UNBILLED
                    ) from None
                if not (suspects := self.suspects(request.used, status, said)):
                    raise
                left_out.append(suspects[0])
        if left_out:
            self.refused.add(call, left_out[-1])
        logprobs = bool(request.asked and request.asked.tokens)
        if is_stream(response):
            return self._finished(call, request.asked, *await self.gather(call, response, logprobs))
        return self._finished(call, request.asked, *self.parse(call, response.content, logprobs))

    def suspects(self, used: Sequence[Option], status: int, said: str) -> list[Option]:
        """What a refusal may be about. Servers refuse these in too many ways to know them all by their words."""
        if status not in (400, 422) or is_filtered(said):
            return []
        return [one for one in used if one == "schema" or (one == "cache" and self.endpoint.custom)]

    def _finished(self, call: Call, asked: Asked | None, reply: Reply, tokens: Sequence[Token]) -> Reply:
        if asked:
            reply = self.confidence.read(call, asked, reply, tokens)
        if warnings := self.warnings(call):
            reply = replace(reply, warnings=(*reply.warnings, *warnings))
        # Another server may ignore the tier that it is asked for, and so not give its discount.
        if reply.service_tier is None and not self.endpoint.custom and (tier := self.tier_asked(call)):
            reply = replace(reply, service_tier=tier)
        return reply

    async def _post(self, call: Call, body: dict[str, Any]) -> "httpx2.Response":
        """Raises httpx2's `HTTPStatusError` for a refusal, whose body has been read."""
        request = self._http.Request("POST", self._address, headers=self._headers, content=encode(body))
        request.extensions["timeout"] = self._timeout
        heard = request.extensions["heard"] = partial(_note_hearing, call)
        heard()
        if call.headers:
            request.headers.update(filled_headers(call.headers))
        response: httpx2.Response = await self._transport.send(request, stream=True)
        if not (response.is_success and "stream" in body and is_stream(response)):
            async with aclosing(response):
                await response.aread()
            response.raise_for_status()
        return response

    async def send(
        self, method: str, path: str, accept: str = "application/json", stream: bool = False, **given: Any
    ) -> "httpx2.Response | None":
        """A request that asks no model, with what is `given` to httpx2's `Request`. None stands for 404.

        An error is `UNBILLED` only if the server has surely done nothing.
        """
        if self._client is None:
            await self.aopen()
        headers = self._headers.copy()
        headers["Accept"] = accept
        if "files" in given:
            del headers["Content-Type"]
        request = self._http.Request(method, self.endpoint.url + path, headers=headers, **given)
        request.extensions["timeout"] = self._timeout
        try:
            await request.aread()
            response: httpx2.Response = await self._transport.send(request, stream=True)
            if not (response.is_success and stream):
                async with aclosing(response):
                    await response.aread()
        except (self._http.RequestError, OSError) as error:
            raise self._lost(error) from None
        if response.is_success or response.status_code == 404:
            return response if response.is_success else None
        refusal = self._refusal(response)
        if response.status_code >= 500 or response.status_code in (408, 409, 499):
            refusal.spent = UNCOUNTED
        raise refusal

    def check(self, routes: Sequence[Route], cwd: str) -> None:
        self.endpoint.check_url()
        catalog = load_catalog()
        for model in dict.fromkeys(route.model for route in routes):
            if model in NO_MODEL and not self.endpoint.custom:
                problem = f"needs a model, and routing gives '{model}', which means none"
            elif model in catalog.runtime(catalog.home).aliases:
                problem = f"does not know the alias '{model}'"
            else:
                continue
            raise InputError(
                f"{self.endpoint.shown} {problem}. "
                "Name its models in the task's `model` or `ladder`, or in dynamic_routing.tier_models.",
            )
        # Last, because a dry run goes on without a key.
        key = self.endpoint.key()
        # The user may have mended the key or the address since an earlier run opened the client.
        if self._client is not None and (key, self.endpoint.url + self.path()) != (self._key, self._url):
            self._client = self._new_client()

    def describe(self) -> str:
        return f"POST {self.endpoint.shown}{self.path()}" + ", in batches at half price" * self.batched

    async def aopen(self) -> None:
        """The import takes a second, so it runs in a thread, once, while tasks on other back ends go on."""
        async with self._opening:
            if self._client is None:
                try:
                    self._client = await anyio.to_thread.run_sync(self._new_client)
                except OSError as error:
                    raise shortage(error) or error from None

    async def aclose(self) -> None:
        client, self._client, self._transport = self._client, None, None
        if client is not None:
            await client.close()

    async def events(self, response: "httpx2.Response", read: Callable[[bytes], T]) -> AsyncGenerator[T]:
        async with aclosing(response):
            async for data in event_data(response.aiter_bytes()):
                yield self.read(data, read)

    def read(self, data: bytes, read: Callable[[bytes], T]) -> T:
        """Decode a body or an event. Only whole JSON of another shape shows that the server speaks another API."""
        try:
            return read(data)
        except msgspec.ValidationError as error:
            value = _read_any(data)
            first = value[0] if isinstance(value, list) and value else value
            if isinstance(first, dict) and first.get("error"):
                raise late_failure(first["error"], UNCOUNTED) from None
            if value:
                raise CallError(
                    f"{self.describe()} did not answer as this API does ({error}). Check base_url."
                ) from None
        except ValueError:
            if (start := data.lstrip()[:1000].decode(errors="replace")) and start[0] not in "{[":
                advice = "If this goes on, check base_url and any proxy. It begins"
                raise self.broken(f"gave something other than JSON. {advice}: {one_line(start)}") from None
        raise self.broken()

    def broken(self, how: str = "ended before the reply did", spent: Reply = UNCOUNTED) -> TransientError:
        return TransientError(f"the connection to {self.endpoint.shown} {how}", spent=spent)

    def _new_client(self) -> Any:
        try:
            key = self._key = self.endpoint.key()
            own_headers = filled_headers(self.spec.headers)
        except InputError as error:
            raise AccountError(str(error), "login", spent=UNBILLED) from None
        with _IMPORTING:
            sdk = import_module(self.vendor.sdk)
            http = self._http = import_module("httpx2")
            from orchestrator.backends.bodies import limit_body
            from orchestrator.backends.transport import Transport
        headers = dict.fromkeys(self.endpoint.withheld_headers(), sdk.omit)
        if self.endpoint.custom:
            headers["Authorization"] = f"Bearer {key}" if key else sdk.omit
            headers |= dict.fromkeys(self.vendor.key_headers if key else (), key)
        self._url = self.endpoint.url + self.path()
        self._address = http.URL(self._url)
        silence = None if self.endpoint.custom else _VENDOR_SILENCE
        self._timeout = http.Timeout(None, connect=_CONNECT_SECONDS, read=silence).as_dict()
        self._transport = self._transport or http.AsyncClient(
            transport=Transport(), follow_redirects=False, event_hooks={"response": [limit_body]}
        )
        # Given no key, the SDK would go and find the vendor's.
        client = getattr(sdk, self.vendor.client)(
            api_key=key or "none", base_url=self.endpoint.url, http_client=self._transport
        )
        # A later layer replaces or omits a header of an earlier one, in whatever letter case.
        layers = (self._transport.headers, client.auth_headers, client.default_headers, headers, own_headers)
        merged = {name.lower(): (name, value) for layer in layers for name, value in layer.items()}
        self._headers = http.Headers([pair for pair in merged.values() if not isinstance(pair[1], sdk.Omit)], "utf-8")
        return client

    def _refusal(self, response: "httpx2.Response") -> CallError:
        heard = f"HTTP {response.status_code} from {self.endpoint.shown}"
        if response.has_redirect_location:
            moved = response.headers["location"]
            return CallError(
                f"{heard}: it redirects to {moved}. If you trust that, make it the base_url.", spent=UNBILLED
            )
        message, code = _said(response)
        error = failure(
            f"{heard}: {message}",
            status=response.status_code,
            code=code,
            retry_after=retry_after(response.headers),
            spent=UNBILLED,
        )
        if isinstance(error, AccountError) and error.kind == "login":
            error.args = (f"{str(error).rstrip('.')}. {self.endpoint.key_advice()}",)
        return error

    def _lost(self, error: BaseException) -> CallError:
        return shortage(error) or self.broken(f"failed: {str(error) or type(error).__name__}")


def is_stream(response: "httpx2.Response") -> bool:
    """Some servers stream when they were not asked to, and some do not when they were."""
    kind: str = response.headers.get("content-type", "")
    return kind.startswith("text/event-stream") or not (response.is_closed or "json" in kind or "html" in kind)


def _note_hearing(call: Call) -> None:
    call.heard_at = anyio.current_time()


def _said(response: "httpx2.Response") -> tuple[str, str]:
    """The message and the codes of a refusal."""
    try:
        return read_error(_read_any(response.content))
    except (ValueError, RecursionError):
        return one_line(response.text), ""
