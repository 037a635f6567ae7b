from contextlib import aclosing

import pytest

from orchestrator.backends import create_backend
from orchestrator.core.calls import Call, Reply, Usage
from orchestrator.core.errors import AccountError, CallError, TransientError
from orchestrator.core.workflows import BackendSpec
from tests.support.mock_api import Answer, MockApi, Raw, in_turn
from tests.support.mock_wire import messages

WHOLE, EVENTS = messages(Answer("Hello"), "small")


async def reply_to(body):
    max_tokens = 64_000 if isinstance(body, list) else None
    with MockApi(in_turn(Raw(body))) as api:
        async with aclosing(create_backend(BackendSpec("anthropic", base_url=api.url))) as backend:
            return await backend(Call("task", "default", 0, "small", None, "Say hello", max_tokens=max_tokens))


def error_event(kind):
    return {"type": "error", "error": {"type": kind, "message": "Sorry"}}


async def test_thinking_is_not_part_of_the_reply():
    content = [{"type": "thinking", "thinking": "Hm", "signature": "s"}, *WHOLE["content"] * 2]
    assert (await reply_to(WHOLE | {"content": content})).text == "HelloHello"


async def test_a_stream_is_joined_without_its_thinking_and_pings():
    thinking = {"type": "content_block_delta", "index": 0, "delta": {"type": "thinking_delta", "thinking": "Hm"}}
    reply = await reply_to([*EVENTS[:2], thinking, {"type": "ping"}, EVENTS[2], *EVENTS[2:]])
    assert (reply.text, reply.usage) == ("HelloHello", Usage(100, 20))


async def test_a_stream_that_ends_early_is_transient_and_not_a_reply():
    with pytest.raises(TransientError, match="ended before"):
        await reply_to(EVENTS[:4])


@pytest.mark.parametrize(
    ("kind", "raised"),
    [("overloaded_error", TransientError), ("billing_error", AccountError), ("invalid_request_error", CallError)],
)
async def test_an_error_within_a_stream_is_sorted_by_its_type(kind, raised):
    with pytest.raises(CallError, match="Sorry") as caught:
        await reply_to([EVENTS[0], error_event(kind)])
    assert (type(caught.value), caught.value.spent.usage) == (raised, Usage(100, 1))


async def test_the_cost_of_output_that_was_never_counted_is_unknown():
    with pytest.raises(TransientError) as caught:
        await reply_to([*EVENTS[:3], error_event("api_error")])
    assert caught.value.spent == Reply()


async def test_every_stop_reason_in_the_sdk_but_a_natural_end_is_incomplete():
    from anthropic.types import StopReason

    whole = [stop for stop in StopReason.__args__ if not (await reply_to(WHOLE | {"stop_reason": stop})).incomplete]
    assert whole == ["end_turn", "stop_sequence"]


async def test_the_mock_and_our_request_agree_with_the_sdks_own_types():
    from anthropic.types import Message, RawMessageStreamEvent
    from anthropic.types.message_create_params import MessageCreateParamsStreaming
    from pydantic import TypeAdapter

    Message.model_validate(WHOLE)
    TypeAdapter(list[RawMessageStreamEvent]).validate_python(EVENTS)
    with MockApi() as api:
        async with aclosing(create_backend(BackendSpec("anthropic", base_url=api.url))) as backend:
            await backend(Call("task", "default", 0, "small", "low", "Hi", system="Be brief", max_tokens=64_000))
    assert set(api.requests[0].body) <= set(MessageCreateParamsStreaming.__annotations__)
    assert "anthropic-version" in api.requests[0].headers
