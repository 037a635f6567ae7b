"""Effort levels, fitted to what a model accepts."""

from collections.abc import Sequence
from typing import get_args

from orchestrator.core.tasks import Effort
from orchestrator.routing.catalog import Model

EFFORTS: tuple[Effort, ...] = get_args(Effort)
# The top level can cost many times the one below it, so only a person may choose it.
HIGHEST_AUTOMATIC: Effort = "xhigh"

_rank = EFFORTS.index


def fitted(effort: Effort | None, model: Model) -> Effort | None:
    """The nearest level that the model accepts; of two as near, the cheaper."""
    if effort is None:
        return None
    return min(_levels(model), key=lambda level: (abs(_rank(level) - _rank(effort)), _rank(level)), default=None)


def step_up(sent: Effort | None, model: Model, cap: Effort) -> Effort | None:
    """The model's next level above the one it last worked at, or `sent` again if there is none within the cap."""
    last = sent or model.default_effort
    if last is None:
        return None
    ceiling = min(_rank(cap), _rank(HIGHEST_AUTOMATIC))
    return min((level for level in _levels(model) if _rank(last) < _rank(level) <= ceiling), key=_rank, default=sent)


def higher(one: Effort | None, other: Effort | None) -> Effort | None:
    return max(one, other, key=_rank) if one and other else one or other


def _levels(model: Model) -> Sequence[Effort]:
    return EFFORTS if model.efforts is None else model.efforts
