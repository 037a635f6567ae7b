"""What the `anthropic` and `openai` back ends share: one client of the vendor's SDK, and the meaning of its errors.

The SDK signs and sends each request. Bodies are encoded and decoded with msgspec, because the SDK's typed models cost
about as much CPU as the whole rest of a call.
"""

import sys
import threading
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

import anyio
import msgspec

from orchestrator.backends.endpoint import Endpoint, Vendor
from orchestrator.backends.failures import UNBILLED, UNCOUNTED, failure, is_filtered, retry_after
from orchestrator.core.calls import NO_MODEL, Backend, Call, Reply, Usage
from orchestrator.core.errors import AccountError, CallError, InputError, TransientError
from orchestrator.core.findings import one_line
from orchestrator.core.routes import Route
from orchestrator.core.workflows import BackendSpec
from orchestrator.project.catalog import load_catalog

if TYPE_CHECKING:
    import httpx2

# Why a model stopped, in the words of all three APIs and of the servers that imitate them.
_FINISHED = ("", "end_turn", "stop_sequence", "stop", "completed", "eos", "eos_token", "end", "complete")
_AT_LIMIT = ("max_tokens", "max_output_tokens", "length")
_REFUSED = ("refusal", "content_filter")

# Reasoning counts towards the limit, so more effort gets more room. A compatible server may have a small context.
_MAX_TOKENS = 16_000
_MAX_TOKENS_AT: dict[str | None, int] = {"high": 32_000, "xhigh": 64_000, "max": 64_000}
_MAX_TOKENS_ELSEWHERE = 8_000
# What a chat template adds: a preamble of its own, and marks around each turn.
_TEMPLATE_TOKENS = 1024
_TURN_TOKENS = 16
_CONNECT_SECONDS = 30
# The two SDKs share packages with circular imports, which two threads cannot safely enter at once.
_IMPORTING = threading.Lock()


class ModelApi(Backend):
    """A subclass names its `vendor` and `path`, and writes `exchange` in terms of `post`."""

    vendor: ClassVar[Vendor]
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

    def path(self) -> str:
        """What follows the endpoint's URL."""
        raise NotImplementedError

    async def exchange(self, call: Call) -> Reply:
        raise NotImplementedError

    async def __call__(self, call: Call, /) -> Reply:
        if self._client is None:
            await self.aopen()
        try:
            return await self.exchange(call)
        except self.sdk.APIStatusError as error:
            raise self._refusal(error.response) from None
        except (self.sdk.APIConnectionError, self._http.RequestError) as error:
            raise self._lost(error) from None
        except msgspec.DecodeError as error:
            raise CallError(f"{self.describe()} did not answer as this API does ({error}). Check base_url.") from None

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
        return Usage(most, self.max_tokens(call), cache_write_tokens=most)

    def describe(self) -> str:
        return f"POST {self.endpoint.shown}{self.path()}"

    async def aopen(self) -> None:
        """The import takes a second, so it runs in a thread, once, while tasks on other back ends go on."""
        async with self._opening:
            if self._client is None:
                self._client = await anyio.to_thread.run_sync(self._new_client)

    async def aclose(self) -> None:
        client, self._client, self._transport = self._client, None, None
        if client is not None:
            await client.close()

    def max_tokens(self, call: Call) -> int:
        usual = _MAX_TOKENS_ELSEWHERE if self.endpoint.custom else _MAX_TOKENS_AT.get(call.effort, _MAX_TOKENS)
        return call.max_tokens or usual

    async def post(self, call: Call, body: dict[str, Any]) -> "httpx2.Response":
        """Send `body`, with the model and the temperature. The response has been read, unless it is a stream."""
        if call.model not in NO_MODEL:
            body["model"] = call.model
        if self._temperature is not None:
            body["temperature"] = self._temperature
        response: httpx2.Response = await self._client.post(
            self._url,
            cast_to=self._http.Response,
            content=msgspec.json.encode(body),
            options=self._options,
            stream="stream" in body,
        )
        return response

    def _new_client(self) -> Any:
        try:
            key = self._key = self.endpoint.key()
        except InputError as error:
            raise AccountError(str(error), "login", spent=UNBILLED) from None
        with _IMPORTING:
            sdk = self.sdk = import_module(self.vendor.sdk)
            http = self._http = import_module("httpx2")
            self._aiohttp = import_module("aiohttp")
            from orchestrator.backends.bodies import limit_body
        headers = dict.fromkeys(self.endpoint.withheld_headers(), sdk.omit)
        if self.endpoint.custom:
            headers["Authorization"] = f"Bearer {key}" if key else sdk.omit
        self._options = {"headers": headers}
        # A whole URL spares the SDK from joining the two on every call.
        self._url = self.endpoint.url + self.path()
        self._transport = self._transport or sdk.DefaultAioHttpClient(
            limits=http.Limits(max_connections=sys.maxsize),
            follow_redirects=False,
            event_hooks={"response": [limit_body]},
        )
        return getattr(sdk, self.vendor.client)(
            # Given no key, the SDK would go and find the vendor's.
            api_key=key or "none",
            base_url=self.endpoint.url,
            max_retries=0,
            # The task's timeout is the only one on a reply, and the run's concurrency the only limit on connections.
            timeout=http.Timeout(None, connect=_CONNECT_SECONDS),
            http_client=self._transport,
        )

    def _refusal(self, response: "httpx2.Response") -> CallError:
        heard = f"HTTP {response.status_code} from {self.endpoint.shown}"
        if response.has_redirect_location:
            moved = response.headers["location"]
            return CallError(
                f"{heard}: it redirects to {moved}. If you trust that, make it the base_url.", spent=UNBILLED
            )
        try:
            message, code = read_error(msgspec.json.decode(response.content))
        except (ValueError, RecursionError):
            message, code = one_line(response.text), ""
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
        # The SDK wraps whatever is raised while it reads a body.
        if isinstance(error.__cause__, CallError):
            return error.__cause__
        # The SDK's transport calls nearly every failure a timeout. aiohttp's own error tells them apart.
        aiohttp = self._aiohttp
        while error.__cause__ and not isinstance(error, aiohttp.ClientError):
            error = error.__cause__
        message = f"the connection to {self.endpoint.shown} failed: {str(error) or type(error).__name__}"
        if isinstance(error, aiohttp.ClientSSLError | aiohttp.InvalidURL | aiohttp.NonHttpUrlClientError):
            return CallError(message, spent=UNBILLED)
        unsent = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
        return TransientError(message, spent=UNBILLED if unsent else UNCOUNTED)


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


def read_error(body: Any) -> tuple[str, str]:
    """An error's message, and its codes."""
    # Gemini's compatible endpoint wraps its error in a list.
    error = body[0] if isinstance(body, list) and body else body
    if isinstance(error, dict):
        error = error.get("error") or error
    if not isinstance(error, dict):
        return str(error), ""
    codes = " ".join(str(error[name]) for name in ("type", "code", "status", "details") if error.get(name))
    # Azure and OpenRouter may name a filter only here. The rest of it is about their provider's account, not ours.
    if is_filtered(str([error.get(name) for name in ("innererror", "inner_error", "metadata")])):
        codes += " content_filter"
    return str(error.get("message") or error.get("detail") or error), codes


def late_failure(error: Any, spent: Reply) -> CallError:
    """For an error that came after HTTP 200. A gateway gives the status that it would have sent as the code."""
    message, code = read_error(error)
    status = error.get("code") if isinstance(error, dict) else None
    return failure(message, status=status if isinstance(status, int) else None, code=code, spent=spent)
