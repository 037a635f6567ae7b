"""The `openai` back end: Responses at OpenAI, and Chat Completions, which they all speak, on compatible servers."""

from collections.abc import Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING, Any

from msgspec import Raw, Struct
from msgspec.structs import replace

from orchestrator.backends.endpoint import Endpoint, Vendor
from orchestrator.backends.failures import UNCOUNTED, late_failure
from orchestrator.backends.model_api import ModelApi
from orchestrator.backends.model_traits import traits_of
from orchestrator.backends.prompt_parts import Block, Part, Prompt, data_url, turns
from orchestrator.backends.served import served_warnings
from orchestrator.backends.stops import BROKEN_OFF, incomplete
from orchestrator.backends.token_confidence import Token
from orchestrator.backends.wire import ABSENT, Count, optional, reader
from orchestrator.core.attachments import Attachment
from orchestrator.core.calls import Call, Reply, Usage
from orchestrator.core.errors import TransientError
from orchestrator.core.workflows import BackendSpec

if TYPE_CHECKING:
    import httpx2

VENDOR = Vendor(
    sdk="openai",
    client="AsyncOpenAI",
    runtime="codex",
    url="https://api.openai.com/v1",
    url_variable="OPENAI_BASE_URL",
    key_variables=("OPENAI_API_KEY",),
    headers_variable="OPENAI_CUSTOM_HEADERS",
    account_headers=("OpenAI-Organization", "OpenAI-Project"),
)
_BREAKPOINT = "prompt_cache_breakpoint"
_MARKS: dict[str, Block] = {
    _BREAKPOINT: {_BREAKPOINT: {"mode": "explicit"}},
    "cache_control": {"cache_control": {"type": "ephemeral"}},
}


class _Cache(Struct):
    cached_tokens: Count | None = None
    cache_write_tokens: Count | None = None


def _usage(read: int | None, written: int | None, cache: _Cache | None) -> Usage | None:
    if read is None or written is None:
        return None
    cache = cache or _Cache()
    cached = (cache.cached_tokens or 0, cache.cache_write_tokens or 0)
    # A gateway to Anthropic may pass on a count that leaves out the cache.
    return Usage(read if read >= sum(cached) else read + sum(cached), written, *cached)


class _Part(Struct):
    type: str = ""
    text: str | None = None
    refusal: str | None = None
    logprobs: Raw = ABSENT


class _Item(Struct):
    type: str
    content: list[_Part] | None = None
    phase: str | None = None


class _ResponseTokens(Struct):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    input_tokens_details: _Cache | None = None


class _Unfinished(Struct):
    reason: str | None = None


class _Response(Struct):
    output: list[_Item] | None
    model: str | None = None
    status: str | None = None
    incomplete_details: _Unfinished | None = None
    usage: Raw = ABSENT
    service_tier: str | None = None
    error: Any = None


class _Event(Struct):
    type: str = ""
    response: Raw = ABSENT
    item: Raw = ABSENT
    # The API puts an error's fields in the event itself, and gateways put them under `error`.
    error: Any = None
    code: Any = None
    message: Any = None


