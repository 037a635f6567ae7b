"""The `anthropic` back end: the Messages API, at Anthropic or on a compatible server."""

from collections.abc import Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Raw, Struct

from orchestrator.backends.endpoint import Vendor
from orchestrator.backends.failures import late_failure
from orchestrator.backends.model_api import BROKEN_OFF, ModelApi, incomplete, is_stream, turns
from orchestrator.backends.served import served_warnings
from orchestrator.backends.token_confidence import Token
from orchestrator.backends.wire import ABSENT, Count, optional, reader
from orchestrator.core.calls import Call, Reply, Usage

if TYPE_CHECKING:
    import httpx2


class _Tokens(Struct, omit_defaults=True):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None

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
    vendor = Vendor(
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
    optional = ("stream", "effort")

    def path(self) -> str:
        # The same base_url then serves both back ends, although only OpenAI's ends in /v1 by custom.
        return "/messages" if self.endpoint.url.endswith("/v1") else "/v1/messages"

    async def exchange(self, call: Call, logprobs: bool) -> tuple[Reply, Sequence[Token]]:
        max_tokens = self.max_tokens(call)
        body: dict[str, Any] = {"messages": turns(call), "max_tokens": max_tokens}
        if call.system:
            body["system"] = call.system
        if effort := self.effort(call):
            body["output_config"] = {"effort": effort}
        if self.streams(call):
            body["stream"] = True
        response = await self.post(call, body)
        if is_stream(response):
            message, tokens = await self._gather(response)
        else:
            message = self.read(response.content, _read_message)
            tokens = optional(_read_tokens, message.usage) or _Tokens()
        spent = Reply(usage=tokens.usage(), served_model=message.model)
        if message.error:
            raise late_failure(message.error, spent)
        if message.stop_reason in BROKEN_OFF or not (message.content or message.stop_reason):
            raise self.broken(spent=spent)
        reply = Reply(
            "".join(block.text or "" for block in message.content or ()),
            usage=spent.usage,
            served_model=message.model,
            incomplete=incomplete(message.stop_reason, max_tokens),
            warnings=served_warnings(call.model, message.model),
        )
        return reply, ()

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
                    tokens = msgspec.structs.replace(tokens, **msgspec.to_builtins(latest)) if latest else _Tokens()
                # Whatever befalls the connection after this, the reply is whole.
                if event.type == "message_delta" and message.stop_reason and event.usage != ABSENT:
                    break
        if message.stop_reason is None:
            raise self.broken()
        return message, tokens


create = Messages
