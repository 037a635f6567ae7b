"""The two recipes in docs/backends.md, as written there, with their real libraries against the loopback mock."""

import re

import pytest

from orchestrator import Orchestrator, Rung, Task, Usage
from orchestrator.project.prices import Prices
from tests.support.mock_api import Answer, Drop, HttpError, MockApi, ToolCall, in_turn
from tests.support.programs import REPOSITORY

SMALL, LARGE = "gpt-6-luna", "gpt-6.2-sol"
TASK = Task(
    "count", prompt="How many live in Canberra?", ladder=[SMALL, Rung(LARGE, "high")], checks=[{"matches": "470"}]
)
LOOK_UP = ToolCall("population", {"city": "Canberra"})


def cost_of(*models):
    return pytest.approx(sum(Prices({}).cost(model, Usage(100, 20)) for model in models))


@pytest.fixture(params=["pydantic-ai", "OpenAI Agents SDK"])
def run(request, monkeypatch):
    page = (REPOSITORY / "docs" / "backends.md").read_text()
    monkeypatch.setenv("PYDANTIC_AI_NO_BANNER", "1")
    recipe = {"__name__": __name__}
    exec(re.search(rf"### {request.param}\n\n```python\n(.*?)```", page, re.DOTALL)[1], recipe)

    async def run(*answers):
        with MockApi(in_turn(*answers)) as api:
            monkeypatch.setenv("OPENAI_BASE_URL", f"{api.url}/v1")
            monkeypatch.setenv("OPENAI_API_KEY", "dummy")
            finished = await Orchestrator(recipe["backend"]).run([TASK])
        return finished.tasks["count"], finished.cost_usd, api.requests

    return run


async def test_a_wrong_answer_goes_up_a_rung_with_feedback_and_every_request_is_paid_for(run):
    task, cost, requests = await run("No idea", LOOK_UP, "About 470,000")
    assert (task.status, task.output) == ("succeeded", "About 470,000")
    assert [(sent.model, sent.effort) for sent in requests] == [(SMALL, None), (LARGE, "high"), (LARGE, "high")]
    assert "470" in requests[1].text and "470000" in requests[2].text
    assert cost == cost_of(SMALL, LARGE, LARGE)


@pytest.mark.parametrize("stop", ["length", "refusal"])
async def test_a_reply_that_stops_short_is_a_soft_failure(run, stop):
    task, cost, _ = await run(Answer("470", stop=stop), "470,000")
    assert [attempt.outcome for attempt in task.attempts] == ["soft", "success"]
    assert cost == cost_of(SMALL, LARGE)


@pytest.mark.parametrize("trouble", [HttpError(429, headers={"retry-after-ms": 1}), Drop()])
async def test_a_transient_error_starts_the_agent_again_on_the_same_rung(run, trouble):
    task, cost, requests = await run(LOOK_UP, trouble, "470,000")
    assert [(attempt.model, attempt.outcome) for attempt in task.attempts] == [(SMALL, "success")]
    assert [sent.after_tool for sent in requests] == [False, True, False]
    assert cost == cost_of(SMALL, SMALL)


async def test_spent_credit_pauses_after_one_request(run):
    task, _, requests = await run(HttpError(429, code="insufficient_quota"))
    assert (task.status, len(requests)) == ("paused", 1)
