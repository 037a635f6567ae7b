"""The `anthropic` back end: the Messages API, at Anthropic or on a compatible server."""

from collections.abc import Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from orchestrator.backends.endpoint import Vendor
from orchestrator.backends.failures import late_failure
from orchestrator.backends.model_api import ModelApi
from orchestrator.backends.model_traits import traits_of
from orchestrator.backends.prompt_parts import Block, Part, Prompt, base64_of, quoted, turns
from orchestrator.backends.served import served_warnings
from orchestrator.backends.stops import BROKEN_OFF, incomplete
from orchestrator.backends.token_confidence import Token
from orchestrator.backends.wire import ABSENT, Count, optional, reader
from orchestrator.core.attachments import Attachment
from orchestrator.core.calls import Call, Reply, Usage

if TYPE_CHECKING:
    import httpx2

_LONGEST_TITLE = 500

VENDOR = Vendor(
    sdk="anthropic",
    client="AsyncAnthropic",
    runtime="claude",
    url="https://api.anthropic.com",
    url_variable="ANTHROPIC_BASE_URL",
    key_variables=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    headers_variable="ANTHROPIC_CUSTOM_HEADERS",
    # Azure Foundry reads this one.
    key_headers=("x-api-key",),
)


class _Tokens(Struct, omit_defaults=True):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    service_tier: Any = None
    speed: Any = None

    def tier(self) -> str | None:
        """Anthropic calls its fast tier a speed."""
        tier = "fast" if self.speed == "fast" else self.service_tier or self.speed
        return tier if isinstance(tier, str) else None

    def usage(self) -> Usage | None:
        if self.input_tokens is None or self.output_tokens is None:
            return None
        # Anthropic's input count leaves out the cache, and ours includes it.
        read, written = self.cache_read_input_tokens or 0, self.cache_creation_input_tokens or 0
        return Usage(self.input_tokens + read + written, self.output_tokens, read, written)


class _Block(Struct):
    """A block of content, or a change to one or to the message. Thinking has no `text`."""

    text: str | None = None
    stop_reason: str | None = None


class _Message(Struct):
    content: list[_Block] | None
    model: str | None = None
    stop_reason: str | None = None
    usage: Raw = ABSENT
    error: Any = None


class _Event(Struct):
    type: str = ""
    message: _Message | None = None
    content_block: _Block | None = None
    delta: _Block | None = None
    usage: Raw = ABSENT
    error: Any = None


_read_message, _read_event, _read_tokens = reader(_Message), reader(_Event), reader(_Tokens)


class Messages(ModelApi):
    vendor = VENDOR
    optional = ("stream", "effort")
    dialect = "anthropic"

    def path(self) -> str:
        # The same base_url then serves both back ends, although only OpenAI's ends in /v1 by custom.
        return "/messages" if self.endpoint.url.endswith("/v1") else "/v1/messages"

    def build(self, call: Call, prompt: Prompt) -> dict[str, Any]:
        mark = {"cache_control": {"type": "ephemeral"}} if prompt.cache_key else None
        body: dict[str, Any] = {
            "messages": turns(call, prompt.content(_block, mark)),
            "max_tokens": self.max_tokens(call),
        }
        if prompt.system:
            body["system"] = [_block(prompt.system) | mark] if mark and not prompt.shared else prompt.system
        if effort := self.effort(call):
            body["output_config"] = {"effort": effort}
        if prompt.schema:
            body.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": prompt.schema}
        if self.streams(call):
            body["stream"] = True
        return body

    def file_parts(self, call: Call, file: Attachment) -> Sequence[Part]:
        """Some compatible servers drop a document without a word, so another vendor's model also gets its text."""
        if not self.endpoint.custom or traits_of(call.model).cache_mark == "cache_control":
            return super().file_parts(call, file) if self.refused.has(call, "pdf") else [file]
        parts = super().file_parts(call, file)
        return [*parts, quoted(file)] if file.pages and file.text and file in parts else parts

    def parse(self, call: Call, data: bytes, logprobs: bool) -> tuple[Reply, Sequence[Token]]:
        message = self.read(data, _read_message)
        return self._reply(call, message, optional(_read_tokens, message.usage) or _Tokens()), ()

    async def gather(self, call: Call, response: "httpx2.Response", logprobs: bool) -> tuple[Reply, Sequence[Token]]:
        return self._reply(call, *await self._gather(response)), ()

    def _reply(self, call: Call, message: _Message, tokens: _Tokens) -> Reply:
        spent = Reply(usage=tokens.usage(), served_model=message.model, service_tier=tokens.tier())
        if message.error:
            raise late_failure(message.error, spent)
        if message.stop_reason in BROKEN_OFF or not (message.content or message.stop_reason):
            raise self.broken(spent=spent)
        return replace(
            spent,
            text="".join(block.text or "" for block in message.content or ()),
            incomplete=incomplete(message.stop_reason, self.max_tokens(call)),
            warnings=served_warnings(call.model, message.model),
        )

    async def _gather(self, response: "httpx2.Response") -> tuple[_Message, _Tokens]:
        """Build the whole message from a stream's events."""
        blocks: list[_Block] = []
        message, tokens = _Message(blocks), _Tokens()
        async with aclosing(self.events(response, _read_event)) as events:
            async for event in events:
                if event.error:
                    # Output is counted only at the end, so once there is some, the cost is unknown.
                    raise late_failure(event.error, Reply(usage=None if blocks else tokens.usage()))
                if event.message:
                    message.model = event.message.model
                    blocks += event.message.content or ()
                if block := event.content_block or event.delta:
                    blocks.append(block)
                    message.stop_reason = block.stop_reason or message.stop_reason
                if (counts := (event.message or event).usage) != ABSENT:
                    # These are totals so far, and may leave out what has not changed.
                    latest = optional(_read_tokens, counts)
                    tokens = replace(tokens, **msgspec.to_builtins(latest)) if latest else _Tokens()
                # Whatever befalls the connection after this, the reply is whole.
                if event.type == "message_delta" and message.stop_reason and event.usage != ABSENT:
                    break
        if message.stop_reason is None:
            raise self.broken()
        return message, tokens


def _block(part: Part) -> Block:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.kind == "text":
        source = {"type": "text", "media_type": part.media_type, "data": part.text}
    else:
        source = {"type": "base64", "media_type": part.media_type, "data": base64_of(part)}
    if part.kind == "image":
        return {"type": "image", "source": source}
    return {"type": "document", "source": source, "title": part.name[-_LONGEST_TITLE:]}


create = Messages
