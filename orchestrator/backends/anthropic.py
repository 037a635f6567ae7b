"""The `anthropic` back end: the Messages API, at Anthropic or on a compatible server."""

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from orchestrator.backends.endpoint import Vendor
from orchestrator.backends.failures import UNCOUNTED
from orchestrator.backends.model_api import ModelApi, incomplete, late_failure, turns
from orchestrator.backends.served import served_warnings
from orchestrator.core.calls import Call, Reply, Usage
from orchestrator.core.errors import TransientError

if TYPE_CHECKING:
    import httpx2

# The SDK wants a stream for a reply that may take ten minutes, at its estimate of 128,000 tokens an hour.
_MOST_UNSTREAMED = 128_000 // 6


class _Tokens(Struct, omit_defaults=True):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None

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
    content: list[_Block]
    model: str | None = None
    stop_reason: str | None = None
    usage: _Tokens | None = None


class _Event(Struct):
    message: _Message | None = None
    content_block: _Block | None = None
    delta: _Block | None = None
    usage: _Tokens | None = None
    error: Any = None


_read_message = msgspec.json.Decoder(_Message).decode
_read_event = msgspec.json.Decoder(_Event).decode


class Messages(ModelApi):
    vendor = Vendor(
        sdk="anthropic",
        client="AsyncAnthropic",
        runtime="claude",
        url="https://api.anthropic.com",
        url_variable="ANTHROPIC_BASE_URL",
        key_variables=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        headers_variable="ANTHROPIC_CUSTOM_HEADERS",
    )

    def path(self) -> str:
        # The same base_url then serves both back ends, although only OpenAI's ends in /v1 by custom.
        return "/messages" if self.endpoint.url.endswith("/v1") else "/v1/messages"

    async def exchange(self, call: Call) -> Reply:
        max_tokens = self.max_tokens(call)
        body: dict[str, Any] = {"messages": turns(call), "max_tokens": max_tokens}
        if call.system:
            body["system"] = call.system
        if call.effort:
            body["output_config"] = {"effort": call.effort}
        if max_tokens > _MOST_UNSTREAMED:
            message = await _gather(await self.post(call, body | {"stream": True}))
        else:
            message = _read_message((await self.post(call, body)).content)
        return Reply(
            "".join(block.text or "" for block in message.content),
            usage=message.usage.usage() if message.usage else None,
            served_model=message.model,
            incomplete=incomplete(message.stop_reason, max_tokens),
            warnings=served_warnings(call.model, message.model),
        )


async def _gather(response: "httpx2.Response") -> _Message:
    """Build the whole message from a stream's events."""
    message = _Message([])
    try:
        async for data in _event_data(response):
            event = _read_event(data)
            if event.error:
                # Output is counted only at the end, so once there is some, the cost is unknown.
                usage = message.usage.usage() if message.usage and not message.content else None
                raise late_failure(event.error, Reply(usage=usage))
            message = event.message or message
            if block := event.content_block or event.delta:
                message.content.append(block)
                message.stop_reason = block.stop_reason or message.stop_reason
            if event.usage:
                # These are totals so far, and may leave out what has not changed.
                message.usage = msgspec.structs.replace(message.usage or _Tokens(), **msgspec.to_builtins(event.usage))
    finally:
        await response.aclose()
    if message.stop_reason is None:
        raise TransientError("the stream ended before the reply did", spent=UNCOUNTED)
    return message


async def _event_data(response: "httpx2.Response") -> AsyncIterator[bytes]:
    """The data of each server-sent event. The SDK's reader takes quadratic time on an event that does not end."""
    line, data = bytearray(), bytearray()
    async for chunk in response.aiter_bytes():
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            line += end
            if line.startswith(b"data:"):
                data += line.removeprefix(b"data:")
            elif data and not line.strip():
                yield bytes(data).strip() or b"{}"
                data.clear()
            line.clear()
        line += rest


create = Messages
