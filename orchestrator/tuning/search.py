"""Every ladder of up to three models, scored at once, and the choice among them."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from orchestrator.tuning.outcomes import Floats, Outcomes
from orchestrator.tuning.replay import CheckErrors, Score, climb, score

# Differences below this are rounding.
EPSILON = 1e-9


class Candidates(Protocol):
    """What is chosen among, each known by a number. The first `models` of them are the models alone."""

    models: int

    def totals(self, table: Outcomes) -> Floats: ...

    def climb(self, table: Outcomes, number: int) -> tuple[Floats, Floats]: ...

    def score(self, table: Outcomes, number: int) -> Score: ...


class Ladders:
    """The ladders over some models, known by number: first each model alone, then the pairs, then the triples."""

    def __init__(self, models: int, errors: CheckErrors) -> None:
        self.models, self.errors = models, errors
        first, second, third = np.indices((models,) * 3)
        self._pairs = ~np.eye(models, dtype=bool)
        self._triples = (first != second) & (second != third) & (first != third)
        self._by_length = np.arange(models)[:, None], np.argwhere(self._pairs), np.argwhere(self._triples)

    def rungs(self, number: int) -> list[int]:
        return numbered(self._by_length, number)

    def climb(self, table: Outcomes, number: int) -> tuple[Floats, Floats]:
        return climb(table, self.rungs(number), self.errors)

    def score(self, table: Outcomes, number: int) -> Score:
        return score(table, self.rungs(number), self.errors)

    def totals(self, table: Outcomes) -> Floats:
        """Two rows, with a column for each ladder: the tasks that it passes, and its cost. Totals of parts add up."""
        rejected = self.errors.rejected(table.passed)
        return np.array(
            [self._sums(rejected, table.passed, 1 - self.errors.false_reject), self._sums(rejected, table.cost, 1)]
        )

    def _sums(self, rejected: Floats, values: Floats, kept: float) -> Floats:
        """Each rung adds its value on the tasks that reach it; of a rung before the last, only `kept` counts."""
        first = values.sum(axis=0)
        second = rejected.T @ values
        third = np.array([(rejected * column[:, None]).T @ values for column in rejected.T])
        pairs = kept * first[:, None] + second
        triples = kept * (first[:, None] + second)[:, :, None] + third
        return np.concatenate([first, pairs[self._pairs], triples[self._triples]])


def numbered(lists: Sequence[NDArray[np.intp]], number: int) -> list[int]:
    """The row with this number, counting through the lists in turn."""
    for rows in lists:
        if number < len(rows):
            break
        number -= len(rows)
    return [int(cell) for cell in rows[number]]


def frontier(totals: Floats) -> NDArray[np.intp]:
    """The ladders that pass more than any as cheap, cheapest first. Of equals, the shortest stands."""
    passes, cost = totals.round(9)
    order = np.lexsort((-passes, cost))
    record = np.maximum.accumulate(passes[order])
    return order[np.diff(record, prepend=-1) > 0]


class Choice:
    """The frontier of one set of tasks, measured against its best single model. `tolerance` is a share, not points."""

    def __init__(self, table: Outcomes, ladders: Candidates, totals: Floats, tolerance: float) -> None:
        passes, cost = totals[:, : ladders.models].round(9)
        self.best = int(np.lexsort((cost, -passes))[0])
        self._offers: list[tuple[float, int, float]] = []
        bar = passes[self.best] - tolerance * len(table) - EPSILON
        for number in frontier(totals):
            if totals[0, number] >= bar and totals[1, number] < cost[self.best] - EPSILON:
                passed, paid = ladders.climb(table, number)
                # One more disagreement than was seen, or a few tasks that happen to agree would look like proof.
                good = _z(passed - table.delivered[:, self.best] + tolerance, unseen=1)
                cheaper = _z(table.cost[:, self.best] - paid, unseen=0)
                price = totals[1, number] / (NormalDist().cdf(good) * NormalDist().cdf(cheaper))
                if price < cost[self.best]:
                    self._offers.append((price, int(number), good))

    def pick(self, margin: float) -> int:
        """The ladder with the least cost per chance of being truly within the tolerance, and truly cheaper.

        The cheapest that clears the bar tends to be one that scraped over it, while a safe one often costs little
        more. Only ladders that clear it by `margin` standard errors count; with none, the best single model stands.
        """
        offers = [(price, number) for price, number, good in self._offers if good >= margin - 1e-6]
        return min(offers)[1] if offers else self.best


def _z(leads: Floats, unseen: int) -> float:
    """How many standard errors the mean is above zero."""
    error = math.sqrt((leads.var() + unseen / len(leads)) / len(leads))
    return float(leads.mean()) / error if error else math.inf
