"""What a ladder would have done on recorded outcomes. Figures are exact expected values, not samples.

A task pays for every attempt, and stops when the check accepts one or the ladder ends. It passes if its last attempt
was right, whatever the check said. Where the table records the checks' verdicts, it passes only with a right reply
that was accepted, as in a real run.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict, replace

from orchestrator.core.errors import InputError, did_you_mean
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


class _Thresholds(Struct, frozen=True, kw_only=True):
    # The least confidence at which a model's reply stands. A model that is not named needs none.
    confidence: dict[str, float] = {}


class Score(_Thresholds, frozen=True):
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


def climb(
    table: Outcomes, rungs: Sequence[int], errors: CheckErrors, confidence: Mapping[str, float] = {}
) -> tuple[Floats, Floats]:
    """For each task, the chance that a ladder of these columns passes it, and the expected cost."""
    reached, stopped = _reached(table, rungs, errors, confidence)
    if not table.has_verdicts:
        stopped[:, -1] = 1
    return (reached * stopped * table.passed[:, rungs]).sum(axis=1), (reached * table.cost[:, rungs]).sum(axis=1)


def score(table: Outcomes, rungs: Sequence[int], errors: CheckErrors, confidence: Mapping[str, float] = {}) -> Score:
    passed, cost = climb(table, rungs, errors, confidence)
    ladder = tuple(table.models[rung] for rung in rungs)
    return Score(ladder, float(passed.mean()), float(cost.sum()), confidence=dict(confidence))


def stops(table: Outcomes, rung: int, least: float | None) -> Floats:
    """1 where the recorded checks accept the model's reply, and its confidence is at least `least`."""
    accepted = np.ones(len(table)) if table.accepted is None else table.accepted[:, rung]
    if least is None:
        return accepted
    return accepted * (0 if table.confidence is None else table.confidence[:, rung] >= least)


def under(table: Outcomes, errors: CheckErrors) -> Outcomes:
    """Rates of error describe a check that the table does not record, and leave no place for thresholds."""
    if errors == PERFECT:
        return table
    if table.accepted is not None:
        raise InputError("`accepted` says what the checks did, so leave out --false-accept and --false-reject.")
    return replace(table, confidence=None)


def replay(
    table: Outcomes, ladder: Sequence[str], errors: CheckErrors = PERFECT, confidence: Mapping[str, float] = {}
) -> Replay:
    """`confidence` gives the least that a model's reply must have."""
    if repeated := [model for at, model in enumerate(ladder) if model in ladder[:at]]:
        raise InputError(
            f"the ladder repeats '{repeated[0]}', but a table holds one attempt of each model. Name each model once."
        )
    table = under(table, errors)
    if confidence and table.confidence is None:
        raise InputError("thresholds need a table with confidences, and no --false-accept or --false-reject.")
    if stray := next((model for model in confidence if model not in ladder), None):
        raise InputError(f"'{stray}' has a threshold, but is not on the ladder.{did_you_mean(stray, ladder)}")
    rungs = [table.models.index(model) for model in ladder]
    whole, (reached, stopped) = score(table, rungs, errors, confidence), _reached(table, rungs, errors, confidence)
    uses = [
        RungUse(model, float(share.mean()), float(share @ table.cost[:, rung]), score(table, [rung], errors))
        for model, rung, share in zip(ladder, rungs, reached.T, strict=True)
    ]
    wrong = float((reached * stopped * (1 - table.passed[:, rungs])).sum()) / len(table)
    dearer = whole.cost_usd > uses[-1].alone.cost_usd
    return Replay(**asdict(whole), tasks=len(table), wrong_accepted=wrong, rungs=uses, dearer=dearer)


def _reached(
    table: Outcomes, rungs: Sequence[int], errors: CheckErrors, confidence: Mapping[str, float]
) -> tuple[Floats, Floats]:
    """The chance that each task gets to each rung, and that the reply there is accepted."""
    if table.has_verdicts:
        stopped = np.column_stack([stops(table, rung, confidence.get(table.models[rung])) for rung in rungs])
    else:
        stopped = 1 - errors.rejected(table.passed[:, rungs])
    return np.column_stack([np.ones(len(table)), (1 - stopped[:, :-1]).cumprod(axis=1)]), stopped
