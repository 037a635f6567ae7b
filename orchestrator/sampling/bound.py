"""The guarantee: how many differences a random sample may show, for the rest to hold no more than are allowed.

Put the items in the order in which a loosening threshold would first get them wrong. The threshold stops before the
first sampled difference too many. The promise fails only if more than the allowance of unsampled items come before
that one, and since the sample is a random subset, that chance is negative hypergeometric whatever the answers are.
"""

from math import exp, lgamma

# The chances of a miss sum to less than a tenth over any number of samples, each later one taking half as much.
_FIRST_RISK, _SECOND_RISK = 0.09, 0.005


def risk_for(earlier_samples: int) -> float:
    return _SECOND_RISK / 2.0 ** (earlier_samples - 1) if earlier_samples else _FIRST_RISK


def most_differences(population: int, sampled: int, allowance: int, risk: float) -> int:
    """-1 where the sample is too small to vouch for anything."""
    if population - sampled <= allowance:
        return sampled
    whole, chance = _log_choose(population, sampled), 0.0
    for count in range(sampled + 1):
        ways = _log_choose(count + allowance, count) + _log_choose(population - allowance - 1 - count, sampled - count)
        chance += exp(ways - whole)
        if chance > risk:
            return count - 1
    return sampled


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
