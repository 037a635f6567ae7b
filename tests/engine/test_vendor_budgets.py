"""A project's price of 0 frees a model on the user's own server, and not the same model at its vendor."""

from pathlib import Path

import pytest

from orchestrator import Orchestrator, Task
from tests.support.mock_api import MockApi

MODEL = "claude-opus-5-6"


@pytest.fixture(params=["input = 0\noutput = 0", "per_call = 1e-9"])
def api(request, monkeypatch):
    Path("orchestrator.toml").write_text(f"[prices.{MODEL}]\n{request.param}")
    with MockApi() as api:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", api.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key-0123456789")
        yield api


async def test_the_budget_stops_calls_to_the_vendor(api):
    run = await Orchestrator("anthropic", budget_usd=0.001).run([Task("t", prompt="x", model=MODEL)])
    assert (run.status, api.requests) == ("paused", [])


async def test_each_back_end_of_a_run_has_its_own_price_for_a_model(api):
    orchestrator = Orchestrator("anthropic", backends={"own": {"type": "anthropic", "base_url": api.url}})
    run = await orchestrator.run([Task(name, prompt="x", model=MODEL, backend=name) for name in ("anthropic", "own")])
    assert run.tasks["own"].cost_usd < 1e-6 < run.tasks["anthropic"].cost_usd


async def test_a_price_given_in_python_stands(api):
    orchestrator = Orchestrator("anthropic", budget_usd=0.001, prices={MODEL: {"input": 0, "output": 0}})
    run = await orchestrator.run([Task("t", prompt="x", model=MODEL)])
    assert (run.status, run.cost_usd) == ("succeeded", 0)
