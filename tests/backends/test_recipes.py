"""Agents of pydantic-ai and OpenAI's Agents SDK behind a ladder, with the real libraries against the loopback mock."""

import base64
import json

import pydantic
import pydantic_ai
import pytest

import agents
from orchestrator import InputError, OpenAIAgentsBackend, Orchestrator, PydanticAIBackend, Rung, Usage
from orchestrator.project.prices import Prices
from tests.support.documents import pdf, png
from tests.support.mock_api import Answer, Drop, HttpError, MockApi, ToolCall, in_turn

SMALL, LARGE = "gpt-6-luna", "gpt-6.2-sol"
LOOK_UP = ToolCall("population", {"city": "Canberra"})


class Count(pydantic.BaseModel):
    people: int


def population(city: str) -> int:
    return {"Canberra": 470_000}[city]


def cost_of(*models):
    return pytest.approx(sum(Prices({}).cost(model, Usage(100, 20)) for model in models))


def with_pydantic_ai(output_type, keywords=None):
    agent = pydantic_ai.Agent(tools=[population], instructions="Be exact.", output_type=output_type or str)
    return PydanticAIBackend(agent, keywords), "openai:"


def with_agents_sdk(output_type, keywords=None):
    tool = agents.function_tool(population, failure_error_function=None)
    return OpenAIAgentsBackend(
        agents.Agent("a", tools=[tool], instructions="Be exact.", output_type=output_type), keywords
    ), ""


@pytest.fixture(params=[with_pydantic_ai, with_agents_sdk])
def library(request, monkeypatch):
    monkeypatch.setenv("PYDANTIC_AI_NO_BANNER", "1")
    return request.param


@pytest.fixture
def run(library, monkeypatch):
    async def run(*answers, output_type=None, keywords=None, **keys):
        backend, provider = library(output_type, keywords)
        keys = {"ladder": [provider + SMALL, Rung(provider + LARGE, "high")], "checks": [{"matches": "470"}], **keys}
        with MockApi(in_turn(*answers)) as api:
            monkeypatch.setenv("OPENAI_BASE_URL", f"{api.url}/v1")
            monkeypatch.setenv("OPENAI_API_KEY", "dummy")
            async with Orchestrator(backend, budget_usd=5) as orchestrator:
                result = await orchestrator.ask("How many live in Canberra?", **keys)
        assert not api.others
        return result, api.requests

    return run


async def test_a_wrong_answer_goes_up_a_rung_with_feedback_and_every_request_is_paid_for(run):
    task, requests = await run("No idea", LOOK_UP, "About 470,000", max_tokens=77)
    assert (task.status, task.output) == ("succeeded", "About 470,000")
    assert [(sent.model, sent.effort) for sent in requests] == [(SMALL, None), (LARGE, "high"), (LARGE, "high")]
    assert "470" in requests[1].text and "470000" in requests[2].text
    assert (requests[0].system, requests[0].body["max_output_tokens"]) == ("Be exact.", 77)
    assert task.cost_usd == cost_of(SMALL, LARGE, LARGE)


async def test_an_agents_own_output_type_gives_a_typed_value(run, library):
    def counted(people):
        return (
            ToolCall("final_result", {"people": people}) if library is with_pydantic_ai else f'{{"people": {people}}}'
        )

    checks = [lambda count: count.people > 1000]
    task, requests = await run(counted(4), counted(470_000), output_type=Count, output=Count, checks=checks)
    assert (task.value, task.cost_usd) == (Count(people=470_000), cost_of(SMALL, LARGE))
    assert "JSON Schema" not in requests[0].text


async def test_an_agent_with_no_output_type_is_told_the_shape(run):
    task, requests = await run('{"people": 470}', output=Count)
    assert (task.value, "JSON Schema" in requests[0].text) == (Count(people=470), True)


@pytest.mark.parametrize("stop", ["length", "refusal"])
async def test_a_reply_that_stops_short_is_a_soft_failure(run, stop):
    task, _ = await run(Answer("470", stop=stop), "470,000")
    assert [attempt.outcome for attempt in task.attempts] == ["soft", "success"]
    assert task.cost_usd == cost_of(SMALL, LARGE)


async def test_an_agent_that_never_ends_is_a_soft_failure_that_is_paid_for(run, library):
    limit = (
        {"usage_limits": pydantic_ai.UsageLimits(request_limit=2)} if library is with_pydantic_ai else {"max_turns": 2}
    )
    task, _ = await run(LOOK_UP, keywords=lambda call: limit)
    assert (task.status, task.cost_usd) == ("exhausted", cost_of(SMALL, SMALL, LARGE, LARGE))


async def test_a_tool_that_raises_is_a_hard_failure_that_is_paid_for(run):
    task, _ = await run(ToolCall("population", {"city": "Nowhere"}))
    assert (task.status, task.cost_usd, "Nowhere" in task.reason) == ("failed", cost_of(SMALL), True)


@pytest.mark.parametrize("trouble", [HttpError(429, headers={"retry-after-ms": 1}), Drop()])
async def test_a_transient_error_starts_the_agent_again_on_the_same_rung(run, trouble):
    task, requests = await run(LOOK_UP, trouble, "470,000")
    assert [attempt.outcome for attempt in task.attempts] == ["success"]
    assert [(sent.model, sent.after_tool) for sent in requests] == [(SMALL, False), (SMALL, True), (SMALL, False)]
    assert task.attempts[0].cost_usd is not None and task.cost_usd == cost_of(SMALL, SMALL)


async def test_spent_credit_pauses_after_one_request(run):
    task, requests = await run(HttpError(429, code="insufficient_quota"))
    assert (task.status, len(requests)) == ("paused", 1)


async def test_a_missing_key_is_refused_before_the_run(library, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    backend, provider = library(None)
    with pytest.raises(InputError, match="OPENAI_API_KEY"):
        await Orchestrator(backend).ask("x", model=provider + SMALL)


async def test_pydantic_ai_needs_each_rungs_provider():
    with pytest.raises(InputError, match=f"provider:{SMALL}"):
        await Orchestrator(with_pydantic_ai(None)[0]).ask("x", model=SMALL)


async def test_an_agents_model_gets_the_contents_of_attached_files(run, tmp_path):
    files = {"a.pdf": pdf("Census"), "b.png": png(), "c.txt": b"470,000 live here"}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    task, (request,) = await run("470,000", attach=[tmp_path / name for name in files])
    sent = json.dumps(request.body)
    assert (task.status, "470,000 live here" in sent) == ("succeeded", True)
    assert f"data:application/pdf;base64,{base64.b64encode(files['a.pdf']).decode()}" in sent
    assert f"data:image/png;base64,{base64.b64encode(files['b.png']).decode()}" in sent


async def test_a_file_that_an_agents_model_cannot_read_is_refused(run, tmp_path):
    (tmp_path / "a.bin").write_bytes(bytes(range(256)))
    with pytest.raises(InputError, match=r"a\.bin"):
        await run("470,000", attach=tmp_path / "a.bin")


@pytest.mark.parametrize("is_list", [False, True])
async def test_a_validator_that_converts_an_agents_output_is_applied_once(run, library, is_list):
    class Thousands(pydantic.BaseModel):
        people: int

        @pydantic.field_validator("people")
        @classmethod
        def whole(cls, people):
            return people * 1000

    kind, written = (list[Thousands], {"response": [{"people": 470}]}) if is_list else (Thousands, {"people": 470})
    reply = ToolCall("final_result", written) if library is with_pydantic_ai else json.dumps(written)
    task, _ = await run(reply, output_type=kind, output=kind)
    assert (task.value[0] if is_list else task.value).people == 470_000
