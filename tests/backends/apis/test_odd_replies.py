"""What a bad connection, a proxy or a sloppy server does to a reply never raises the tier or loses a whole answer."""

import csv
import json
import sys
from pathlib import Path

import pytest

from orchestrator.backends import transport
from orchestrator.core.calls import Usage
from orchestrator.core.errors import AccountError, CallError, TransientError
from orchestrator.core.workflows import BackendSpec
from tests.backends.apis.conftest import once
from tests.support.mock_api import Answer, HttpError, Raw, in_turn
from tests.support.mock_wire import DIALECTS
from tests.support.programs import orchestrate

BAD_CHARACTERS = {
    b"\\ud83d": "\ufffd",
    b"\\udc00": "\ufffd",
    b"\xf0\x9f": "\ufffd",
    b"\xff\\ud83d\\ude42": "\ufffd🙂",
    b"\\u0000": "\0",
    b"\0\t": "\0\t",
}


def wire(ask, answer, streams=None):
    """The bytes that carry an answer."""
    whole, events = DIALECTS[ask.api](answer, "small")
    if not (ask.streams if streams is None else streams):
        return json.dumps(whole).encode()
    return "".join(f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n" for event in events).encode()


def sent(body, **headers):
    kind = "text/event-stream" if body.startswith(b"data:") else "application/json"
    return HttpError(200, body=body, headers={"content-type": kind, **headers})


async def test_one_bad_character_costs_only_itself(api, ask):
    for bad, read in BAD_CHARACTERS.items():
        api.handler = in_turn(sent(wire(ask, Answer("A§é")).replace(b"\\u00a7", bad)))
        reply = await ask()
        assert (reply.text, reply.usage, reply.incomplete) == (f"A{read}é", Usage(100, 20), None)


async def test_a_bad_character_in_the_prompt_is_sent_as_the_replacement_character(api, ask):
    await ask(prompt="A\ud83dB")
    assert api.requests[0].turns[-1]["content"] == "A\ufffdB"


async def test_a_body_cut_anywhere_is_transient_or_else_the_whole_reply(api, ask):
    body = wire(ask, Answer("Hello"))
    for size in (*range(0, len(body), 41), len(body) - 1):
        api.handler = in_turn(sent(body[:size]))
        try:
            reply = await ask()
        except TransientError as error:
            assert error.spent.cost_usd is None
            assert not (ask.streams and size == len(body) - 1)
        else:
            assert (reply.text, reply.incomplete) == ("Hello", None)
            assert reply.usage in (Usage(100, 20), None)


async def test_a_body_that_stalls_is_transient_unless_it_is_whole(api, ask, monkeypatch):
    monkeypatch.setattr(transport, "BODY_SILENCE", 0.05)
    monkeypatch.setattr(transport, "STREAM_SILENCE", 0.05)
    body, promise = wire(ask, Answer("Hello")), {"content-length": 10**6}
    api.handler = in_turn(sent(body[:30], **promise), sent(body, **promise))
    with pytest.raises(TransientError, match="ended before the reply did"):
        await ask()
    assert (await ask()).text == "Hello"


async def test_a_200_with_no_answer_in_it_is_transient(api, ask):
    hollow = {
        "messages": [{"content": []}, {"content": None}],
        "responses": [{"output": []}, {"output": None, "status": "failed"}, {"output": [], "status": "in_progress"}],
        "completions": [{"choices": []}, {"choices": None}, {"choices": [{"message": None}]}],
    }[ask.api]
    for body in (b"", b"\n \n", b"{}", b"null", b"[" * 100_000, b"\xff\xfe", *(json.dumps(b).encode() for b in hollow)):
        api.handler = in_turn(sent(body))
        with pytest.raises(TransientError):
            await ask()


async def test_a_proxys_page_is_transient_and_is_quoted(api, ask):
    api.handler = in_turn(Raw("<html><title>Down for maintenance</title></html>"))
    with pytest.raises(TransientError, match=r"check base_url and any proxy.*Down for maintenance"):
        await ask()


async def test_an_error_under_http_200_means_what_it_says(api, ask):
    for error, raised in [
        ({"code": 429, "message": "Sorry"}, TransientError),
        ({"code": "503", "message": "Sorry"}, TransientError),
        ({"type": "overloaded_error", "message": "Sorry"}, TransientError),
        ("Sorry: Internal Server Error", TransientError),
        ({"code": "insufficient_quota", "message": "Sorry"}, AccountError),
        ({"code": 400, "message": "Sorry"}, CallError),
    ]:
        body = json.dumps({"error": error}).encode()
        for form in (body, b"[%s]" % body, b"data: %s\n\n" % body):
            api.handler = in_turn(sent(form))
            with pytest.raises(CallError, match="Sorry") as caught:
                await ask()
            assert type(caught.value) is raised


async def test_a_reply_is_read_whether_or_not_it_is_streamed_as_asked(api, ask):
    api.handler = in_turn(sent(wire(ask, Answer("Hello"), streams=not ask.streams)))
    reply = await ask()
    assert (reply.text, reply.usage) == ("Hello", Usage(100, 20))


async def test_odd_counts_are_read_or_unknown_and_the_reply_stands(api, ask):
    for count, usage in [(b"100.0", Usage(100, 20)), (b"-100", None), (b"NaN", None), (b'"many"', None)]:
        api.handler = in_turn(sent(wire(ask, Answer("Hello")).replace(b'_tokens": 100', b'_tokens": ' + count)))
        reply = await ask()
        assert (reply.text, reply.usage) == ("Hello", usage)


@pytest.mark.parametrize("stop", ["abort", "insufficient_system_resource"])
async def test_a_reply_that_the_server_gave_up_on_is_transient_and_keeps_its_bill(api, stop):
    api.handler = in_turn(Answer("Hel", stop=stop))
    with pytest.raises(TransientError) as caught:
        await once(BackendSpec("openai", base_url=api.url))
    assert caught.value.spent.usage == Usage(100, 20)


@pytest.mark.parametrize("out", ["out.csv", "out.jsonl"])
def test_bad_characters_from_an_api_or_a_command_reach_the_journal_and_the_results(api, out):
    bad = b"A\\ud83d\xff\\u0000B"
    body = json.dumps(DIALECTS["completions"](Answer("@"), "small")[0]).encode().replace(b"@", bad)
    api.handler = in_turn(sent(body))
    Path("reply.json").write_bytes(b'\xef\xbb\xbf{"text": "%s"}' % bad)
    Path("reply.txt").write_bytes(b"A\xff\xff\0B")
    show = [sys.executable, "-c", "import sys; sys.stdout.buffer.write(open(sys.argv[1], 'rb').read())"]
    backends = {
        "api": {"type": "openai", "base_url": api.url},
        "json": {"type": "command", "argv": [*show, "reply.json"], "reply": "json"},
        "text": {"type": "command", "argv": [*show, "reply.txt"]},
    }
    tasks = {name: {"prompt": "Go", "backend": name, "ladder": ["small", "big"]} for name in backends}
    Path("flow.yaml").write_text(json.dumps({"backend": "api", "backends": backends, "tasks": tasks}))

    done = orchestrate("run", "flow.yaml", "--out", out)

    assert (done.returncode, len(api.requests)) == (0, 1), done.stderr
    with Path(out).open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file) if out.endswith("csv") else map(json.loads, file))
    stored = json.loads(orchestrate("show", "--json").stdout)["tasks"].values()
    assert [row["output"] for row in (*rows, *stored)] == ["A\ufffd\ufffd\0B"] * 6
