"""Trying sampled tasks on every rung, and writing the table that `tune` reads."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from orchestrator.core.budget import price_advice
from orchestrator.core.errors import InputError, OutputError
from orchestrator.core.tasks import Task
from orchestrator.core.workflows import Workflow
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.git.links import refuse_committed_link
from orchestrator.results.export import csv_row
from orchestrator.results.values import Run
from orchestrator.tuning.trials import Exploration, Row, plan_trials


class Explored(Struct, frozen=True):
    """`rows` has an outcome for each of `models` on each task. `left_out` tasks were not judged on every rung."""

    run: Run
    models: list[str]
    rows: list[Row]
    left_out: int
    warnings: list[str]

    def write(self, path: str | os.PathLike[str]) -> None:
        try:
            Path(path).write_bytes(b"".join(map(csv_row, [Row._fields, *self.rows])))
        except OSError as error:
            raise OutputError(
                f"cannot write {path}: {error.strerror}. `orchestrate tune` can read the trials from the journal."
            ) from None


def trials_of(whole: PreparedRun, count: int) -> tuple[Exploration, Workflow]:
    """The trials of a sample. If the workflow could be resumed from the command line, so can they."""
    if whole.options.fail_fast:
        raise InputError("--fail-fast would end --explore at the first rejected trial. Leave it out.")
    # Items that can be read only once have not been counted, and the choice of a ladder needs their number.
    read = {task.name: list(whole.items(task)) for task in whole.tasks if whole.sizes.get(task.name, 0) is None}
    sizes = {**whole.sizes, **{name: len(items) for name, items in read.items()}}

    def items_of(task: Task) -> Iterator[Any]:
        return iter(read[task.name]) if task.name in read else whole.items(task)

    exploration = plan_trials(whole.tasks, sizes, items_of, whole.policy.current(), count)
    name, warnings = f"explore {whole.workflow.name}", [*whole.workflow.warnings, *exploration.warnings]
    trials = replace(whole.workflow, name=name, tasks=exploration.tasks, source=None, locate=None, warnings=warnings)
    if whole.workflow.source:
        trials = replace(trials, source={"type": "tasks", "workflow": msgspec.to_builtins(trials)})
    return exploration, trials


def table_path(out: str | os.PathLike[str] | None) -> Path | None:
    """Find out now, not after paying, whether the table can be written."""
    if not out:
        return None
    if (path := Path(out)).suffix.lower() != ".csv":
        raise InputError(f"--out {path}: --explore writes a table, so the name must end in .csv.")
    refuse_committed_link("--out", path)
    try:
        path.touch(exist_ok=False)
        path.unlink()
    except OSError as error:
        raise InputError(f"--out {path}: cannot make a new file there: {error.strerror}.") from None
    return path


def check_trials(trials: PreparedRun) -> None:
    """Refuse trials that could pass on each other's edits, and warn of those that can see each other's files."""
    for task in trials.tasks:
        if task.trial and task.workspace != "worktree":
            kinds = {check.kind for check in task.checks}
            fault = f"the trials of '{task.name.rpartition('@')[0]}' share one folder"
            advice = "Run it in a git repository, with `workspace: worktree`."
            codes = trials.backends[task.backend].edits_files
            if codes and kinds & {"command", "files", "agent"}:
                raise InputError(f"{fault}, so one could pass on another's edits. {advice}")
            if (codes or "files" in kinds) and task.name.endswith("@1"):
                trials.warnings.append(f"{fault}, and will see each other's files. {advice}")


def explored(exploration: Exploration, run: Run, out: Path | None) -> Explored:
    rows, warnings = list(exploration.rows(run.tasks)), []
    if left_out := len(exploration.sample) - len(rows) // len(exploration.models):
        troubles = (task.reason for task in run.tasks.values() if task.status not in ("succeeded", "exhausted"))
        cause = run.reason or next(filter(None, troubles), "the run ended")
        warnings.append(f"{left_out:,} sampled tasks are left out, since not every rung was judged on them: {cause}")
    if unpriced := next((row.model for row in rows if row.cost_usd is None), None):
        warnings.append(f"the table has empty costs, which `tune` needs filled in: {price_advice(unpriced)}")
    result = Explored(run, exploration.models, rows, left_out, warnings)
    if out and rows:
        result.write(out)
    return result
