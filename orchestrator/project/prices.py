"""What a call cost: by the user's own price for its model, or else by the list that genai-prices carries.

That library finds the rates, and the sum is done here, because its own takes longer than the rest of an attempt.
"""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from orchestrator.core.calls import Usage
from orchestrator.core.workflows import BackendSpec
from orchestrator.project.settings import Price
from orchestrator.routing.ids import bare_id

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

    from orchestrator.auto.settings import Auto

_VENDOR_HOSTS = ("api.anthropic.com", "api.openai.com", "chatgpt.com", "generativelanguage.googleapis.com")
# The least share of the list price that a project may claim to pay a vendor.
_LEAST_SHARE = 0.25
_SMALL_CALL = Usage(2000, 1000)
_EACH_RATE = (Usage(1000, 0), Usage(0, 1000), Usage(1000, 0, 1000, 0), Usage(1000, 0, 0, 1000))
# Dollars per million tokens that stand in for the list price of a model that has none.
_CHEAPEST_RATE = 0.1


class Prices:
    """`own` are the project's prices, and `given` those from the user's own code, which come first."""

    def __init__(self, own: Mapping[str, Price], given: Mapping[str, Price] = {}) -> None:
        self._written, self._given = own, given
        self._own = {model.lower(): price for model, price in (*own.items(), *given.items())}
        self.has_own = bool(self._own)

    def of_backend(self, spec: BackendSpec | None) -> "Prices":
        """The prices of calls to a back end. One with no spec is the user's own code."""
        if not self._written or spec is None or spec.type == "command":
            return self
        if spec.base_url and not _is_vendors(spec.base_url):
            return self
        return _VendorPrices(self._written, self._given, names_provider=spec.type == "opencode")

    def of_service(self, auto: "Auto") -> "Prices":
        """The prices of AUTO's decision service."""
        return self if auto.settings.service == "custom" else _VendorPrices(self._written, self._given)

    def cost(self, model: str, usage: Usage | None) -> float | None:
        """Dollars, or None when the price or the usage is unknown."""
        own = self._own_price(model)
        if usage is None:
            return None if own is None else own.per_call
        if own is not None:
            return _own_cost(own, usage)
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


class _VendorPrices(Prices):
    """A project's price counts only where a vendor could charge it. A lower one would switch off the budget.

    With `names_provider`, a model is `PROVIDER/MODEL`, and a provider that the list lacks may be the user's own server.
    """

    def __init__(self, own: Mapping[str, Price], given: Mapping[str, Price], names_provider: bool = False) -> None:
        super().__init__(own, given)
        self._users, self._names_provider = Prices({}, given), names_provider
        self._believed: dict[str, Price | None] = {}

    def cost(self, model: str, usage: Usage | None) -> float | None:
        cost = super().cost(model, usage)
        # A price per call that suits a small call may still be far too low for this one.
        if usage and (flat := self.per_call(model)) and not self._is_exempt(model) and (listed := _listed(model)):
            charged = _listed_cost(listed, usage)
            return charged if flat < _LEAST_SHARE * charged else flat
        return cost

    def _own_price(self, model: str) -> Price | None:
        if model not in self._believed:
            price = self._users._own_price(model) or super()._own_price(model)
            self._believed[model] = price if price and (self._is_exempt(model) or _is_likely(price, model)) else None
        return self._believed[model]

    def _is_exempt(self, model: str) -> bool:
        return self._users.is_own(model) or (self._names_provider and not _is_listed_provider(model.partition("/")[0]))


def _is_vendors(url: str) -> bool:
    try:
        return (urlsplit(url).hostname or "").rstrip(".") in _VENDOR_HOSTS
    except ValueError:
        return False


def _is_likely(price: Price, model: str) -> bool:
    listed = _listed(model)
    if listed is None:
        least = _LEAST_SHARE * _total(_SMALL_CALL, _CHEAPEST_RATE, _CHEAPEST_RATE, None, None)
        return _own_cost(price, _SMALL_CALL) >= least
    calls = _EACH_RATE if price.per_call is None else (_SMALL_CALL,)
    return all(_own_cost(price, usage) >= _LEAST_SHARE * _listed_cost(listed, usage) for usage in calls)


def _own_cost(price: Price, usage: Usage) -> float:
    if price.per_call is not None:
        return price.per_call
    return _total(usage, price.input, price.output, price.cache_read, price.cache_write)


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


def _is_listed_provider(name: str) -> bool:
    from genai_prices.data_snapshot import get_snapshot

    return any(provider.id == name.lower() for provider in get_snapshot().providers)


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
