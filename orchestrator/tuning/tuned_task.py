"""A task with a recommended ladder and thresholds in place."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import asdict, replace

from orchestrator.core.budget import price_advice
from orchestrator.core.errors import InputError
from orchestrator.core.tasks import SIGNALS, Check, Rung, Task
from orchestrator.tuning.outcomes import Floats, Outcomes, model_of
from orchestrator.tuning.replay import Score
from orchestrator.tuning.trials import LabelledRow, Row, rung_labels
from orchestrator.tuning.tune import Tuning, tune


class Tuned(Tuning, frozen=True):
    """A recommendation with the tasks that it is for, each with the ladder and thresholds in place."""

    tuned: Sequence[Task]

    def task(self, **changes: Any) -> Task:
        """The tuned task. `changes` are a task's keys, such as the `for_each` that holds the real items."""
        if len(self.tuned) > 1:
            raise InputError(f"{len(self.tuned)} tasks were tuned together. They are in `tuned`.")
        return replace(self.tuned[0], **changes)


def tune_trials(
    rows: Sequence[Row | LabelledRow], models: Sequence[str], tasks: Sequence[Task], tolerance: float
) -> Tuned:
    """`rows` has each task's trials together, in the order of `models`."""
    if unpriced := next((row.model for row in rows if row.cost_usd is None), None):
        raise InputError(f"there is no cost to tune by: {price_advice(unpriced)}")

    def grid(column: str) -> Floats:
        return np.array([getattr(row, column) for row in rows], float).reshape(-1, len(models))

    table = Outcomes(tuple(models), grid("passed"), grid("cost_usd"))
    if rows and isinstance(rows[0], LabelledRow):
        given = grid("confidence")
        table = replace(table, accepted=grid("accepted"), confidence=None if np.isnan(given).all() else given)
    tuning = tune(table, tolerance)
    return Tuned(**asdict(tuning), tuned=[tuned_task(task, tuning) for task in tasks])


def tuned_task(task: Task, chosen: Score) -> Task:
    """The thresholds are the last check, since the table's costs include every other check's."""
    checks = [check for check in task.checks if check.kind not in SIGNALS]
    if thresholds := thresholds_of(chosen):
        checks.append(Check(confidence=thresholds))
    return replace(task, ladder=rungs_of(task, chosen), checks=checks, match_top=None)


def rungs_of(task: Task, chosen: Score) -> list[Rung]:
    """The task's own rungs where it has them, since those may carry an effort or a back end."""
    rungs = list(dict.fromkeys(task.ladder or ()))
    own = dict(zip(rung_labels(rungs), rungs, strict=True))
    if lost := next((label for label in chosen.ladder if label not in own and label != model_of(label)), None):
        raise InputError(f"'{lost}' is not a model's id, nor a rung of the task. Give its file with --workflow.")
    return [own.get(label) or Rung(label) for label in chosen.ladder]


def thresholds_of(chosen: Score) -> dict[str, float]:
    return {model_of(label): least for label, least in chosen.confidence.items()}
