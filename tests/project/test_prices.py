import subprocess
import sys

import genai_prices
import msgspec
import pytest
from genai_prices.data import providers
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.core.calls import Usage
from orchestrator.project.catalog import load_catalog
from orchestrator.project.prices import Prices
from orchestrator.project.settings import Price
from orchestrator.routing.ids import bare_id

LISTED = Prices({})
MILLION = 1_000_000


@st.composite
def usages(draw):
    fresh, read, written, output = (draw(st.integers(0, 200_000)) for _ in range(4))
    return Usage(fresh + read + written, output, read, written)


def by_the_library(usage, model, provider=None):
    counts = genai_prices.Usage(**msgspec.structs.asdict(usage))
    return pytest.approx(float(genai_prices.calc_price(counts, model, provider_id=provider).total_price))


@pytest.mark.parametrize("usage", [Usage(1000, 200, 300, 100), Usage(900_000, 5000, 300_000, 1000)])
def test_every_listed_model_costs_what_the_library_says(usage):
    compared = 0
    for provider in providers:
        for model in provider.models:
            if provider.find_model(model.id.lower()) is model:
                name = f"{provider.id}/{model.id}"
                assert LISTED.cost(name, usage) == by_the_library(usage, model.id, provider.id), name
                compared += 1
    assert compared > 500


@given(usages(), st.sampled_from(["claude-haiku-5-5", "gpt-6.2-sol", "gemini-4-carbon"]))
def test_any_usage_costs_what_the_library_says_and_no_more_than_its_bound(usage, model):
    assert LISTED.cost(model, usage) == by_the_library(usage, model)
    bound = Usage(usage.input_tokens, usage.output_tokens, cache_write_tokens=usage.input_tokens)
    assert LISTED.cost(model, usage) <= LISTED.cost(model, bound) + 1e-12


@pytest.mark.parametrize("tokens", [100_000, 100_001])
def test_the_long_prompt_tier_starts_where_the_library_starts_it(tokens):
    usage = Usage(tokens, 10)
    assert LISTED.cost("claude-haiku-5-5", usage) == by_the_library(usage, "claude-haiku-5-5")


@pytest.mark.parametrize("model", ["gateway/gpt-6-luna", "openai/gpt-6-luna", "GPT-6-Luna", "gpt-6-luna-2099-01-01"])
def test_a_prefix_or_a_snapshot_has_its_models_price(model):
    assert LISTED.cost(model, Usage(10, 10)) == LISTED.cost("gpt-6-luna", Usage(10, 10)) > 0


@pytest.mark.parametrize("runtime", ["claude", "codex", "gemini", "opencode"])
def test_every_model_that_an_alias_means_has_a_price(runtime):
    assert [e.model for e in load_catalog().runtime(runtime).aliases.values() if not LISTED.knows(e.model)] == []


@pytest.mark.parametrize("model", ["my-model", "sonnet", "inherit", "", "/"])
def test_an_unknown_price_is_none_and_not_zero(model):
    assert (LISTED.knows(model), LISTED.cost(model, Usage(10, 10))) == (False, None)


def test_unknown_usage_has_no_cost_unless_the_price_is_per_call():
    prices = Prices({"flat": Price(per_call=0.25)})
    assert (prices.cost("gpt-6-luna", None), prices.per_call("gpt-6-luna")) == (None, None)
    assert (prices.cost("flat", None), prices.per_call("flat")) == (0.25, 0.25)


def test_the_users_price_outranks_the_list_even_when_it_is_free():
    prices = Prices({"GPT-6-Luna": Price(input=0, output=0)})
    assert prices.cost("gpt-6-luna", Usage(MILLION, MILLION)) == 0
    assert prices.cost("gpt-6-luna-2026-11-03", Usage(MILLION, MILLION)) == 0


def test_cached_tokens_cost_as_input_unless_they_have_a_rate():
    prices = Prices({"mine": Price(input=1, output=10, cache_read=0.25)})
    assert prices.cost("mine", Usage(3 * MILLION, MILLION, MILLION, MILLION)) == 1 + 0.25 + 1 + 10


def test_the_list_is_not_loaded_until_it_is_needed():
    script = """
import sys
from orchestrator.project.prices import Price, Prices, Usage
prices = Prices({"mine": Price(input=1, output=1)})
prices.cost("mine", Usage(1, 1)), prices.cost("other", None), prices.per_call("other")
sys.exit("genai_prices" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("openai:gpt-4o-mini", "gpt-4o-mini"),
        ("openai-responses:gpt-4o-mini-2024-07-18", "gpt-4o-mini"),
        ("gateway/openai:gpt-4o-mini", "gpt-4o-mini"),
        ("anthropic:claude-haiku-4-5", "claude-haiku-4-5"),
        ("google-gla:gemini-2.5-flash", "gemini-2.5-flash"),
        ("groq:llama-3.3-70b-versatile", "groq/llama-3.3-70b-versatile"),
        ("openrouter:openai/gpt-4o-mini", "openrouter/openai/gpt-4o-mini"),
    ],
)
def test_a_model_named_with_its_provider_and_a_colon_has_its_price(written, plain):
    usage = Usage(1000, 100)
    assert Prices({}).cost(written, usage) == Prices({}).cost(plain, usage) > 0
    assert Prices({plain.rpartition("/")[2]: Price(per_call=3)}).cost(written, usage) == 3


@pytest.mark.parametrize("model", ["gpt-oss:20b", "mistral:instruct", "ft:gpt-4o-mini:acme::x1"])
def test_a_tag_or_a_fine_tune_is_no_provider(model):
    assert bare_id(model) == model
