"""Figures with 95% intervals, from one value for each task."""

import math
from typing import TYPE_CHECKING

from msgspec import Struct

if TYPE_CHECKING:
    from orchestrator.tuning.outcomes import Floats

_Z = 1.96
# Student's t for 1 to 4 degrees of freedom. Past those, the formula in `student` is within 1%.
_T = (12.71, 4.3, 3.18, 2.78)


class Estimate(Struct, frozen=True):
    value: float
    low: float
    high: float

    def __add__(self, other: "Estimate") -> "Estimate":
        """The errors are added in full, since they may have one cause."""
        return Estimate(self.value + other.value, self.low + other.low, self.high + other.high)


def exactly(value: float) -> Estimate:
    return Estimate(value, value, value)


def spanning(value: float, *others: float) -> Estimate:
    return Estimate(value, min((value, *others)), max((value, *others)))


def student(freedom: int) -> float:
    """How many standard errors a 95% interval reaches, when the error is itself estimated."""
    return _T[freedom - 1] if freedom <= len(_T) else _Z + 2.4 / freedom + 3 / freedom**2


def mean(values: "Floats", least: float = -math.inf) -> Estimate:
    middle, reach = float(values.mean()), _Z * float(values.std(ddof=1)) / math.sqrt(len(values))
    return Estimate(middle, max(middle - reach, least), middle + reach)


def share(passed: "Floats") -> Estimate:
    return wilson(float(passed.mean()), len(passed))


def wilson(rate: float, count: int) -> Estimate:
    """Wilson's interval, which stays between 0 and 1 and does not shrink to nothing when every task passes."""
    weight = _Z**2 / count
    middle, reach = rate + weight / 2, math.sqrt(weight * max(rate * (1 - rate), 0) + weight**2 / 4)
    return Estimate(rate, max((middle - reach) / (1 + weight), 0), min((middle + reach) / (1 + weight), 1))


def ratio(above: "Floats", below: "Floats") -> Estimate | None:
    """The ratio of two totals over the same tasks, by the delta method. None when the second is zero."""
    if not below.any():
        return None
    quotient = above.sum() / below.sum()
    return mean(quotient + (above - quotient * below) / below.mean(), least=0)
