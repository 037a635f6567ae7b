"""The `openai` back end: Responses at OpenAI, and Chat Completions, which they all speak, on compatible servers."""

from typing import Any

import msgspec
from msgspec import Struct

from orchestrator.backends.endpoint import Endpoint, Vendor
from orchestrator.backends.model_api import ModelApi, incomplete, late_failure, turns
from orchestrator.backends.served import served_warnings
from orchestrator.core.calls import Call, Reply, Usage
from orchestrator.core.errors import CallError, TransientError
from orchestrator.core.workflows import BackendSpec

_OPENAI = Vendor(
    sdk="openai",
    client="AsyncOpenAI",
    runtime="codex",
    url="https://api.openai.com/v1",
    url_variable="OPENAI_BASE_URL",
    key_variables=("OPENAI_API_KEY",),
    headers_variable="OPENAI_CUSTOM_HEADERS",
    account_headers=("OpenAI-Organization", "OpenAI-Project"),
)


class _Cache(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


def _usage(read: int | None, written: int | None, cache: _Cache | None) -> Usage | None:
    if read is None or written is None:
        return None
    cache = cache or _Cache()
    return Usage(read, written, cache.cached_tokens or 0, cache.cache_write_tokens or 0)


class _Part(Struct):
    type: str = ""
    text: str | None = None
    refusal: str | None = None


class _Item(Struct):
    type: str
    content: list[_Part] | None = None
    phase: str | None = None


class _ResponseTokens(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: _Cache | None = None


class _Unfinished(Struct):
    reason: str | None = None


class _Response(Struct):
    output: list[_Item]
    model: str | None = None
    status: str | None = None
    incomplete_details: _Unfinished | None = None
    usage: _ResponseTokens | None = None
    error: Any = None


class _ChatMessage(Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None


class _Choice(Struct):
    message: _ChatMessage = msgspec.field(default_factory=_ChatMessage)
    finish_reason: str | None = None
    error: Any = None


class _ChatTokens(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _Cache | None = None
    # Dollars, from a gateway such as OpenRouter.
    cost: Any = None

    def usage(self) -> Usage | None:
        read, written = self.prompt_tokens, self.completion_tokens
        # Some servers bill reasoning but count it only in the total.
        if read is not None and self.total_tokens:
            written = max(written or 0, self.total_tokens - read)
        return _usage(read, written, self.prompt_tokens_details)


class _Completion(Struct):
    choices: list[_Choice] | None = None
    model: str | None = None
    usage: _ChatTokens | None = None
    error: Any = None


_read_response = msgspec.json.Decoder(_Response).decode
_read_completion = msgspec.json.Decoder(_Completion).decode


class Responses(ModelApi):
    vendor = _OPENAI

    def path(self) -> str:
        return "/responses"

    async def exchange(self, call: Call) -> Reply:
        max_tokens = self.max_tokens(call)
        # OpenAI keeps a response for a month unless told not to, and we never ask for one again.
        body: dict[str, Any] = {"input": turns(call), "max_output_tokens": max_tokens, "store": False}
        if call.system:
            body["instructions"] = call.system
        if call.effort:
            body["reasoning"] = {"effort": call.effort}
        response = _read_response((await self.post(call, body)).content)
        tokens = response.usage or _ResponseTokens()
        usage = _usage(tokens.input_tokens, tokens.output_tokens, tokens.input_tokens_details)
        if response.error:
            raise late_failure(response.error, Reply(usage=usage, served_model=response.model))
        answers = [item for item in response.output if item.type == "message" and item.phase != "commentary"]
        parts = [part for item in answers for part in item.content or ()]
        stop = (response.incomplete_details or _Unfinished()).reason or response.status
        return Reply(
            "".join(part.text or part.refusal or "" for part in parts),
            usage=usage,
            served_model=response.model,
            incomplete=incomplete("refusal" if any(part.refusal for part in parts) else stop, max_tokens),
            warnings=served_warnings(call.model, response.model),
        )


class Chat(ModelApi):
    vendor = _OPENAI

    def __init__(self, spec: BackendSpec) -> None:
        super().__init__(spec)
        self._limit_names: dict[str, str] = {}

    def path(self) -> str:
        return "/chat/completions"

    async def exchange(self, call: Call) -> Reply:
        completion = await self._complete(call)
        tokens = completion.usage or _ChatTokens()
        cost = float(tokens.cost) if isinstance(tokens.cost, int | float) else None
        choice = completion.choices[0] if completion.choices else None
        if choice is None or completion.error or choice.error or choice.finish_reason == "error":
            spent = Reply(cost_usd=cost, usage=tokens.usage(), served_model=completion.model)
            if error := completion.error or (choice and choice.error):
                raise late_failure(error, spent)
            if choice is None:
                raise CallError(f"{self.describe()} answered with no choices. Check base_url.", spent=spent)
            raise TransientError("the server failed in the middle of the reply", spent=spent)
        message, text = choice.message, choice.message.content
        if isinstance(text, list):
            text = "".join(part.text or "" for part in text if part.type == "text")
        return Reply(
            text or message.refusal or "",
            cost_usd=cost,
            usage=tokens.usage(),
            served_model=completion.model,
            incomplete=incomplete("refusal" if message.refusal else choice.finish_reason, self.max_tokens(call)),
            warnings=served_warnings(call.model, completion.model),
        )

    async def _complete(self, call: Call) -> _Completion:
        # Many servers ignore the limit's newer name, which would leave a reply unbounded. OpenAI's reasoning models,
        # behind a gateway, refuse the older one, at no charge, and say so.
        limit_name = self._limit_names.get(call.model, "max_tokens")
        system = [{"role": "system", "content": call.system}] if call.system else []
        body: dict[str, Any] = {"messages": system + turns(call), limit_name: self.max_tokens(call)}
        if call.effort:
            body["reasoning_effort"] = call.effort
        try:
            return _read_completion((await self.post(call, body)).content)
        except self.sdk.BadRequestError as error:
            if limit_name != "max_tokens" or "'max_completion_tokens' instead" not in error.response.text:
                raise
        self._limit_names[call.model] = "max_completion_tokens"
        return await self._complete(call)


def create(spec: BackendSpec) -> ModelApi:
    return Chat(spec) if Endpoint(_OPENAI, spec).custom else Responses(spec)
