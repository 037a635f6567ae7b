from contextlib import aclosing

import pytest

from orchestrator.backends import create_backend
from orchestrator.core.calls import Call, Usage
from orchestrator.core.errors import AccountError, CallError, TransientError
from orchestrator.core.workflows import BackendSpec
from tests.support.mock_api import Answer, HttpError, MockApi, Raw, in_turn
from tests.support.mock_wire import completions, responses

CALL = Call("task", "default", 0, "small", "low", "Say hello", system="Be brief")
RESPONSE, _ = responses(Answer("Hello"), "small")
COMPLETION, _ = completions(Answer("Hello"), "small")


@pytest.fixture
def api():
    with MockApi() as api:
        yield api


@pytest.fixture
async def own(api, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", api.url)
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    async with aclosing(create_backend(BackendSpec("openai"))) as backend:
        yield backend


@pytest.fixture
async def compatible(api):
    async with aclosing(create_backend(BackendSpec("openai", base_url=api.url))) as backend:
        yield backend


async def test_requests_use_only_the_sdks_parameters_and_are_not_stored(api, own, compatible):
    from openai.types.chat.completion_create_params import CompletionCreateParamsBase
    from openai.types.responses.response_create_params import ResponseCreateParamsBase

    await own(CALL)
    await compatible(CALL)
    assert set(api.requests[0].body) <= set(ResponseCreateParamsBase.__annotations__)
    assert set(api.requests[1].body) <= set(CompletionCreateParamsBase.__annotations__)
    assert api.requests[0].body["store"] is False


async def test_reasoning_and_commentary_are_not_part_of_the_reply(api, own):
    [answer] = RESPONSE["output"]
    reasoning = {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "Hm"}]}
    output = [reasoning, answer | {"phase": "commentary"}, answer | {"phase": "final_answer"}]
    api.handler = in_turn(Raw(RESPONSE | {"output": output}))
    assert (await own(CALL)).text == "Hello"


@pytest.mark.parametrize(("code", "raised"), [("server_error", TransientError), ("invalid_prompt", CallError)])
async def test_a_failed_response_is_sorted_by_its_code_and_keeps_its_usage(api, own, code, raised):
    api.handler = in_turn(Raw(RESPONSE | {"status": "failed", "error": {"code": code, "message": "Sorry"}}))
    with pytest.raises(CallError, match="Sorry") as caught:
        await own(CALL)
    assert (type(caught.value), caught.value.spent.usage) == (raised, Usage(100, 20))


@pytest.mark.parametrize(
    ("body", "raised"),
    [
        ({"error": {"code": 502, "message": "Sorry"}}, TransientError),
        ({"error": {"code": 402, "message": "Sorry"}}, AccountError),
        ({"error": "Sorry"}, CallError),
        ({"choices": [{"error": {"code": 429, "message": "Sorry"}}]}, TransientError),
        ({"choices": [{"message": {"content": "Hel"}, "finish_reason": "error"}]}, TransientError),
    ],
)
async def test_a_gateways_error_under_http_200_is_not_a_reply(api, compatible, body, raised):
    api.handler = in_turn(Raw(body))
    with pytest.raises(CallError) as caught:
        await compatible(CALL)
    assert type(caught.value) is raised


async def test_a_gateways_own_cost_and_reasoning_counted_only_in_the_total_are_kept(api, compatible):
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 115, "cost": 0.25}
    api.handler = in_turn(Raw(COMPLETION | {"usage": usage}))
    reply = await compatible(CALL)
    assert (reply.cost_usd, reply.usage) == (0.25, Usage(10, 105))


async def test_a_bare_reply_has_unknown_usage_rather_than_none_used(api, compatible):
    parts = [{"type": "thinking", "thinking": []}, {"type": "text", "text": "Hello"}]
    api.handler = in_turn(Raw({"choices": [{"message": {"content": parts}}]}))
    reply = await compatible(CALL)
    assert (reply.text, reply.usage, reply.served_model, reply.incomplete) == ("Hello", None, None, None)


async def test_a_model_that_wants_the_limits_newer_name_gets_it_from_then_on(api, compatible):
    refusal = HttpError(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    api.handler = lambda request: refusal if "max_tokens" in request.body else "Hello"
    assert [(await compatible(CALL)).text for _ in range(2)] == ["Hello", "Hello"]
    assert ["max_completion_tokens" in sent.body for sent in api.requests] == [False, True, True]
