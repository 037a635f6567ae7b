"""What the `anthropic` and `openai` back ends share: one client of the vendor's SDK, and the meaning of its errors.

The SDK signs and sends each request. Bodies are encoded and decoded with msgspec, because the SDK's typed models cost
about as much CPU as the whole rest of a call.
"""

import threading
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing, suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import anyio
import msgspec
from msgspec.structs import replace

from orchestrator.backends import stated_confidence
from orchestrator.backends.confidence import ConfidenceSources
from orchestrator.backends.endpoint import Endpoint, Vendor
from orchestrator.backends.failures import (
    UNBILLED,
    UNCOUNTED,
    failure,
    late_failure,
    read_error,
    retry_after,
    shortage,
)
from orchestrator.backends.refused_options import Option, RefusedOptions
from orchestrator.backends.token_confidence import Token
from orchestrator.backends.wire import encode, event_data, reader
from orchestrator.core.calls import NO_MODEL, Backend, Call, Reply, Usage
from orchestrator.core.errors import AccountError, CallError, InputError, TransientError
from orchestrator.core.findings import one_line
from orchestrator.core.routes import Route
from orchestrator.core.workflows import BackendSpec
from orchestrator.project.catalog import load_catalog

if TYPE_CHECKING:
    import httpx2

T = TypeVar("T")

# Why a model stopped, in the words of all three APIs and of the servers that imitate them.
_FINISHED = ("", "end_turn", "stop_sequence", "stop", "completed", "eos", "eos_token", "end", "complete")
_AT_LIMIT = ("max_tokens", "max_output_tokens", "length")
_REFUSED = ("refusal", "content_filter")
# These are the server's trouble, and say nothing about the model.
BROKEN_OFF = ("error", "abort", "network_error", "insufficient_system_resource", "failed", "cancelled", "in_progress")

# Reasoning counts towards the limit, so more effort gets more room. A compatible server may have a small context.
_MAX_TOKENS = 16_000
_MAX_TOKENS_AT: dict[str | None, int] = {"high": 32_000, "xhigh": 64_000, "max": 64_000}
_MAX_TOKENS_ELSEWHERE = 8_000
_ROOMY_TOKENS = 4096
# What a chat template adds: a preamble of its own, and marks around each turn.
_TEMPLATE_TOKENS = 1024
_TURN_TOKENS = 16
# Anthropic's SDK wants a stream for a reply that may take ten minutes, at its estimate of 128,000 tokens an hour.
_MOST_UNSTREAMED = 128_000 // 6
_CONNECT_SECONDS = 30
# A vendor that is silent for this long has lost the request. Another server may just be slow, or have a long queue.
_VENDOR_SILENCE = 900
# The two SDKs share packages with circular imports, which two threads cannot safely enter at once.
_IMPORTING = threading.Lock()

_read_any: Callable[[Any], Any] = reader(object)


class _OptionRefusedError(Exception):
    """The request can be sent again without the option."""


