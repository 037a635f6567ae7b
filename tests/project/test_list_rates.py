"""List prices that are more than a fixed rate per token."""

import time
from datetime import UTC, datetime
from datetime import time as time_of_day
from decimal import Decimal
from uuid import uuid4

import genai_prices
import pytest
from genai_prices import types
from genai_prices.data_snapshot import DataSnapshot, set_custom_snapshot
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.core.calls import ReportedUsage, Usage
from orchestrator.project.prices import Prices

LISTED = Prices({})


@pytest.fixture
def listed_at():
    """Replaces the list by one model that has these prices, and returns its name."""

    def add(prices):
        name = uuid4().hex
        match = types.ClauseEquals(name)
        models = [types.ModelInfo(name, match, prices=prices)]
        provider = types.Provider("mine", "Mine", "https://mine.example", model_match=match, models=models)
        set_custom_snapshot(DataSnapshot([provider], from_auto_update=False))
        return name

    yield add
    set_custom_snapshot(None)


def test_a_fee_per_request_is_charged_once(listed_at):
    model = listed_at(types.ModelPrice(input_mtok=Decimal(1), requests_kcount=Decimal(5)))
    assert [LISTED.cost(model, Usage(tokens, 0)) for tokens in (0, 10**6)] == pytest.approx([0.005, 1.005])


@pytest.mark.parametrize("start", [1000, 49_999, 50_000, 50_001, 128_000])
@pytest.mark.parametrize("rate", ["input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok"])
def test_a_tier_of_any_rate_starts_at_its_own_token(listed_at, rate, start):
    tiered = types.TieredPrices(Decimal(1), [types.Tier(start, Decimal(2))])
    model = listed_at(types.ModelPrice(**{"input_mtok": Decimal(3), rate: tiered}))
    for tokens in (start - 1, start, start + 1):
        counts = {"input_tokens": tokens, "output_tokens": 70, "cache_read_tokens": 50, "cache_write_tokens": 30}
        expected = genai_prices.calc_price(genai_prices.Usage(**counts), model).total_price
        assert LISTED.cost(model, Usage(**counts)) == pytest.approx(float(expected), rel=1e-9)


def test_an_off_peak_price_starts_on_time(listed_at, monkeypatch):
    night = types.TimeOfDateConstraint(time_of_day(16, 30), time_of_day(0, 30))
    usual, off_peak = (types.ModelPrice(input_mtok=Decimal(rate)) for rate in (2, 1))
    model = listed_at([types.ConditionalPrice(prices=usual), types.ConditionalPrice(night, prices=off_peak)])
    start = datetime(2026, 1, 1, 16, 30, tzinfo=UTC).timestamp()
    for now, cost in [(start - 1, 2), (start, 1)]:
        monkeypatch.setattr(time, "time", lambda now=now: now)
        assert LISTED.cost(model, Usage(10**6, 0)) == cost


@given(st.tuples(*[st.integers(-10, 300_000)] * 4), st.sampled_from(["perplexity/sonar", "claude-haiku-5-5"]))
def test_counts_that_do_not_add_up_still_have_a_price(counts, model):
    assert LISTED.cost(model, ReportedUsage(*counts)) is not None
