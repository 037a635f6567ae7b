"""Figures with 95% intervals, from one value for each task."""

import math

from msgspec import Struct

from orchestrator.tuning.outcomes import Floats

_Z = 1.96


class Estimate(Struct, frozen=True):
    value: float
    low: float
    high: float


def mean(values: Floats, least: float = -math.inf) -> Estimate:
    middle, reach = float(values.mean()), _Z * float(values.std(ddof=1)) / math.sqrt(len(values))
    return Estimate(middle, max(middle - reach, least), middle + reach)


def share(passed: Floats) -> Estimate:
    """Wilson's interval, which stays between 0 and 1 and does not shrink to nothing when every task passes."""
    rate, weight = float(passed.mean()), _Z**2 / len(passed)
    middle, reach = rate + weight / 2, math.sqrt(weight * max(rate * (1 - rate), 0) + weight**2 / 4)
    return Estimate(rate, max((middle - reach) / (1 + weight), 0), min((middle + reach) / (1 + weight), 1))


def ratio(above: Floats, below: Floats) -> Estimate | None:
    """The ratio of two totals over the same tasks, by the delta method. None when the second is zero."""
    if not below.any():
        return None
    quotient = above.sum() / below.sum()
    return mean(quotient + (above - quotient * below) / below.mean(), least=0)
