"""Effort levels, fitted to what a model accepts."""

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
    levels = EFFORTS if model.efforts is None else model.efforts
    return min(levels, key=lambda level: (abs(_rank(level) - _rank(effort)), _rank(level)), default=None)


def step_up(sent: Effort | None, model: Model, cap: Effort) -> Effort | None:
    """The model's next level above the one it last worked at, or `sent` again if there is none within the cap."""
    last = sent or model.default_effort
    if last is None:
        return None
    return next((level for level in _automatic(model, cap) if _rank(level) > _rank(last)), sent)


def moved(start: Effort, steps: int, model: Model, cap: Effort) -> Effort | None:
    """The level `steps` away from `start` among the model's own, limited to `cap`. None if all are above the cap."""
    levels, allowed = list(filter(model.accepts, EFFORTS)), _automatic(model, cap)
    if not allowed:
        return None
    at = levels.index(fitted(start, model) or start) + steps
    return allowed[min(max(at, 0), len(allowed) - 1)]


def higher(one: Effort | None, other: Effort | None) -> Effort | None:
    return max(one, other, key=_rank) if one and other else one or other


def _automatic(model: Model, cap: Effort) -> list[Effort]:
    return [level for level in EFFORTS[: min(_rank(cap), _rank(HIGHEST_AUTOMATIC)) + 1] if model.accepts(level)]
