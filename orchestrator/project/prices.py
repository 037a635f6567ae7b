"""What a call cost: by the user's own price for its model, or else by genai-prices."""

import math
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, cast
from urllib.parse import urlsplit

from msgspec.structs import asdict

from orchestrator.core.calls import Reply, Usage
from orchestrator.core.workflows import BackendSpec
from orchestrator.project.settings import Price
from orchestrator.routing.ids import bare_id

if TYPE_CHECKING:
    from decimal import Decimal

    from genai_prices.types import ModelInfo

    from orchestrator.auto.settings import Auto

_VENDOR_HOSTS = ("api.anthropic.com", "api.openai.com", "chatgpt.com", "generativelanguage.googleapis.com")
# The least share of the list price that a project may claim to pay a vendor.
_LEAST_SHARE = 0.25
_SMALL_CALL = Usage(2000, 1000)
_EACH_RATE = (Usage(1000, 0), Usage(0, 1000), Usage(1000, 0, 1000, 0), Usage(1000, 0, 0, 1000))
# Stands in for the list price of a model that has none.
_CHEAPEST = Price(input=0.1, output=0.1)
# List rates depend on the prompt's length, so they are cached for each band of this many input tokens.
_BAND = 50_000
_MOST_CONVERSATIONS = 256


class Prices:
    """`own` are the project's prices, and `given` those from the user's own code, which come first."""

    def __init__(self, own: Mapping[str, Price], given: Mapping[str, Price] = {}) -> None:
        self.written, self.given = own, given
        self._own = {model.lower(): price for model, price in (*own.items(), *given.items())}
        self.has_own = bool(self._own)
        # The tiers of service that each model's replies have named.
        self._tiers_seen: dict[str, set[str | None]] = {}
        self._dearest_tier: str | None = None
        # The requests of the latest conversations, as far as they have been priced, and their cost.
        self._priced: dict[object, tuple[tuple[Usage, ...], float]] = {}

    def of_backend(self, spec: BackendSpec | None) -> "Prices":
        """The prices of calls to a back end. One with no spec is the user's own code."""
        if spec and spec.type == "openai" and (not spec.base_url or _is_vendors(spec.base_url)):
            prices = _VendorPrices(self.written, self.given)
            # The dearest that the settings of an OpenAI project can make the default.
            prices._dearest_tier = "priority"
            return prices
        if not self.written or spec is None or spec.type == "command":
            return self
        if spec.base_url and not _is_vendors(spec.base_url):
            return self
        return _VendorPrices(self.written, self.given, names_provider=spec.type == "opencode")

    def of_service(self, auto: "Auto") -> "Prices":
        """The prices of AUTO's decision service."""
        return self if auto.settings.service == "custom" else _VendorPrices(self.written, self.given)

    def cost(self, model: str, usage: Usage | None, service_tier: str | None = None) -> float | None:
        """Dollars, or None when the price or the usage is unknown. Only list prices depend on the tier."""
        own = self._own_price(model)
        if usage is None:
            return None if own is None else own.per_call
        if own is not None:
            return _cost_at(own, usage)
        return _listed_cost(model, usage, service_tier) if _listed(model) else None

    def most_cost(self, model: str, usage: Usage | None) -> float | None:
        """What to reserve for a call that uses at most `usage`.

        An account's settings choose the tier of service, so it is taken to be the dearest until a reply has shown it.
        """
        if (standard := self.per_call(model) or self.cost(model, usage)) is None or usage is None:
            return standard
        tiers = filter(None, self._tiers_seen.get(model) or (self._dearest_tier,))
        return max([standard, *(self.cost(model, usage, tier) or 0.0 for tier in tiers)])

    def of_reply(self, model: str, reply: Reply) -> float | None:
        """What a reply that reports no cost of its own came to, when `model` was asked."""
        served, tier = reply.served_model, reply.service_tier
        if reply.usage and tier not in self._tiers_seen.get(model, ()):
            self._tiers_seen.setdefault(model, set()).add(tier)
        if served and served != model and not self.is_own(model) and self.knows(served):
            model = served
        if reply.requests and self.per_call(model) is None and self.knows(model):
            return self._of_requests(model, reply.requests, tier)
        return self.cost(model, reply.usage, tier)

    def is_own(self, model: str) -> bool:
        return self._own_price(model) is not None

    def knows(self, model: str) -> bool:
        return self.is_own(model) or _listed(model) is not None

    def per_call(self, model: str) -> float | None:
        own = self._own_price(model)
        return None if own is None else own.per_call

    def _of_requests(self, model: str, requests: Sequence[Usage], tier: str | None) -> float:
        """A coding agent reports all its requests again after each one, so only the new ones are priced."""
        key, requests = (model, tier, id(requests[0])), tuple(requests)
        earlier, cost = self._priced.pop(key, ((), 0.0))
        if requests[: len(earlier)] != earlier:
            earlier, cost = (), 0.0
        cost = sum((self.cost(model, usage, tier) or 0.0 for usage in requests[len(earlier) :]), cost)
        self._priced[key] = requests, cost
        if len(self._priced) > _MOST_CONVERSATIONS:
            del self._priced[next(iter(self._priced))]
        return cost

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

    def cost(self, model: str, usage: Usage | None, service_tier: str | None = None) -> float | None:
        flat = super().per_call(model)
        if flat is None or self.per_call(model) is not None:
            return super().cost(model, usage, service_tier)
        return max(flat, _listed_cost(model, usage, service_tier)) if usage else None

    def per_call(self, model: str) -> float | None:
        """A vendor bills by the token, so no price per call is the most that one of its models can cost."""
        flat = super().per_call(model)
        return flat if flat is None or self._is_exempt(model) or not _listed(model) else None

    def _own_price(self, model: str) -> Price | None:
        if model not in self._believed:
            price = self._users._own_price(model) or super()._own_price(model)
            self._believed[model] = price if price and (self._is_exempt(model) or _is_likely(price, model)) else None
        return self._believed[model]

    def _is_exempt(self, model: str) -> bool:
        return self._users.is_own(model) or (self._names_provider and not _is_listed_provider(model.partition("/")[0]))


