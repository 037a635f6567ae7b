"""A model's pricing, worked out from its recorded calls.

A price list only ever gives the ratio between two calls. Every amount is a recorded cost times such a ratio, so a back
end that reports its own costs, at a discount or a mark-up, is never compared with the list.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from statistics import StatisticsError, correlation, linear_regression

from orchestrator.core.calls import ReportedUsage, Usage
from orchestrator.results.intervals import Estimate, exactly, spanning, student
from orchestrator.results.ledger import CallCost

ListPrice = Callable[[str, Usage | None], float | None]

_CHARACTERS_A_TOKEN = 4
# For a model with no price: an output token's cost in input tokens (usual, least and most), and a cached token's.
_OUTPUT_WEIGHTS = (4, 1, 8)
_CACHED_WEIGHT = 0.1
# Where no tokens are reported, the most that a character of input is taken to cost: $75 for a million tokens.
_DEAREST_CHARACTER = 75e-6 / _CHARACTERS_A_TOKEN
# Providers cache prompts of 1,024 tokens or more. With no tokens to tell, a cache may have halved a first call's cost.
_FEWEST_CACHED = 1024
_SHORTEST_CACHED = _FEWEST_CACHED * _CHARACTERS_A_TOKEN


class Tariff:
    """`calls` are answers of the model, at known costs."""

    def __init__(self, model: str, calls: Sequence[CallCost], list_price: ListPrice) -> None:
        self.model, self._calls, self._list_price = model, calls, list_price

    def listed(self, usage: Usage | None) -> float | None:
        return self._list_price(self.model, usage)

    def weight(self, usage: Usage, output_weight: float = _OUTPUT_WEIGHTS[0]) -> float:
        """A figure in proportion to what these tokens cost on this model."""
        fresh = usage.input_tokens - usage.cache_read_tokens * (1 - _CACHED_WEIGHT)
        return self.listed(usage) or fresh + usage.output_tokens * output_weight

    @cached_property
    def markup(self) -> float | None:
        """Recorded costs over list prices. None when no call has both, or when only one of the two is zero."""
        both = [(call.cost_usd or 0.0, price) for call in self._calls if (price := self.listed(call.usage)) is not None]
        paid, listed = (math.fsum(one[side] for one in both) for side in (0, 1))
        if paid and listed:
            return paid / listed
        return 1.0 if both and paid == listed else None

    @cached_property
    def flat(self) -> bool:
        """Whether a call costs the same whatever its size."""
        if self.listed(None) is not None and self.markup is not None and math.isclose(self.markup, 1):
            return True
        lengths = [call.prompt + call.feedback for call in self._calls]
        if len({call.cost_usd for call in self._calls}) != 1:
            return False
        return len({call.usage for call in self._calls}) > 1 or max(lengths) - min(lengths) > 2 * _CHARACTERS_A_TOKEN

    def as_first(self, call: CallCost, first: CallCost) -> Estimate:
        """What a call on this model would have cost in place of the task's first: with that one's prompt and cache."""
        cost, feedback = call.cost_usd or 0.0, call.feedback - first.feedback
        if feedback <= 0 or not call.answered or self.flat:
            return exactly(cost)
        share = feedback / (call.prompt + call.feedback)
        if call.usage is None:
            most = min(cost * share, feedback * max(2 * self._character_usd, _DEAREST_CHARACTER))
            likely = min(feedback * self._character_usd, most)
            if call.prompt >= _SHORTEST_CACHED:
                most += min((cost - most) / 2, call.prompt * _DEAREST_CHARACTER)
            return Estimate(cost - likely, cost - most, cost)
        weights = _OUTPUT_WEIGHTS[:1] if self.listed(call.usage) else _OUTPUT_WEIGHTS
        usages = _first_usages(call.usage, first.usage, feedback, share)
        wholes = {output: whole for output in weights if (whole := self.weight(call.usage, output))}
        costs = [cost * self.weight(usage, output) / whole for output, whole in wholes.items() for usage in usages]
        return spanning(*costs or [cost])

    def bounds(self, first: CallCost, output: float, shorter: float, longer: float) -> tuple[float, float]:
        """The least and most multiples of its likely cost that a first call, with this much output, may have here.

        Its reply may be `shorter` or `longer` times as long, and the cache may serve more or less than on `first`.
        """
        if (usage := first.usage) is None:
            return shorter, longer
        tokens, read, written = usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens
        # All but the task's own part of the prompt may be the same in every call.
        common = tokens - (first.prompt - first.shared + first.feedback) // _CHARACTERS_A_TOKEN
        best = (common, 0) if common >= max(_FEWEST_CACHED, read) else (read, written)
        least = self.weight(ReportedUsage(tokens, round(output * shorter), *best))
        most = self.weight(Usage(tokens, round(output * longer), read * self._reads_cache, written))
        likely = self.weight(Usage(tokens, round(output), read, written))
        return (least / likely, most / likely) if likely else (1, 1)

    @cached_property
    def _reads_cache(self) -> bool:
        return any(call.usage and call.usage.cache_read_tokens for call in self._calls)

    @cached_property
    def _character_usd(self) -> float:
        """What one more character of input costs, where the calls show that clearly; otherwise zero."""
        lengths = [call.prompt + call.feedback for call in self._calls]
        costs = [call.cost_usd or 0.0 for call in self._calls]
        try:
            fit, freedom = correlation(lengths, costs), len(costs) - 2
        except StatisticsError:
            return 0.0
        clear = fit > 0 and freedom > 0 and fit**2 * freedom > student(freedom) ** 2 * (1 - fit**2)
        return linear_regression(lengths, costs).slope if clear else 0.0


def _first_usages(usage: Usage, first: Usage | None, feedback: int, share: float) -> list[Usage]:
    """What `usage` may have been with no feedback, the likeliest first. `share` is the feedback's, in characters."""
    # The system prompt is not recorded, so this share of the tokens is the most that the feedback can be.
    most = min(usage.input_tokens * share + 1, usage.input_tokens, feedback)
    by_length = [min(most, feedback / _CHARACTERS_A_TOKEN), min(most, 2 * feedback / _CHARACTERS_A_TOKEN)]
    # The growth in tokens is exact, unless the two models count them differently or took several turns.
    grown = [min(max(usage.input_tokens - first.input_tokens, 0), most)] if first else []
    # Each count is rounded to a whole token.
    cuts = [*grown, *by_length, min(most, max(grown + by_length) + 1), max(min(grown + by_length) - 1, 0)]
    if first and first.input_tokens == usage.input_tokens:
        cuts = grown
    # Feedback comes ahead of the prompt, and so spoils a cache that a first call would have read.
    caches = [first, usage] if first and first.cache_read_tokens + first.cache_write_tokens else [usage]
    usages = (resized(cache, usage.input_tokens - cut, usage.output_tokens) for cache in caches for cut in cuts)
    return list(dict.fromkeys(usages))


def resized(usage: Usage, input_tokens: float, output_tokens: float) -> Usage:
    """A call of another size, with the same share of its input cached."""
    scale = input_tokens / (usage.input_tokens or 1)
    cached = round(usage.cache_read_tokens * scale), round(usage.cache_write_tokens * scale)
    return ReportedUsage(round(input_tokens), round(output_tokens), *cached)
