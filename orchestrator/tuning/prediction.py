"""What a stronger model would have charged for tasks that it never saw.

It saw only the tasks that a weaker one failed, so its average cost says little about the rest. Each task is given a
size from its own first call, and the tasks that both models answered give the cost of a unit of size. There are several
ways to measure size. The interval covers every one that fits those tasks about as well as the best.

Those tasks are no fair sample: they were the hard ones, and the stronger model had feedback. No fit can show what that
did to its replies or to its cache, so `Predictor.widened` allows for both.
"""

import math
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from orchestrator.core.calls import Usage
from orchestrator.results.intervals import Estimate, exactly, spanning, student
from orchestrator.results.ledger import CallCost
from orchestrator.tuning.tariffs import Tariff, resized

Size = Callable[[CallCost], float]

# A model that never ran is taken to need, for the same task, between these multiples of another's input and output.
_UNSEEN_INPUT = (0.8, 1.35)
_UNSEEN_OUTPUT = (0.5, 4)
# One task shows no spread, so the others are taken to be within this factor of it. No spread widens past the second.
_LONE_FACTOR = 2.5
_WIDEST_FACTOR = 10
# Counts of tokens are rounded, so even a perfect fit is only this close.
_CLOSEST_FACTOR = 1.005
# A way to measure size is dropped when its squared errors are this many times the best one's.
_WORSE_FIT = 4
# With no tokens, a call's size is its reply plus a share of its prompt, and this many characters that are not recorded.
_UNRECORDED = 200


class Pair(NamedTuple):
    """A task's first call, its first on the stronger model, and what that one would have cost with no feedback."""

    first: CallCost
    later: CallCost
    cost: Estimate


class _Fit(NamedTuple):
    size: Size
    total_size: float
    squared_errors: float


