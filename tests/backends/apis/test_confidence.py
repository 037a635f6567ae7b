"""Where each back end's confidence comes from."""

import json
import sys
from contextlib import aclosing
from pathlib import Path

import pytest

from orchestrator.backends import create_backend
from orchestrator.core.workflows import BackendSpec
from tests.backends.apis.conftest import call, once
from tests.support.mock_api import Answer, HttpError, Raw, in_turn
from tests.support.mock_wire import completions
from tests.support.programs import orchestrate

BILLING = [("bill", 0.8), ("ing", 0.5)]
LINE = [("\n", 0.9), ("CONFIDENCE", 0.1), (": 0.7", 0.1)]


def spelt(tokens, **more):
    return Answer("".join(token for token, _ in tokens), tokens=tokens, **more)


def obedient(request):
    """A model that states a confidence when it is asked to, on a server with no token probabilities."""
    return "billing\nCONFIDENCE: 0.7" if "CONFIDENCE" in request.system else "billing"


async def twice(ask):
    replies = [await ask(wants_confidence=True, system="Be brief") for _ in range(2)]
    return [(reply.text, reply.confidence) for reply in replies]


async def test_nothing_is_asked_for_or_taken_out_unless_a_confidence_is_wanted(api, ask):
    api.handler = in_turn(spelt(BILLING + LINE))
    reply = await ask()
    assert (reply.text, reply.confidence) == ("billing\nCONFIDENCE: 0.7", None)
    assert (api.requests[0].wants_logprobs, api.requests[0].system) == (False, "")


async def test_token_probabilities_come_first_and_then_no_line_is_asked_for(api, ask):
    api.handler = in_turn(spelt(BILLING + LINE), spelt(BILLING))
    if ask.api == "messages":
        assert await twice(ask) == [("billing", 0.7), ("billing", None)]
        assert not any(sent.wants_logprobs for sent in api.requests)
    else:
        assert await twice(ask) == [("billing", pytest.approx(0.4))] * 2
        assert all(sent.wants_logprobs for sent in api.requests)
        assert api.requests[1].system == "Be brief"


async def test_a_server_that_ignores_logprobs_gives_a_stated_confidence_from_the_first_item(api, ask):
    api.handler = obedient
    assert await twice(ask) == [("billing", 0.7)] * 2
    assert [sent.wants_logprobs for sent in api.requests] == [ask.api != "messages", False]
    assert all(sent.system.startswith("Be brief\n\n") for sent in api.requests)


@pytest.mark.parametrize(
    "refusal",
    [
        HttpError(400, "logprobs are not supported with reasoning models."),
        HttpError(403, "You are not allowed to request logprobs from this model"),
        HttpError(400, body=b'[{"error": {"message": "Unknown name \\"logprobs\\": Cannot find field."}}]'),
        HttpError(422, body={"detail": [{"type": "extra_forbidden", "loc": ["body", "logprobs"]}]}),
    ],
)
async def test_a_model_that_refuses_logprobs_is_asked_for_them_once(api, ask, refusal):
    api.handler = lambda request: refusal if request.wants_logprobs else obedient(request)
    assert await twice(ask) == [("billing", 0.7)] * 2
    assert sum(sent.wants_logprobs for sent in api.requests) == (ask.api != "messages")


async def test_a_model_keeps_its_source_and_each_model_has_its_own(api):
    api.handler = in_turn(spelt(BILLING), "billing\nCONFIDENCE: 0.7")
    async with aclosing(create_backend(BackendSpec("openai"))) as backend:
        replies = [await backend(call(model, wants_confidence=True)) for model in ("small", "small", "big")]
    assert [reply.confidence for reply in replies] == [pytest.approx(0.4), None, 0.7]


@pytest.mark.parametrize("logprobs", ["none", {"content": [{"token": "billing", "logprob": float("nan")}]}])
async def test_malformed_probabilities_do_not_cost_the_reply(api, logprobs):
    body, _ = completions(Answer("billing"), "small")
    body["choices"][0]["logprobs"] = logprobs
    api.handler = in_turn(Raw(body))
    reply = await once(BackendSpec("openai", base_url=api.url), wants_confidence=True)
    assert (reply.text, reply.confidence) == ("billing", None)


