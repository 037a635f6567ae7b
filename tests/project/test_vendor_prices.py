"""A project's price counts for calls to a vendor only if a vendor could charge it."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.auto.load import load_auto
from orchestrator.core.calls import Usage
from orchestrator.core.workflows import BackendSpec
from orchestrator.project.prices import Prices
from orchestrator.project.settings import Price
from tests.support.spending import orchestrate

MODEL, USAGE, FREE = "claude-opus-5-6", Usage(10_000, 2_000), Price(input=0, output=0)
LISTED = Prices({}).cost(MODEL, USAGE)
VENDOR = BackendSpec("anthropic")


@pytest.mark.parametrize(
    "spec",
    [
        *map(BackendSpec, ("anthropic", "openai", "claude", "codex", "gemini", "opencode")),
        BackendSpec("openai", base_url="https://API.openai.com.:443/v1"),
    ],
)
@pytest.mark.parametrize("price", [FREE, Price(input=4, output=0.01), Price(per_call=0), Price(per_call=1e-6)])
def test_a_price_far_below_the_lists_gives_way_to_it(spec, price):
    prices = Prices({MODEL: price}).of_backend(spec)
    assert prices.cost(f"anthropic/{MODEL}", USAGE) == LISTED
    assert prices.per_call(f"anthropic/{MODEL}") is None


@pytest.mark.parametrize(
    ("spec", "model"),
    [
        (BackendSpec("openai", base_url="http://localhost:8080/v1"), MODEL),
        (BackendSpec("codex", base_url="https://gpu.example/v1"), MODEL),
        (BackendSpec("opencode"), f"ollama/{MODEL}"),
        (BackendSpec("command"), MODEL),
        (None, MODEL),
    ],
)
def test_a_model_that_the_user_hosts_can_be_free(spec, model):
    assert Prices({MODEL: FREE}).of_backend(spec).cost(model, USAGE) == 0


def test_a_discount_and_any_price_from_python_stand():
    assert Prices({MODEL: Price(input=2, output=10)}).of_backend(VENDOR).cost(MODEL, USAGE) == LISTED / 2
    assert Prices({"other": FREE}, {MODEL: FREE}).of_backend(VENDOR).cost(MODEL, USAGE) == 0


def test_a_model_that_the_list_lacks_is_not_free_either():
    prices = Prices({"new": FREE, "tuned": Price(input=0.3, output=1.2)}).of_backend(VENDOR)
    assert (prices.knows("new"), prices.knows("tuned")) == (False, True)


def test_nor_is_a_vendors_decision_service():
    auto = load_auto(None)
    assert Prices({auto.service.model: FREE}).of_service(auto).cost(auto.service.model, USAGE) > 0


_RATE, _TOKENS = st.floats(0, 30), st.integers(0, 50_000)


@given(st.builds(Price, _RATE, _RATE, _RATE, _RATE) | st.builds(Price, per_call=st.floats(0, 0.1)), *[_TOKENS] * 4)
def test_no_price_counts_a_call_at_under_a_quarter_of_the_lists(price, fresh, out, read, written):
    usage = Usage(fresh + read + written, out, read, written)
    assert Prices({MODEL: price}).of_backend(VENDOR).cost(MODEL, usage) >= Prices({}).cost(MODEL, usage) / 4.001


@given(st.floats(0, 1), _TOKENS, _TOKENS)
def test_a_price_per_call_neither_counts_nor_reserves_less_than_the_list(flat, read, written):
    prices, usage = Prices({MODEL: Price(per_call=flat)}).of_backend(VENDOR), Usage(read, written)
    assert prices.cost(MODEL, usage) >= Prices({}).cost(MODEL, usage)
    assert (prices.per_call(MODEL), prices.cost(MODEL, None)) == (None, None)


def test_a_price_per_call_above_the_lists_stands():
    assert Prices({MODEL: Price(per_call=2)}).of_backend(VENDOR).cost(MODEL, USAGE) == 2


def test_a_run_warns_of_it_and_refuses_a_budget_that_is_left_with_no_price():
    Path("orchestrator.toml").write_text("[prices.new]\nper_call = 0")
    Path("flow.yaml").write_text("backend: openai\ntasks: {a: {prompt: x, model: new}}")
    assert "far below what a vendor charges" in orchestrate("run", "flow.yaml", "--dry-run").output
    refused = orchestrate("run", "flow.yaml", "--dry-run", "--budget", 1)
    assert (refused.exit_code, "a budget cannot be kept: the price of 'new'" in refused.stderr) == (2, True)
