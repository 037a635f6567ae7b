"""Logistic regression on a few features. NumPy takes longer to import than a batch of a thousand takes to run."""

from collections.abc import Sequence
from math import exp, sqrt
from operator import mul

Vector = Sequence[float]


class Logistic:
    """The likeliest weights, by Newton's method, where each has a normal prior with this mean and spread."""

    def __init__(self, rows: Sequence[Vector], outcomes: Sequence[bool], prior: Vector, spread: Vector) -> None:
        columns = [[row[place] for row in rows] for place in range(len(prior))]
        precision = [each**-2 for each in spread]
        self.weights = [0.0] * len(prior)
        for _ in range(20):
            chances = [_sigmoid(_dot(row, self.weights)) for row in rows]
            variances = [chance * (1 - chance) for chance in chances]
            residuals = [outcome - chance for outcome, chance in zip(outcomes, chances, strict=True)]
            curvature, slope = [], []
            for place, column in enumerate(columns):
                weighted = list(map(mul, column, variances))
                curvature.append([_dot(weighted, other) for other in columns[: place + 1]])
                curvature[place][place] += precision[place]
                slope.append(_dot(column, residuals) + precision[place] * (prior[place] - self.weights[place]))
            self._root = _cholesky(curvature)
            step = _backward(self._root, _forward(self._root, slope))
            self.weights = [weight + change for weight, change in zip(self.weights, step, strict=True)]
            if max(map(abs, step)) < 0.02:
                break

    def chance(self, row: Vector, errors_lower: float = 0.0) -> float:
        """The chance of the outcome, with its log odds lowered by that many standard errors."""
        odds = _dot(row, self.weights)
        if errors_lower:
            scaled = _forward(self._root, row)
            odds -= errors_lower * sqrt(_dot(scaled, scaled))
        return _sigmoid(odds)


def _dot(one: Vector, other: Vector) -> float:
    """Over the length of the shorter."""
    total: float = sum(map(mul, one, other))
    return total


def _sigmoid(odds: float) -> float:
    return 1 / (1 + exp(-odds if odds > -30 else 30))


def _cholesky(lower_half: Sequence[Vector]) -> list[Vector]:
    """The lower triangle L of a symmetric matrix that is L times its transpose."""
    root: list[Vector] = []
    for row in lower_half:
        left = _forward(root, row[:-1])
        root.append([*left, sqrt(row[-1] - _dot(left, left))])
    return root


def _forward(root: Sequence[Vector], values: Vector) -> list[float]:
    """The x for which L x is `values`."""
    solved: list[float] = []
    for row, value in zip(root, values, strict=True):
        solved.append((value - _dot(row, solved)) / row[-1])
    return solved


def _backward(root: Sequence[Vector], values: Vector) -> list[float]:
    """The x for which the transpose of L, times x, is `values`."""
    solved = list(values)
    for place in reversed(range(len(root))):
        solved[place] /= root[place][place]
        for earlier in range(place):
            solved[earlier] -= root[place][earlier] * solved[place]
    return solved
