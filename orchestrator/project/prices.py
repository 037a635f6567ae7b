"""What a call cost: by the user's own price for its model, or else by the list that genai-prices carries.

That library finds the rates, and the sum is done here, because its own takes longer than the rest of an attempt.
"""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING

from orchestrator.core.calls import Usage
from orchestrator.project.settings import Price
from orchestrator.routing.ids import bare_id

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo


class Prices:
    def __init__(self, own: Mapping[str, Price]) -> None:
        self._own = {model.lower(): price for model, price in own.items()}
        self.has_own = bool(own)

    def cost(self, model: str, usage: Usage | None) -> float | None:
        """Dollars, or None when the price or the usage is unknown."""
        own = self._own_price(model)
        if own is not None and own.per_call is not None:
            return own.per_call
        if usage is None:
            return None
        if own is not None:
            return _total(usage, own.input, own.output, own.cache_read, own.cache_write)
        listed = _listed(model)
        return None if listed is None else _listed_cost(listed, usage)

    def is_own(self, model: str) -> bool:
        return self._own_price(model) is not None

    def knows(self, model: str) -> bool:
        return self.is_own(model) or _listed(model) is not None

    def per_call(self, model: str) -> float | None:
        own = self._own_price(model)
        return None if own is None else own.per_call

    def _own_price(self, model: str) -> Price | None:
        if not self._own:
            return None
        return self._own.get(model.lower()) or self._own.get(bare_id(model))


def _total(usage: Usage, fresh: float | None, out: float | None, read: float | None, written: float | None) -> float:
    """Rates are per million tokens. Cached tokens that have no rate of their own cost what other input does."""
    fresh = fresh or 0.0
    uncached = max(usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens, 0)
    return (
        uncached * fresh
        + usage.cache_read_tokens * (fresh if read is None else read)
        + usage.cache_write_tokens * (fresh if written is None else written)
        + usage.output_tokens * (out or 0.0)
    ) / 1e6


def _listed_cost(listed: "ModelInfo", usage: Usage) -> float:
    # Some prices change on a date, and some with the hour.
    prices = vars(listed.get_prices(datetime.now(UTC)))

    def rate(name: str) -> float | None:
        price = prices.get(name)
        if price is None:
            return None
        # A long prompt moves every token of the call to a dearer tier.
        for tier in reversed(getattr(price, "tiers", ())):
            if usage.input_tokens > tier.start:
                return float(tier.price)
        return float(getattr(price, "base", price))

    tokens = _total(usage, rate("input_mtok"), rate("output_mtok"), rate("cache_read_mtok"), rate("cache_write_mtok"))
    return tokens + (rate("requests_kcount") or 0.0) / 1000


@lru_cache(maxsize=1024)
def _listed(model: str) -> "ModelInfo | None":
    """`provider/id` has that provider's price where the list has one, and otherwise its maker's."""
    from genai_prices.data_snapshot import get_snapshot

    prefix, slash, rest = model.partition("/")
    readings = [(rest, prefix)] if slash else []
    for name, provider in (*readings, (model, None), (bare_id(model), None)):
        with suppress(LookupError):
            return get_snapshot().find_provider_model(name, None, provider, None)[1]
    return None