class ModelApi(Backend):
    """A subclass names its `vendor` and `path`, and writes `exchange` in terms of `post`."""

    vendor: ClassVar[Vendor]
    # What `exchange` leaves out of a request once `refused` has it.
    optional: ClassVar[tuple[Option, ...]]
    reports_usage = keeps_connections = True

    def __init__(self, spec: BackendSpec) -> None:
        self.endpoint = Endpoint(self.vendor, spec)
        # The empty string is a runtime with no ids: what `haiku` means on another server, only the user knows.
        self.runtime = "" if self.endpoint.custom else self.vendor.runtime
        self._temperature = spec.temperature
        self._client: Any = None
        self._opening = anyio.Lock()
        self._transport: Any = None
        self._key: str | None = None
        self.refused = RefusedOptions(
            # Routing knows which efforts a vendor's models take, so there a refusal is a fault to report.
            [option for option in self.optional if option != "effort" or self.endpoint.custom]
        )
        self._confidence = ConfidenceSources()

    def path(self) -> str:
        """What follows the endpoint's URL."""
        raise NotImplementedError

    async def exchange(self, call: Call, logprobs: bool) -> tuple[Reply, Sequence[Token]]:
        """The reply, and its tokens if `logprobs` asks for them and the server gives them."""
        raise NotImplementedError

    async def __call__(self, call: Call, /) -> Reply:
        if self._client is None:
            await self.aopen()
        try:
            while True:
                with suppress(_OptionRefusedError):
                    reply = await self._ask(call)
                    break
        except self.sdk.APIStatusError as error:
            raise self._refusal(error.response) from None
        except (self.sdk.APIConnectionError, self._http.RequestError, OSError) as error:
            raise self._lost(error) from None
        if call.effort and not self.effort(call):
            warning = f"{self.endpoint.shown} refuses the effort {call.effort} for {call.model}, so none is sent"
            return replace(reply, warnings=(*reply.warnings, warning))
        return reply

    async def _ask(self, call: Call) -> Reply:
        if not call.wants_confidence:
            return (await self.exchange(call, False))[0]
        asked = self._confidence.ask(call, "logprobs" in self.optional and not self.refused.has(call, "logprobs"))
        sent = call
        if asked.label:
            system = f"{call.system}\n\n{stated_confidence.request(asked.label)}".lstrip("\n")
            sent = replace(call, system=system, max_tokens=self._limit_with_line(call))
        return self._confidence.read(call, asked, *await self.exchange(sent, asked.tokens))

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

    def most_usage(self, call: Call) -> Usage:
        # No token is shorter than a byte, and the dearest input is input that gets written to the cache.
        texts = [call.system, call.message, *(turn.text for turn in call.conversation)]
        most = _TEMPLATE_TOKENS + sum(len(text.encode(errors="surrogatepass")) + _TURN_TOKENS for text in texts)
        if not call.wants_confidence:
            return Usage(most, self.max_tokens(call), cache_write_tokens=most)
        most += stated_confidence.REQUEST_BYTES
        return Usage(most, self._limit_with_line(call), cache_write_tokens=most)

    def describe(self) -> str:
        return f"POST {self.endpoint.shown}{self.path()}"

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

    def max_tokens(self, call: Call) -> int:
        usual = _MAX_TOKENS_ELSEWHERE if self.endpoint.custom else _MAX_TOKENS_AT.get(call.effort, _MAX_TOKENS)
        return call.max_tokens or usual

    def _limit_with_line(self, call: Call) -> int:
        # A high limit has room to spare, and may be the most that the model allows.
        limit = self.max_tokens(call)
        return limit + stated_confidence.LINE_TOKENS if limit < _ROOMY_TOKENS else limit

    def effort(self, call: Call) -> str | None:
        return None if self.refused.has(call, "effort") else call.effort

    def streams(self, call: Call) -> bool:
        return self.max_tokens(call) > _MOST_UNSTREAMED and not self.refused.has(call, "stream")

    async def post(self, call: Call, body: dict[str, Any]) -> "httpx2.Response":
        """Send `body`, with the model and the temperature. Pass the response to `events` if it `is_stream`."""
        if call.model not in NO_MODEL:
            body["model"] = call.model
        if self._temperature is not None:
            body["temperature"] = self._temperature
        try:
            response: httpx2.Response = await self._client.post(
                self._url,
                cast_to=self._http.Response,
                content=encode(body),
                options=self._options,
                stream="stream" in body,
            )
        except self.sdk.APIStatusError as error:
            if self.refused.learn(call, body, error.status_code, " ".join(_said(error.response))):
                raise _OptionRefusedError from None
            raise
        if "stream" in body and not is_stream(response):
            async with aclosing(response):
                await response.aread()
        return response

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
        except InputError as error:
            raise AccountError(str(error), "login", spent=UNBILLED) from None
        with _IMPORTING:
            sdk = self.sdk = import_module(self.vendor.sdk)
            http = self._http = import_module("httpx2")
            from orchestrator.backends.bodies import limit_body
            from orchestrator.backends.transport import Transport
        headers = dict.fromkeys(self.endpoint.withheld_headers(), sdk.omit)
        if self.endpoint.custom:
            headers["Authorization"] = f"Bearer {key}" if key else sdk.omit
            headers |= dict.fromkeys(self.vendor.key_headers if key else (), key)
        self._options = {"headers": headers}
        # A whole URL spares the SDK from joining the two on every call.
        self._url = self.endpoint.url + self.path()
        self._transport = self._transport or http.AsyncClient(
            transport=Transport(), follow_redirects=False, event_hooks={"response": [limit_body]}
        )
        return getattr(sdk, self.vendor.client)(
            # Given no key, the SDK would go and find the vendor's.
            api_key=key or "none",
            base_url=self.endpoint.url,
            max_retries=0,
            timeout=http.Timeout(
                None, connect=_CONNECT_SECONDS, read=None if self.endpoint.custom else _VENDOR_SILENCE
            ),
            http_client=self._transport,
        )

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
        # The SDK wraps whatever is raised while it sends a request or reads a body.
        cause = error.__cause__ or error
        if isinstance(cause, CallError):
            return cause
        return shortage(cause) or self.broken(f"failed: {str(cause) or type(cause).__name__}")


def is_stream(response: "httpx2.Response") -> bool:
    """Some servers stream when they were not asked to, and some do not when they were."""
    kind: str = response.headers.get("content-type", "")
    return kind.startswith("text/event-stream") or not (response.is_closed or "json" in kind or "html" in kind)


def turns(call: Call) -> list[dict[str, str]]:
    """The conversation so far and the new message, in the form that all three APIs take."""
    earlier = [{"role": turn.role, "content": turn.text} for turn in call.conversation if turn.text.strip()]
    return [*earlier, {"role": "user", "content": call.message}]


def incomplete(stop: str | None, max_tokens: int) -> str | None:
    """Why a reply that ended for this reason is not a whole answer, or None if it is."""
    stop = (stop or "").lower()
    if stop in _FINISHED:
        return None
    if stop in _AT_LIMIT:
        return f"the reply was cut off (max_tokens is {max_tokens})"
    return "the model refused to answer" if stop in _REFUSED else f"the reply stopped early: {stop}"


def _said(response: "httpx2.Response") -> tuple[str, str]:
    """The message and the codes of a refusal."""
    try:
        return read_error(_read_any(response.content))
    except (ValueError, RecursionError):
        return one_line(response.text), ""
