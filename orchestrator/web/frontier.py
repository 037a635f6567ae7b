"""Applying a point of the frontier, as `tune --apply` does with the one that it recommends."""

from typing import TYPE_CHECKING, NamedTuple

from orchestrator.core.errors import InputError
from orchestrator.project.root import Project
from orchestrator.tuning.learning import learn

if TYPE_CHECKING:
    from orchestrator.tuning.apply import Applied
    from orchestrator.tuning.outcomes import Outcomes
    from orchestrator.tuning.tune import Tuning


class TunedTable(NamedTuple):
    """A table of outcomes, and what `tune` made of it."""

    outcomes: "Outcomes"
    tuning: "Tuning"


def apply_point(project: Project, table: TunedTable | None, point: int) -> "Applied":
    from orchestrator.tuning.apply import Applied, apply_ladder
    from orchestrator.tuning.workflow_edit import WorkflowEdit

    if table is None or not 0 <= point < len(table.tuning.frontier):
        raise InputError("the frontier has no such point. Reload the page.")
    outcomes, chosen = table.outcomes, table.tuning.frontier[point]
    if not outcomes.has_verdicts:
        return apply_ladder(project, chosen.ladder, outcomes.tasks)
    if outcomes.workflow and (project.root / outcomes.workflow).is_file():
        return WorkflowEdit.find(project, chosen, outcomes.workflow, outcomes.tasks).apply(project)
    return Applied(edits=[f"the table names no workflow of this project. {WorkflowEdit(chosen).describe()}"])


def apply_start(project: Project, agent: str, tier: str) -> "Applied":
    """`tier` is the one that the page showed, since later runs may have changed the advice."""
    from orchestrator.tuning.apply import apply_starts

    if not (advised := [one for one in learn(project) if (one.agent, one.tier) == (agent, tier)]):
        raise InputError(f"nothing was written: the advice for {agent} has changed. Reload the page.")
    return apply_starts(project, advised, ())
