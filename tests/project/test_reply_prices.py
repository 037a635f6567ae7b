"""List prices that depend on more than a reply's tokens."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.backends import create_backend
from orchestrator.core.calls import Call, Reply, Usage
from orchestrator.core.workflows import BackendSpec
from orchestrator.project.prices import Prices
from orchestrator.project.settings import Price
from tests.support.mock_api import Answer, MockApi, in_turn

MODEL, USAGE = "gpt-6.1-terra", Usage(10_000, 1000)


def at_openai():
    return Prices({}).of_backend(BackendSpec("openai"))


@pytest.mark.parametrize(
    ("tier", "times"), [(None, 1), ("default", 1), ("scale", 1), ("flex", 0.5), ("priority", 2), ("fast", 2)]
)
def test_a_tier_of_service_has_its_list_price(tier, times):
    standard = Prices({}).cost(MODEL, USAGE)
    assert at_openai().of_reply(MODEL, Reply(usage=USAGE, service_tier=tier)) == pytest.approx(times * standard)


def test_the_users_own_price_holds_at_any_tier():
    prices = Prices({MODEL: Price(input=1, output=10)}).of_backend(BackendSpec("openai"))
    assert prices.of_reply(MODEL, Reply(usage=USAGE, service_tier="flex")) == prices.most_cost(MODEL, USAGE) == 0.02


@pytest.mark.parametrize("max_tokens", [100, 30_000])
@pytest.mark.parametrize("compatible", [False, True])
async def test_the_tier_that_the_server_names_reaches_the_reply(monkeypatch, compatible, max_tokens):
    with MockApi(in_turn(Answer("Hello", service_tier="flex"))) as api:
        monkeypatch.setenv("OPENAI_BASE_URL", api.url)
        monkeypatch.setenv("OPENAI_API_KEY", "dummy")
        backend = create_backend(BackendSpec("openai", base_url=api.url if compatible else None))
        reply = await backend(Call("task", "default", 0, MODEL, None, "Hi", max_tokens=max_tokens))
        await backend.aclose()
    assert reply.service_tier == "flex"


@given(st.sampled_from(["default", "flex", "priority"]), st.integers(1, 400_000), st.integers(0, 50_000))
def test_a_reservation_covers_the_accounts_tier_before_and_after_it_is_known(tier, read, written):
    prices, usage = at_openai(), Usage(read, written)
    first = prices.most_cost(MODEL, usage)
    cost = prices.of_reply(MODEL, Reply(usage=usage, service_tier=tier))
    assert first >= prices.most_cost(MODEL, usage) == pytest.approx(max(cost, prices.cost(MODEL, usage)))


def test_elsewhere_a_reservation_is_at_the_standard_price():
    prices = Prices({}).of_backend(BackendSpec("openai", base_url="http://localhost:1/v1"))
    assert prices.most_cost(MODEL, USAGE) == prices.cost(MODEL, USAGE)


def test_the_long_prompt_rate_applies_to_each_request_by_itself():
    prices, short, long = Prices({}), Usage(50_000, 100), Usage(300_000, 100)
    total = Usage(500_000, 1000)
    by_request = prices.of_reply(MODEL, Reply(usage=total, requests=(short,) * 10))
    assert by_request == pytest.approx(10 * prices.cost(MODEL, short))
    assert by_request < 0.6 * prices.of_reply(MODEL, Reply(usage=total))
    mixed = Reply(usage=Usage(350_000, 200), requests=(short, long), service_tier="flex")
    assert prices.of_reply(MODEL, mixed) == pytest.approx((prices.cost(MODEL, short) + prices.cost(MODEL, long)) / 2)


def test_a_price_per_call_is_not_charged_for_each_request_and_no_price_stays_unknown():
    prices, reply = Prices({"mine": Price(per_call=0.5)}), Reply(usage=Usage(4, 4), requests=(Usage(2, 2),) * 2)
    assert (prices.of_reply("mine", reply), prices.of_reply("unheard-of", reply)) == (0.5, None)