async def test_a_reply_that_was_cut_off_has_no_confidence(api, ask):
    api.handler = in_turn(spelt(BILLING + LINE, stop="length"))
    assert (await ask(wants_confidence=True)).confidence is None


async def test_reasoning_and_a_verdict_stay_and_do_not_count(api, ask):
    thought, verdict = [("<think>CONFIDENCE: 0.1", 0.1), ("</think>\n", 0.1)], [("\nVERDICT: PASS", 0.1)]
    api.handler = in_turn(spelt(thought + BILLING + LINE + verdict))
    reply = await ask(wants_confidence=True)
    assert reply.text == "<think>CONFIDENCE: 0.1</think>\nbilling\nVERDICT: PASS"
    assert reply.confidence == pytest.approx(0.7 if ask.api == "messages" else 0.4)


async def test_a_confidence_that_the_task_itself_asks_for_stays_in_the_answer(api):
    api.handler = in_turn("billing\nConfidence: 0.2\nCERTAINTY: 0.7", "billing\nConfidence: 0.2")
    for stated in (0.7, None):
        reply = await once(BackendSpec("anthropic"), prompt="Give a label and a confidence", wants_confidence=True)
        assert (reply.text, reply.confidence) == ("billing\nConfidence: 0.2", stated)
    assert "`CERTAINTY: <number>`" in api.requests[0].system


@pytest.mark.parametrize("max_tokens", [None, 3])
async def test_the_bound_on_usage_covers_the_request_for_a_line_and_the_room_for_it(api, kind, max_tokens):
    await once(BackendSpec(kind), wants_confidence=True, max_tokens=max_tokens)
    [sent], most_usage = api.requests, create_backend(BackendSpec(kind)).most_usage
    plain, most = (most_usage(call(wants_confidence=wants, max_tokens=max_tokens)) for wants in (False, True))
    assert most.output_tokens == sent.body.get("max_tokens", sent.body.get("max_output_tokens")) > 16
    assert most.cache_write_tokens == most.input_tokens >= plain.input_tokens + len(sent.system.encode())


@pytest.mark.parametrize(("given", "read"), [(0.25, 0.25), (1, 1.0), ("high", None), (True, None), (None, None)])
@pytest.mark.parametrize("wants", [False, True])
async def test_a_command_is_told_when_a_confidence_is_wanted_and_may_give_one(given, read, wants):
    script = (
        "import json, os, sys; told = os.environ['ORCHESTRATOR_WANTS_CONFIDENCE'];"
        "print(json.dumps({'text': told, 'confidence': json.loads(sys.argv[1])}))"
    )
    spec = BackendSpec("command", argv=[sys.executable, "-c", script, json.dumps(given)], reply="json")
    reply = await once(spec, wants_confidence=wants)
    assert (reply.text, reply.confidence) == ("1" if wants else "", read)


def test_an_unsure_or_silent_model_climbs_and_the_output_is_clean(api):
    said = {"sure": "\n**Confidence:** 95%", "unsure": "\nCONFIDENCE: 0.4", "silent": ""}
    api.handler = lambda request: '{"a": 1}' + said[request.text.split()[-1] if request.model == "small" else "sure"]
    task = {"for_each": list(said), "prompt": "{{ item }}", "ladder": ["small", "big"], "checks": [{"confidence": 0.9}]}
    workflow = {"backend": {"type": "anthropic", "base_url": api.url}, "tasks": {"label": task}}
    Path("flow.yaml").write_text(json.dumps(workflow))

    tasks = json.loads(orchestrate("run", "flow.yaml", "--json").stdout)["tasks"]

    assert [len(tasks[f"label[{index}]"]["attempts"]) for index in range(3)] == [1, 2, 2]
    assert {item["output"] for item in tasks.values()} == {'{"a": 1}'}
