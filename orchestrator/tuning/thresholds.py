"""Ladders whose rungs stop at a confidence threshold, for a table that has the checks' verdicts and confidences.

A check can only be trusted to stop a task, not to be right: a wrong answer that it accepts ends the climb.
"""

from decimal import ROUND_FLOOR, Decimal

import numpy as np

from orchestrator.tuning.outcomes import Floats, Outcomes, model_of
from orchestrator.tuning.replay import PERFECT, Score, climb, score, stops
from orchestrator.tuning.search import numbered

# Thresholds are tried at this many evenly spaced shares of a model's replies. A finer choice would only fit noise.
_STEPS = 20


class ThresholdLadders:
    """The ladders of up to three models, cheapest model first, with each threshold on each rung but the last.

    They are known by number, as in `Ladders`. A *gate* is a model with one of its thresholds, or with none.
    """

    def __init__(self, table: Outcomes) -> None:
        self.models, self._names = len(table.models), table.models
        self._gates = [(at, least) for at in range(self.models) for least in (None, *_candidates(table, at))]
        self._column = np.array([at for at, _ in self._gates])
        rank = table.cost.mean(axis=0).round(12)
        before = (rank[:, None] <= rank) & ~np.eye(self.models, dtype=bool)
        # A workflow gives a threshold to a model, so it would also bind that model's other rungs.
        named = np.array([model_of(label) for label in table.models])
        gated = np.array([least is not None for _, least in self._gates])
        clash = gated[:, None] & (named[self._column, None] == named)
        self._pairs = before[self._column] & ~clash
        follows = self._pairs[:, self._column] & ~clash[:, self._column].T
        self._triples = follows[:, :, None] & self._pairs[:, None, :] & self._pairs
        self._by_length = np.arange(self.models)[:, None], np.argwhere(self._pairs), np.argwhere(self._triples)

    def climb(self, table: Outcomes, number: int) -> tuple[Floats, Floats]:
        rungs, confidence = self._ladder(number)
        return climb(table, rungs, PERFECT, confidence)

    def score(self, table: Outcomes, number: int) -> Score:
        rungs, confidence = self._ladder(number)
        return score(table, rungs, PERFECT, confidence)

    def totals(self, table: Outcomes) -> Floats:
        """As `Ladders.totals`."""
        stopped = np.column_stack([stops(table, at, least) for at, least in self._gates])
        right, cost = table.passed[:, self._column] * stopped, table.cost[:, self._column]
        return np.array([self._sums(1 - stopped, right, table.delivered), self._sums(1 - stopped, cost, table.cost)])

    def _sums(self, rejected: Floats, at_gates: Floats, at_last: Floats) -> Floats:
        """Each rung adds its value on the tasks that reach it."""
        first = at_gates.sum(axis=0)[:, None]
        pairs = first + rejected.T @ at_last
        third = np.stack([(rejected * column[:, None]).T @ rejected for column in at_last.T], axis=2)
        triples = (first + rejected.T @ at_gates)[:, :, None] + third
        return np.concatenate([at_last.sum(axis=0), pairs[self._pairs], triples[self._triples]])

    def _ladder(self, number: int) -> tuple[list[int], dict[str, float]]:
        *lower, last = numbered(self._by_length, number)
        gates = [self._gates[gate] for gate in lower]
        return [*(at for at, _ in gates), last], {self._names[at]: least for at, least in gates if least is not None}


def _candidates(table: Outcomes, column: int) -> list[float]:
    """Thresholds that each let a different share of the model's replies through. Tied replies go together."""
    if table.confidence is None:
        return []
    given = np.sort(np.nan_to_num(table.confidence[:, column]))
    values = np.unique(given[np.arange(_STEPS) * len(given) // _STEPS])
    # The lowest value stops nothing.
    return [_shortest(float(given[given < value][-1]), float(value)) for value in values if value > given[0]]


def _shortest(below: float, value: float) -> float:
    """The number with the fewest decimals that is above `below` and at most `value`."""
    for places in range(18):
        if (short := float(Decimal(repr(value)).quantize(Decimal(10) ** -places, ROUND_FLOOR))) > below:
            return short
    return value