class Predictor:
    """From first calls on the model of `low` to calls on that of `high`."""

    def __init__(self, low: Tariff, high: Tariff, pairs: Sequence[Pair]) -> None:
        self._low, self._high, self._count = low, high, len(pairs)
        self._cost = sum((pair.cost for pair in pairs), exactly(0))
        usages = [(pair.first.usage, pair.later.usage) for pair in pairs if pair.first.usage and pair.later.usage]
        short, long = (sum(usage[side].output_tokens for usage in usages) for side in (0, 1))
        # The stronger model's output over the weaker one's.
        self.wordiness = long / short if short else 1.0
        self._pairs = pairs
        sizes = self._by_tokens(long / len(usages)) if usages else [_cost, lambda _: 1.0]
        fits = [fit for size in sizes if (fit := self._fit(size, pairs))]
        rounding = 1e-12 * math.fsum(pair.cost.value**2 for pair in pairs)
        best = min((fit.squared_errors for fit in fits), default=0)
        self._fits = [fit for fit in fits if fit.squared_errors <= _WORSE_FIT * best + rounding]

    def predict(self, firsts: Sequence[CallCost], seen: int) -> tuple[list[float], Estimate] | None:
        """The cost for each of these first calls, and their total; None when nothing tells.

        The interval also has the chance in the `seen` calls beside them, which would not cost the same a second time.
        """
        if not self._fits:
            return self._from_list(firsts)
        if self._high.flat:
            each = self._cost.value / self._count
            return [each] * len(firsts), exactly(each * len(firsts))
        sizes = [[fit.size(first) for first in firsts] for fit in self._fits]
        totals = [self._total(fit, own, seen) for fit, own in zip(self._fits, sizes, strict=True)]
        unit = self._cost.value / self._fits[0].total_size
        ends = (end for total in totals for end in (total.low, total.high))
        return [unit * size for size in sizes[0]], spanning(totals[0].value, *ends)

    def widened(
        self,
        total: Estimate,
        unseen: Sequence[tuple[CallCost, float]],
        seen: Sequence[tuple[CallCost, CallCost, float]],
    ) -> Estimate:
        """`total` sums the costs in `unseen`, beside first calls, and in `seen`, beside first and later ones.

        If the stronger model's replies were N times the weaker one's, they may be one Nth of them on an easy task or
        with no feedback. On a task that it never saw, they may in any case be half as long as predicted.
        """
        if self._high.flat or not total.value:
            return total
        gaps = self._gaps([first for first, _ in unseen]) if self._fits else []
        shorter, longer = max([1, *gaps]) ** -2, min([1, *gaps]) ** -2
        # With no tokens the factor applies to the prompt's cost too, so it follows the evidence alone.
        counted = self._fits and all(first.usage for first, _ in unseen)
        shortest = min(shorter, _UNSEEN_OUTPUT[0]) if counted else shorter
        parts = [
            (cost, self._high.bounds(first, _usage(first).output_tokens * self.wordiness, shortest, longer))
            for first, cost in unseen
        ] + [
            (cost, self._high.bounds(first, _usage(later).output_tokens, shorter, longer))
            for first, later, cost in seen
            if later.feedback > first.feedback
        ]
        low, high = (math.fsum(cost * (ends[side] - 1) for cost, ends in parts) / total.value for side in (0, 1))
        return spanning(total.value, total.low * (1 + low), total.high * (1 + high))

    def _gaps(self, unseen: Sequence[CallCost]) -> list[float]:
        """Measures of how many times longer the stronger model's replies were than the weaker one's."""
        firsts, laters = [pair.first for pair in self._pairs], [pair.later for pair in self._pairs]
        if all(call.usage for call in firsts + laters):
            lengths = [
                fmean(_usage(call).output_tokens + 1 for call in calls) for calls in (laters, firsts, unseen or firsts)
            ]
            return [lengths[0] / lengths[1], max(lengths[0] / lengths[2], 1)]
        lengths = [fmean(call.reply + call.prompt / 4 + _UNRECORDED for call in calls) for calls in (laters, firsts)]
        # Reasoning is billed and is not in the reply, so it shows only as a cost above what the two prices explain.
        low, high = (tariff.listed(Usage(1000, 1000)) for tariff in (self._low, self._high))
        paid = math.fsum(map(_cost, firsts))
        return [lengths[0] / lengths[1], max(self._cost.value / paid * low / high, 1) if low and high and paid else 1]

    def _by_tokens(self, usual_output: float) -> list[Size]:
        """The stronger model's replies are in proportion to the weaker one's, or else of one length."""

        def in_proportion(first: CallCost) -> float:
            usage = _usage(first)
            return self._high.weight(resized(usage, usage.input_tokens, usage.output_tokens * self.wordiness))

        def as_billed(first: CallCost) -> float:
            """Runs on different back ends may pay different rates for one model."""
            return in_proportion(first) * _cost(first) / (self._low.weight(_usage(first)) or math.inf)

        def one_length(first: CallCost) -> float:
            return self._high.weight(resized(_usage(first), _usage(first).input_tokens, usual_output))

        return [in_proportion, one_length] if self._low.flat else [as_billed, in_proportion, one_length]

    def _fit(self, size: Size, pairs: Sequence[Pair]) -> _Fit | None:
        sizes = [size(pair.first) for pair in pairs]
        if not (total := math.fsum(sizes)):
            return None
        unit = self._cost.value / total
        errors = (pair.cost.value - unit * one for pair, one in zip(pairs, sizes, strict=True))
        return _Fit(size, total, math.fsum(error**2 for error in errors))

    def _total(self, fit: _Fit, sizes: list[float], seen: int) -> Estimate:
        """A ratio estimate. Its error is that of the unit cost plus each call's own, which grows with its size."""
        count, cost, scale = self._count, self._cost, math.fsum(sizes) / fit.total_size
        whole = cost.value * (scale + seen / count)
        if count == 1 or not whole:
            factor, whole = _LONE_FACTOR, cost.value * scale
        else:
            own = seen + math.fsum((size * count / fit.total_size) ** 2 for size in sizes)
            variance = fit.squared_errors / (count - 1) * (count * (scale + seen / count) ** 2 + own)
            # Costs are skewed, so the interval is even in their logarithm.
            reach = student(count - 1) * math.sqrt(variance) / whole
            factor = max(math.exp(min(reach, math.log(_WIDEST_FACTOR))), _CLOSEST_FACTOR)
        low, high = cost.low * scale - whole * (1 - 1 / factor), cost.high * scale + whole * (factor - 1)
        return Estimate(cost.value * scale, low, high)

    def _from_list(self, firsts: Sequence[CallCost]) -> tuple[list[float], Estimate] | None:
        """The list price of the first calls' tokens, at the rate that this model was billed, or else the weaker one."""
        markup = self._high.markup or self._low.markup
        if markup is None:
            return None
        totals = []
        for more_input, more_output in (1, 1), *zip(_UNSEEN_INPUT, _UNSEEN_OUTPUT, strict=True):
            usages = (
                usage and resized(usage, usage.input_tokens * more_input, usage.output_tokens * more_output)
                for usage in (first.usage for first in firsts)
            )
            prices = [markup * price for usage in usages if (price := self._high.listed(usage)) is not None]
            if len(prices) < len(firsts):
                return None
            totals.append(prices)
        return totals[0], spanning(*map(math.fsum, totals))


def _cost(first: CallCost) -> float:
    return first.cost_usd or 0.0


def _usage(first: CallCost) -> Usage:
    return first.usage or Usage(0, 0)