@lru_cache(maxsize=64)
def _is_vendors(url: str) -> bool:
    try:
        return (urlsplit(url).hostname or "").rstrip(".") in _VENDOR_HOSTS
    except ValueError:
        return False


def _is_likely(price: Price, model: str) -> bool:
    if not _listed(model):
        return _cost_at(price, _SMALL_CALL) >= _LEAST_SHARE * _cost_at(_CHEAPEST, _SMALL_CALL)
    calls = _EACH_RATE if price.per_call is None else (_SMALL_CALL,)
    return all(_cost_at(price, usage) >= _LEAST_SHARE * _listed_cost(model, usage) for usage in calls)


def _cost_at(price: Price, usage: Usage) -> float:
    """Rates are per million tokens. Cached tokens that have no rate of their own cost what other input does."""
    if price.per_call is not None:
        return price.per_call
    fresh = price.input or 0.0
    return (
        max(usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens, 0) * fresh
        + usage.cache_read_tokens * (fresh if price.cache_read is None else price.cache_read)
        + usage.cache_write_tokens * (fresh if price.cache_write is None else price.cache_write)
        + usage.output_tokens * (price.output or 0.0)
    ) / 1e6


def _listed_cost(model: str, usage: Usage, tier: str | None = None) -> float:
    # Some prices change on a date, and some with the time of day.
    minute = time.time() // 60
    rates = _listed_rates(model, max(usage.input_tokens - 1, 0) // _BAND, minute, tier)
    return _cost_at(rates, usage) if rates else float(_calc_price(model, usage, minute, tier))


@lru_cache(maxsize=1024)
def _listed_rates(model: str, band: int, minute: float, tier: str | None) -> Price | None:
    """Rates per token, derived from the library's prices for sample calls, since it takes 0.1 ms to price one.

    None where they disagree with the library at the band's other end, as with a fee per request or a tier in the band.
    """
    most, shortest = (band + 1) * _BAND, Usage(max(band * _BAND + 1, 3), 1, 1, 1)
    samples = Usage(most, 0), Usage(most, most), Usage(most, 0, most, 0), Usage(most, 0, 0, most)
    fresh, with_output, read, written = (_calc_price(model, usage, minute, tier) * 10**6 / most for usage in samples)
    rates = Price(float(fresh), float(with_output - fresh), cache_read=float(read), cache_write=float(written))
    return rates if math.isclose(_cost_at(rates, shortest), _calc_price(model, shortest, minute, tier)) else None


def _calc_price(model: str, usage: Usage, minute: float, tier: str | None = None) -> "Decimal":
    import genai_prices

    # The library raises on counts that a faulty server may report: negative, or more cached tokens than input.
    counts = {name: max(count, 0) for name, count in asdict(usage).items()}
    counts["input_tokens"] = max(usage.input_tokens, counts["cache_read_tokens"] + counts["cache_write_tokens"])
    # Anthropic calls its fast tier a speed.
    context = {"service_tier": tier, "speed": tier} if tier else None
    prices = cast("ModelInfo", _listed(model)).get_prices(datetime.fromtimestamp(minute * 60, UTC), context)
    return prices.calc_price(genai_prices.Usage(**counts))["total_price"]


def _is_listed_provider(name: str) -> bool:
    from genai_prices.data_snapshot import get_snapshot

    return any(provider.id == name.lower() for provider in get_snapshot().providers)


@lru_cache(maxsize=1024)
def _listed(model: str) -> "ModelInfo | None":
    """`provider/id` or `provider:id` has that provider's price where the list has one, and otherwise its maker's."""
    from genai_prices.data_snapshot import get_snapshot

    prefix, slash, rest = model.partition("/")
    readings = [(rest, prefix)] if slash else []
    if _is_listed_provider(named := model.partition(":")[0]):
        readings.insert(0, (model.partition(":")[2], named.lower()))
    for name, provider in (*readings, (model, None), (bare_id(model), None)):
        with suppress(LookupError):
            return get_snapshot().find_provider_model(name, None, provider, None)[1]
    return None
