"""No server can make a back end hold more than a bounded body."""

import gzip
import json
import tracemalloc
from contextlib import aclosing

import pytest

from orchestrator.backends import create_backend
from orchestrator.backends.bodies import MAX_STREAM
from orchestrator.core.calls import Call
from orchestrator.core.errors import CallError, TransientError
from orchestrator.core.workflows import BackendSpec
from orchestrator.processes.children import MAX_OUTPUT
from tests.support.mock_api import HttpError, MockApi, Raw, in_turn

PACKED = {"content-encoding": "gzip"}
EVENTS = {"content-type": "text/event-stream"}
GIGABYTE = gzip.compress(b" " * 2**20) * 1024


async def ask(kind, *answers, max_tokens=None):
    """The reply to the last answer. Each one before it must be refused as too large."""
    with MockApi(in_turn(*answers)) as api:
        async with aclosing(create_backend(BackendSpec(kind, base_url=f"{api.url}/v1"))) as backend:
            call = Call("task", "default", 0, "small", None, "Hello", max_tokens=max_tokens)
            for _ in answers[1:]:
                with pytest.raises(CallError, match=r"a reply of over \d+ MiB") as raised:
                    await backend(call)
                assert (type(raised.value), raised.value.spent.cost_usd) == (CallError, None)
            return await backend(call)


@pytest.fixture(params=["openai", "anthropic"])
def kind(request):
    return request.param


async def test_a_reply_over_the_limit_is_a_hard_failure_and_the_next_call_works(kind):
    assert (await ask(kind, Raw(" " * (MAX_OUTPUT + 1)), "fine")).text == "fine"


async def test_a_reply_just_under_the_limit_arrives_whole(kind):
    assert len((await ask(kind, "a" * (MAX_OUTPUT - 1000))).text) == MAX_OUTPUT - 1000


async def test_a_compressed_reply_is_counted_as_it_is_unpacked(kind):
    await ask(kind, "to import the SDK")
    tracemalloc.start()
    try:
        await ask(kind, HttpError(200, headers=PACKED, body=GIGABYTE), "fine")
        assert tracemalloc.get_traced_memory()[1] < 3 * MAX_OUTPUT
    finally:
        tracemalloc.stop()


async def test_a_small_compressed_reply_is_read():
    body = gzip.compress(json.dumps({"choices": [{"message": {"content": "fine"}}]}).encode())
    assert (await ask("openai", HttpError(200, headers=PACKED, body=body))).text == "fine"


async def test_a_huge_error_keeps_the_meaning_of_its_status(kind):
    with pytest.raises(TransientError, match="HTTP 503"):
        await ask(kind, HttpError(503, headers=PACKED, body=GIGABYTE))


async def test_only_a_newline_ends_a_line_of_a_stream():
    events = [{"message": {"content": []}}, {"delta": {"text": "a\u2028b\x85c", "stop_reason": "end_turn"}}]
    body = "".join(f": note\r\ndata: {json.dumps(event, ensure_ascii=False)}\r\n\r\n" for event in events)
    assert (
        await ask("anthropic", HttpError(200, headers=EVENTS, body=body), max_tokens=64_000)
    ).text == "a\u2028b\x85c"


@pytest.mark.parametrize("piece", ["a" * 100, f"data: {'a' * 100}\n", f'data: {{"pad": "{"a" * 1000}"}}\n\n'], ids=len)
async def test_a_stream_that_does_not_end_is_stopped(piece):
    endless = HttpError(200, headers=EVENTS, body=piece * (MAX_STREAM // len(piece) + 1))
    assert (await ask("anthropic", endless, "fine", max_tokens=64_000)).text == "fine"
