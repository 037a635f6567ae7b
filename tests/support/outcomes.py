"""Made-up tables of outcomes."""

import numpy as np

from orchestrator.tuning.outcomes import Outcomes


def made_up(tasks, abilities, prices, seed=0, spread=1.5):
    """Models m00, m01... on tasks whose difficulty has this spread, so that the models tend to fail together."""
    random = np.random.default_rng(seed)
    chance = 1 / (1 + np.exp(random.normal(0, spread, (tasks, 1)) - np.array(abilities)))
    passed = (random.random(chance.shape) < chance).astype(float)
    cost = random.lognormal(0, 0.3, chance.shape) * np.array(prices)
    return Outcomes(tuple(f"m{at:02}" for at in range(len(prices))), passed, cost)


def spelled_out(repeats=1, **models):
    """A table from `name=("1100", price)`: a digit for each task."""
    passed = np.array([[float(digit) for digit in digits * repeats] for digits, _ in models.values()]).T
    return Outcomes(tuple(models), passed, np.ones_like(passed) * [price for _, price in models.values()])


def write_table(path, table):
    rows = (
        f"t{task:06},{model},{table.passed[task, at]:.0f},{table.cost[task, at]:.6f}\n"
        for task in range(len(table))
        for at, model in enumerate(table.models)
    )
    path.write_text("task,model,passed,cost_usd\n" + "".join(rows))
    return str(path)
