"""Choosing rungs and gates from items that every rung has answered. The guarantee does not rest on any of this."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from orchestrator.core.samples import Gate
from orchestrator.sampling.scores import Answers, can_be_kept, features

Array = np.ndarray[Any, np.dtype[Any]]

# A small sample cannot overturn what is nearly always so: that confidence and agreement make a difference less likely.
_OWN_PRIOR, _LOWER_PRIOR = (0.0, -2.0), (-0.7, -0.3)
_OWN_SPREAD, _LOWER_SPREAD = (3.0, 1.2), (0.6, 0.5)
_HANDICAPS = (0.0, 0.5, 1.0, 2.0)
_THRESHOLDS = 48


class Cascade(Struct, frozen=True):
    """Gates, with an item's mean cost at each rate of differences that some threshold gives. The last rung costs 1."""

    gates: tuple[Gate, ...]
    rates: Array
    costs: Array

    def cost_at(self, rate: Any) -> Any:
        return np.interp(rate, self.rates, self.costs)


class Fitter:
    """`costs` has each rung's as a share of the last's. `hope` lowers each risk by that many standard errors."""

    def __init__(self, rows: Sequence[Answers], costs: Sequence[float], is_repeated: bool, hope: float = 0.0) -> None:
        self._rows, self._costs, self._is_repeated, self._hope = rows, costs, is_repeated, hope
        top = len(costs) - 1
        self._differs = [np.array([rung not in row[top].same_as for row in rows], float) for rung in range(top)]
        self._fitted: dict[tuple[int, ...], tuple[Gate, Array]] = {}

    def best(self, rungs: tuple[int, ...], rate: float) -> Cascade:
        """The cheapest cascade at this rate of differences, found by leaving out one rung at a time."""
        best = self._balanced(rungs, rate)
        while len(rungs) > 1:
            fewer = (self._balanced(tuple(rung for rung in rungs if rung != out), rate) for out in rungs)
            cascade = min(fewer, key=lambda each: each.cost_at(rate))
            best = min(cascade, best, key=lambda each: each.cost_at(rate))
            rungs = tuple(gate.rung for gate in cascade.gates)
        return best

    def _balanced(self, rungs: tuple[int, ...], rate: float) -> Cascade:
        handicaps = [0.0] * len(rungs)
        best = self._cascade(rungs, handicaps)
        for place in reversed(range(len(rungs) - 1)):
            tried = (self._cascade(rungs, [*handicaps[:place], h, *handicaps[place + 1 :]]) for h in _HANDICAPS[1:])
            best = min(best, *tried, key=lambda each: each.cost_at(rate))
            handicaps = [gate.handicap for gate in best.gates]
        return best

    def _cascade(self, rungs: tuple[int, ...], handicaps: Sequence[float]) -> Cascade:
        fitted = [self._fit(rungs[: place + 1]) for place in range(len(rungs))]
        scores = [np.where(r <= 0.5, np.log(r) + h, np.inf) for (_, r), h in zip(fitted, handicaps, strict=True)]
        known = np.sort(np.concatenate(scores))
        known = known[np.isfinite(known)]
        picks = np.linspace(0, len(known) - 1, _THRESHOLDS if len(known) else 0).astype(int)
        thresholds = np.concatenate([[-np.inf], known[picks] + 1e-9])[:, None]
        climbing = np.ones((len(thresholds), len(self._rows)), bool)
        costs, rates = np.zeros(len(thresholds)), np.zeros(len(thresholds))
        for rung, (_, risks), score in zip(rungs, fitted, scores, strict=True):
            costs += self._costs[rung] * climbing.mean(axis=1)
            kept = climbing & (score < thresholds)
            # The model is steady and the sample is true, so each has half a say.
            expected = risks if self._hope else (risks + self._differs[rung]) / 2
            rates += kept @ expected / len(self._rows)
            climbing &= ~kept
        gates = tuple(replace(gate, handicap=h) for (gate, _), h in zip(fitted, handicaps, strict=True))
        return Cascade(gates, np.maximum.accumulate(rates), costs + climbing.mean(axis=1))

    def _fit(self, rungs: tuple[int, ...]) -> tuple[Gate, Array]:
        """The last rung's gate, and the risk of its answer to each item: 1 for one that cannot be kept."""
        if rungs not in self._fitted:
            rung, rows = rungs[-1], self._rows
            gates = [*(self._fit(rungs[:count])[0] for count in range(1, len(rungs))), self._unweighted(rung)]
            known = [place for place, row in enumerate(rows) if can_be_kept(gates, row, self._is_repeated)]
            values = np.array([features(gates, rows[place]) for place in known]).reshape(-1, 2 * len(rungs))
            weights, errors = _logistic(values, self._differs[rung][known])
            risks = np.ones(len(rows))
            risks[known] = _sigmoid(values @ weights - self._hope * errors)
            self._fitted[rungs] = replace(gates[-1], weights=tuple(weights.round(4).tolist())), risks
        return self._fitted[rungs]

    def _unweighted(self, rung: int) -> Gate:
        answers = [row[rung] for row in self._rows if rung in row and row[rung].usable]
        return Gate(rung, tuple(sorted(answer.confidence for answer in answers if answer.confidence is not None)))


def _logistic(values: Array, differs: Array) -> tuple[Array, Array]:
    """The likeliest weights under the priors, by Newton's method, and the standard error of each row's log odds."""
    lower = values.shape[1] // 2 - 1
    prior, precision = np.array(_OWN_PRIOR + _LOWER_PRIOR * lower), np.array(_OWN_SPREAD + _LOWER_SPREAD * lower) ** -2
    weights = np.zeros(len(prior))
    for _ in range(20):
        risks = _sigmoid(values @ weights)
        curvature = (values.T * (risks * (1 - risks))) @ values + np.diag(precision)
        step = np.linalg.solve(curvature, values.T @ (differs - risks) + precision * (prior - weights))
        weights += step
        if np.abs(step).max() < 1e-3:
            break
    return weights, np.sqrt((values @ np.linalg.inv(curvature) * values).sum(axis=1))


def _sigmoid(odds: Array) -> Array:
    risks: Array = 1 / (1 + np.exp(-odds.clip(-30, 30)))
    return risks