class _ChatMessage(Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None

    def text(self) -> str:
        if isinstance(self.content, list):
            return "".join(part.text or "" for part in self.content if part.type == "text")
        return self.content or ""


class _Logprobs(Struct):
    content: list[Token] | None = None


class _Choice(Struct):
    message: _ChatMessage | None = None
    # A stream's addition to the message.
    delta: _ChatMessage | None = None
    logprobs: Raw = ABSENT
    finish_reason: str | None = None
    error: Any = None

    def tokens(self) -> list[Token]:
        return (optional(_read_logprobs, self.logprobs) or _Logprobs()).content or []


class _ChatTokens(Struct):
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    total_tokens: Count | None = None
    prompt_tokens_details: _Cache | None = None
    # Dollars, from a gateway such as OpenRouter.
    cost: Any = None

    def usage(self) -> Usage | None:
        read, written = self.prompt_tokens, self.completion_tokens
        # Some servers bill reasoning but count it only in the total.
        if read is not None and self.total_tokens:
            written = max(written or 0, self.total_tokens - read)
        return _usage(read, written, self.prompt_tokens_details)


class _Chunk(Struct, kw_only=True):
    choices: list[_Choice] | None = None
    model: str | None = None
    usage: Raw = ABSENT
    service_tier: str | None = None
    error: Any = None

    def spent(self) -> Reply:
        tokens = optional(_read_chat_tokens, self.usage) or _ChatTokens()
        cost = float(tokens.cost) if type(tokens.cost) in (int, float) and 0 <= tokens.cost < 1e6 else None
        return Reply(cost_usd=cost, usage=tokens.usage(), served_model=self.model, service_tier=self.service_tier)


class _Completion(_Chunk, kw_only=True):
    # Without these, a body is that of another API.
    choices: list[_Choice] | None


_read_response, _read_event, _read_item = reader(_Response), reader(_Event), reader(_Item)
_read_completion, _read_chunk = reader(_Completion), reader(_Chunk)
_read_response_tokens, _read_chat_tokens = reader(_ResponseTokens), reader(_ChatTokens)
_read_tokens, _read_logprobs = reader(list[Token]), reader(_Logprobs)


class Responses(ModelApi):
    vendor = VENDOR
    optional = ("logprobs", "stream")
    dialect = "openai"

    def path(self) -> str:
        return "/responses"

    def build(self, call: Call, prompt: Prompt) -> dict[str, Any]:
        # Newer models charge for a write, and unless told otherwise write the whole of every prompt.
        explicit = traits_of(call.model).cache_mark == _BREAKPOINT and not self.refused.has(call, "cache")
        mark = _MARKS[_BREAKPOINT] if explicit and prompt.cache_key else None
        said = turns(call, prompt.content(_input_block, mark))
        # OpenAI keeps a response for a month unless told not to, and we never ask for one again.
        body: dict[str, Any] = {"input": said, "max_output_tokens": self.max_tokens(call), "store": False}
        if prompt.system and mark:
            # `instructions` can hold no mark, and some models put them after the input.
            said.insert(
                0, {"role": "developer", "content": [_input_block(prompt.system) | ({} if prompt.shared else mark)]}
            )
        elif prompt.system:
            body["instructions"] = prompt.system
        if prompt.cache_key:
            body["prompt_cache_key"] = prompt.cache_key
        # A conversation's next turn reads what this one writes.
        if explicit and not call.conversation:
            body["prompt_cache_options"] = {"mode": "explicit"}
        if prompt.schema:
            body["text"] = {"format": {"type": "json_schema", **_format(prompt)}}
        if call.effort:
            body["reasoning"] = {"effort": call.effort}
        if prompt.logprobs:
            body["include"] = ["message.output_text.logprobs"]
        if self.streams(call):
            body["stream"] = True
        return body

    def parse(self, call: Call, data: bytes, logprobs: bool) -> tuple[Reply, Sequence[Token]]:
        return self._reply(call, self.read(data, _read_response), logprobs)

    async def gather(self, call: Call, response: "httpx2.Response", logprobs: bool) -> tuple[Reply, Sequence[Token]]:
        return self._reply(call, await self._gather(response), logprobs)

    def _reply(self, call: Call, response: _Response, logprobs: bool) -> tuple[Reply, Sequence[Token]]:
        counts = optional(_read_response_tokens, response.usage) or _ResponseTokens()
        usage = _usage(counts.input_tokens, counts.output_tokens, counts.input_tokens_details)
        spent = Reply(usage=usage, served_model=response.model, service_tier=response.service_tier)
        if response.error:
            raise late_failure(response.error, spent)
        if response.status in BROKEN_OFF or not (response.output or response.status):
            raise self.broken(spent=spent)
        answers = [item for item in response.output or () if item.type == "message" and item.phase != "commentary"]
        parts = [part for item in answers for part in item.content or ()]
        stop = (response.incomplete_details or _Unfinished()).reason or response.status
        reply = replace(
            spent,
            text="".join(part.text or part.refusal or "" for part in parts),
            incomplete=incomplete("refusal" if any(part.refusal for part in parts) else stop, self.max_tokens(call)),
            warnings=served_warnings(call.model, response.model),
        )
        return reply, [token for part in parts if logprobs for token in optional(_read_tokens, part.logprobs) or ()]

    async def _gather(self, sent: "httpx2.Response") -> _Response:
        """A stream's last event holds the whole response, though some gateways leave out the items sent before."""
        items = []
        async with aclosing(self.events(sent, _read_event)) as events:
            async for event in events:
                if event.error or event.type == "error":
                    raise late_failure(event.error or {"code": event.code, "message": event.message}, UNCOUNTED)
                if event.type == "response.output_item.done":
                    items.append(self.read(bytes(event.item), _read_item))
                elif event.type in ("response.completed", "response.incomplete", "response.failed"):
                    response = self.read(bytes(event.response), _read_response)
                    return replace(response, output=response.output or items)
        raise self.broken()


class Chat(ModelApi):
    vendor = VENDOR
    optional = ("max_tokens", "logprobs", "stream", "effort")
    dialect = "compatible"

    def path(self) -> str:
        return "/chat/completions"

    def build(self, call: Call, prompt: Prompt) -> dict[str, Any]:
        # A gateway passes a mark on to a model that needs one. Other servers find a shared start by themselves.
        field = traits_of(call.model).cache_mark if prompt.cache_key else None
        mark = _MARKS[field] if field else None
        said = turns(call, prompt.content(_chat_block, mark))
        if prompt.system:
            system = [_chat_block(prompt.system) | mark] if mark and not prompt.shared else prompt.system
            said.insert(0, {"role": "system", "content": system})
        # Many servers ignore the limit's newer name, which would leave a reply unbounded. OpenAI's reasoning models,
        # behind a gateway, refuse the older one.
        limit_name = "max_completion_tokens" if self.refused.has(call, "max_tokens") else "max_tokens"
        body: dict[str, Any] = {"messages": said, limit_name: self.max_tokens(call)}
        if prompt.cache_key:
            body["prompt_cache_key"] = prompt.cache_key
        if field == _BREAKPOINT:
            body["prompt_cache_options"] = {"mode": "explicit"}
        if prompt.schema:
            body["response_format"] = {"type": "json_schema", "json_schema": _format(prompt)}
        if effort := self.effort(call):
            body["reasoning_effort"] = effort
        if prompt.logprobs:
            # Unless told, llama.cpp adds twenty alternatives to each token. Given 0, some servers send nothing.
            body |= {"logprobs": True, "top_logprobs": 1}
        if self.streams(call):
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        return body

    def parse(self, call: Call, data: bytes, logprobs: bool) -> tuple[Reply, Sequence[Token]]:
        completion = self.read(data, _read_completion)
        return self._reply(call, completion), completion.choices[0].tokens() if logprobs and completion.choices else []

    async def gather(self, call: Call, response: "httpx2.Response", logprobs: bool) -> tuple[Reply, Sequence[Token]]:
        completion, tokens = await self._gather(response)
        return self._reply(call, completion), tokens

    def _reply(self, call: Call, completion: _Chunk) -> Reply:
        choice, spent = completion.choices[0] if completion.choices else _Choice(), completion.spent()
        if error := completion.error or choice.error:
            raise late_failure(error, spent)
        message = choice.message or _ChatMessage()
        text = message.text() or message.refusal or ""
        if choice.finish_reason in BROKEN_OFF or not (text or choice.finish_reason):
            raise self.broken(spent=spent)
        why = incomplete("refusal" if message.refusal else choice.finish_reason, self.max_tokens(call))
        return replace(spent, text=text, incomplete=why, warnings=served_warnings(call.model, completion.model))

    async def _gather(self, sent: "httpx2.Response") -> tuple[_Chunk, list[Token]]:
        """Build the whole completion from a stream's chunks."""
        whole, stop = _Chunk(), None
        texts, refusals, tokens = [], [], []
        try:
            async with aclosing(self.events(sent, _read_chunk_or_end)) as chunks:
                async for chunk in chunks:
                    if chunk is None:
                        stop = stop or ""
                        break
                    whole.model = chunk.model or whole.model
                    whole.service_tier = chunk.service_tier or whole.service_tier
                    whole.usage = whole.usage if chunk.usage == ABSENT else chunk.usage
                    choice = chunk.choices[0] if chunk.choices else _Choice()
                    if error := chunk.error or choice.error:
                        raise late_failure(error, whole.spent())
                    if choice.delta:
                        texts.append(choice.delta.text())
                        refusals.append(choice.delta.refusal or "")
                    tokens += choice.tokens()
                    stop = choice.finish_reason or stop
        except TransientError:
            # Once the model has stopped, only the count of tokens can be lost.
            if stop is None:
                raise
        if stop is None:
            raise self.broken()
        whole.choices = [_Choice(_ChatMessage("".join(texts), "".join(refusals)), finish_reason=stop)]
        return whole, tokens


def _input_block(part: Part) -> Block:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if part.kind == "image":
        return {"type": "input_image", "image_url": data_url(part), "detail": "auto"}
    return {"type": "input_file", **_file(part)}


def _chat_block(part: Part) -> Block:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.kind == "image":
        return {"type": "image_url", "image_url": {"url": data_url(part)}}
    return {"type": "file", "file": _file(part)}


def _file(pdf: Attachment) -> Block:
    # OpenAI goes by the name's ending.
    name = pdf.name.rpartition("/")[2]
    return {"filename": f"{name[:-4] if name.lower().endswith('.pdf') else name}.pdf", "file_data": data_url(pdf)}


def _format(prompt: Prompt) -> Block:
    return {"name": "reply", "schema": prompt.schema, "strict": prompt.strict}


def _read_chunk_or_end(data: bytes) -> _Chunk | None:
    return None if data == b"[DONE]" else _read_chunk(data)


def create(spec: BackendSpec) -> ModelApi:
    return Chat(spec) if Endpoint(VENDOR, spec).custom else Responses(spec)
