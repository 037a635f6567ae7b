"""Whatever a CLI prints, the call ends in a reply or a `CallError`."""

import json
import math
from contextlib import suppress
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.backends import create_backend
from orchestrator.backends.coding.grants import Grants
from orchestrator.core.calls import Call
from orchestrator.core.errors import AccountError, CallError, TransientError
from orchestrator.core.workflows import BackendSpec
from orchestrator.processes.children import MAX_OUTPUT, Finished
from tests.support.sizes import scaled

CALL = Call("fix", "default", 0, "model", None, "Mend it.", budget_usd=1)
WORDS = "Rate limit: 429. Not logged in. The credit balance is low, and the context window is full."
FILE = {"file_path": "/a/b", "filePath": "/a/b", "command": "make all"}
STEP = {"reason": "stop", "cost": 0.1, "tokens": {"input": 5, "output": 2, "reasoning": 1, "cache": {"read": 1}}}
STATS = {"models": {"model": {"input_tokens": 6, "output_tokens": 2, "total_tokens": 9, "cached": 1}}}
USED = {"model": {"inputTokens": 5, "outputTokens": 3, "cacheReadInputTokens": 1}}

# For each CLI, the events of a call that went well.
WELL = {
    "claude": [
        {"type": "system", "subtype": "init", "model": "us.anthropic.model-v1:0"},
        {"type": "assistant", "message": {"model": "model", "content": [{"text": WORDS}]}, "parent_tool_use_id": None},
        {"type": "result", "is_error": False, "result": WORDS, "total_cost_usd": 0.1, "modelUsage": USED},
    ],
    "codex": [
        {"type": "item.completed", "item": {"type": "agent_message", "text": "I will look."}},
        {"type": "error", "message": "Reconnecting... 1/5 (unexpected status 500)"},
        {"type": "item.completed", "item": {"type": "agent_message", "text": WORDS}},
        {"type": "turn.completed", "usage": {"input_tokens": 6, "output_tokens": 3, "cached_input_tokens": 1}},
    ],
    "gemini": [
        {"type": "message", "role": "assistant", "content": "I will look."},
        {"type": "tool_use", "tool_id": "1", "tool_name": "run_shell_command", "parameters": FILE},
        {"type": "message", "role": "assistant", "content": WORDS[:9]},
        {"type": "message", "role": "assistant", "content": WORDS[9:]},
        {"type": "result", "status": "success", "stats": STATS},
    ],
    "opencode": [
        {"type": "text", "part": {"text": "I will look."}},
        {"type": "step_start"},
        {"type": "text", "part": {"text": WORDS}},
        {"type": "step_finish", "part": STEP},
    ],
}
BADLY = {
    "claude": [
        {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": 2e9}},
        {"type": "result", "is_error": True, "api_error": "usage_limit_reached", "api_error_status": 429},
        {"type": "result", "is_error": True, "permission_denials": [{"tool_name": "Write", "tool_input": FILE}]},
    ],
    "codex": [{"type": "turn.failed", "error": {"message": "usage limit; try again at Feb 30th, 2031 1:00 PM"}}],
    "gemini": [
        {"type": "tool_result", "tool_id": "1", "error": {"type": "policy_violation", "message": "denied"}},
        {"type": "result", "error": {"type": "Error", "message": 'retry in 3s {"code": 429}'}, "stats": STATS},
    ],
    "opencode": [
        {"type": "tool_use", "part": {"tool": "bash", "state": {"error": "rejected permission", "input": FILE}}},
        {"type": "retry", "message": "Overloaded", "next": 2e12},
        {"type": "error", "error": {"name": "APIError", "data": {"responseHeaders": {"retry-after": "3"}}}},
    ],
}


def read(name, lines, returncode=0, stderr=""):
    transcript = create_backend(BackendSpec(name)).event_reader(CALL, Grants.of(CALL), 3)
    for line in lines:
        transcript.feed(line if isinstance(line, bytes) else json.dumps(line).encode())
    return transcript.reply(name, Finished(returncode, "", stderr))


@pytest.mark.parametrize("name", WELL)
def test_the_last_message_is_the_reply_whatever_words_it_holds(name):
    reply = read(name, [b"a wrapper's banner\n", b"\xff\xfe", b"[" * 100_000, *WELL[name]], stderr=WORDS)

    assert (reply.text, reply.incomplete, reply.warnings) == (WORDS, None, ())
    assert (reply.usage.input_tokens, reply.usage.output_tokens, reply.usage.cache_read_tokens) == (6, 3, 1)


@pytest.mark.parametrize("name", WELL)
def test_a_cli_that_dies_before_its_result_is_a_hard_failure_of_unknown_cost(name):
    with pytest.raises(CallError, match=f"{name} ended with exit code -9 and no result: out of memory") as raised:
        read(name, WELL[name][:-1], -9, "out of memory")

    assert type(raised.value) is CallError
    assert raised.value.spent.cost_usd is None


def test_an_earlier_message_does_not_pass_for_one_that_was_too_long_to_read():
    reply = read("codex", [WELL["codex"][0], b'{"text": "'.ljust(MAX_OUTPUT, b"x"), WELL["codex"][-1]])

    assert (reply.text, reply.incomplete) == ("", "the reply was over 16 MiB")


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Selected model is at capacity. Please try a different model.", TransientError),
        ("Your access token could not be refreshed. Please log out and sign in again.", AccountError),
        (f"You’ve hit your usage limit. Try again at Jan 6th, {date.today().year + 2} 5:43 PM.", AccountError),
    ],
)
def test_codex_is_understood_without_a_status(message, expected):
    with pytest.raises(expected) as raised:
        read("codex", [{"type": "turn.failed", "error": {"message": message}}], 1)

    assert bool(raised.value.retry_after) == ("Try again at" in message)


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from([10**400, "\ud83d\0"])
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2)
)


def damaged(value):
    """The value, with any of its parts replaced by anything."""
    if isinstance(value, dict):
        kept = st.fixed_dictionaries({key: damaged(item) for key, item in value.items()})
    else:
        kept = st.tuples(*map(damaged, value)) if isinstance(value, list) else st.just(value)
    return st.integers(0, 7).flatmap(lambda number: kept if number < 7 else values)


@pytest.mark.parametrize("name", WELL)
@settings(max_examples=scaled(200))
@given(data=st.data())
def test_damaged_events_give_a_sound_reply_or_a_clear_error(name, data):
    lines = data.draw(st.lists(st.one_of(*map(damaged, WELL[name] + BADLY[name]), st.binary()), max_size=6))

    with suppress(CallError):
        reply = read(name, lines, data.draw(st.sampled_from([0, 1, 173])))

        assert all(isinstance(text, str) for text in (reply.text, reply.served_model or "", *reply.denied))
        assert reply.cost_usd is None or 0 <= reply.cost_usd < math.inf
        assert reply.usage is None or min(reply.usage.input_tokens, reply.usage.output_tokens) >= 0
