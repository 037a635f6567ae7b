"""What a ladder would have done on recorded outcomes. Figures are exact expected values, not samples.

A task pays for every attempt, and stops when the check accepts one or the ladder ends. It passes if its last attempt
was right, whatever the check said.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from orchestrator.core.errors import InputError
from orchestrator.tuning.outcomes import Floats, Outcomes


class CheckErrors(Struct, frozen=True):
    """The chances that a check accepts wrong work, and that it rejects right work."""

    false_accept: float = 0.0
    false_reject: float = 0.0

    def __post_init__(self) -> None:
        for name, chance in (("false-accept", self.false_accept), ("false-reject", self.false_reject)):
            if not 0 <= chance <= 1:
                raise InputError(f"--{name} is {chance:g}, but a probability is between 0 and 1. For 10%, write 0.1.")

    def rejected(self, passed: Floats) -> Floats:
        return passed * self.false_reject + (1 - passed) * (1 - self.false_accept)


PERFECT = CheckErrors()


class Score(Struct, frozen=True):
    """A ladder's share of the tasks passed, and its cost for all of them."""

    ladder: tuple[str, ...]
    pass_rate: float
    cost_usd: float


class RungUse(Struct, frozen=True):
    """`reached` is the share of the tasks that get this far. `alone` is the model with no ladder."""

    model: str
    reached: float
    cost_usd: float
    alone: Score


class Replay(Score, frozen=True):
    tasks: int
    # The share of the tasks that end with wrong work which the check accepted.
    wrong_accepted: float
    rungs: list[RungUse]
    # Whether going straight to the last rung costs less.
    dearer: bool


def climb(table: Outcomes, rungs: Sequence[int], errors: CheckErrors) -> tuple[Floats, Floats]:
    """For each task, the chance that a ladder of these columns passes it, and the expected cost."""
    passed, reached = table.passed[:, rungs], _reached(table, rungs, errors)
    kept = np.full(len(rungs), 1 - errors.false_reject)
    kept[-1] = 1
    return (reached * passed) @ kept, (reached * table.cost[:, rungs]).sum(axis=1)


def score(table: Outcomes, rungs: Sequence[int], errors: CheckErrors) -> Score:
    passed, cost = climb(table, rungs, errors)
    return Score(tuple(table.models[rung] for rung in rungs), float(passed.mean()), float(cost.sum()))


def replay(table: Outcomes, ladder: Sequence[str], errors: CheckErrors = PERFECT) -> Replay:
    if repeated := [model for at, model in enumerate(ladder) if model in ladder[:at]]:
        raise InputError(
            f"the ladder repeats '{repeated[0]}', but a table holds one attempt of each model. Name each model once."
        )
    rungs = [table.models.index(model) for model in ladder]
    whole, reached = score(table, rungs, errors), _reached(table, rungs, errors)
    uses = [
        RungUse(model, float(share.mean()), float(share @ table.cost[:, rung]), score(table, [rung], errors))
        for model, rung, share in zip(ladder, rungs, reached.T, strict=True)
    ]
    wrong = float((reached * (1 - table.passed[:, rungs])).sum()) * errors.false_accept / len(table)
    dearer = whole.cost_usd > uses[-1].alone.cost_usd
    return Replay(whole.ladder, whole.pass_rate, whole.cost_usd, len(table), wrong, uses, dearer)


def _reached(table: Outcomes, rungs: Sequence[int], errors: CheckErrors) -> Floats:
    """The chance that each task gets to each rung."""
    rejected = errors.rejected(table.passed[:, rungs[:-1]])
    return np.column_stack([np.ones(len(table)), rejected.cumprod(axis=1)])
