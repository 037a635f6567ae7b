from random import Random

import numpy as np
import pytest

from orchestrator.sampling.logistic import Logistic


@pytest.mark.parametrize(("count", "width"), [(0, 2), (1, 4), (12, 10), (300, 6)])
def test_the_weights_are_the_likeliest_and_the_errors_are_those_of_the_curvature(count, width):
    draw = Random(count)
    rows = [[1.0, *(draw.uniform(-1, 1) for _ in range(width - 1))] for _ in range(count)]
    outcomes = [row[1] + draw.gauss(0, 0.3) > 0.4 for row in rows]
    prior, spread = np.linspace(-1, 1, width), np.linspace(3, 0.5, width)
    model = Logistic(rows, outcomes, prior.tolist(), spread.tolist())

    values, weights = np.array(rows).reshape(count, width), np.array(model.weights)
    chances = 1 / (1 + np.exp(-values @ weights))
    assert values.T @ (outcomes - chances) + (prior - weights) / spread**2 == pytest.approx(0, abs=0.01)
    covariance = np.linalg.inv((values.T * chances * (1 - chances)) @ values + np.diag(spread**-2))
    odds = weights.sum() - 1.5 * covariance.sum() ** 0.5
    assert model.chance([1.0] * width, 1.5) == pytest.approx(1 / (1 + np.exp(-odds)), rel=0.02)
