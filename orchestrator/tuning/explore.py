"""Trying sampled tasks on every rung, and writing the table that `tune` reads."""

import os
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from orchestrator.core.budget import price_advice
from orchestrator.core.errors import InputError, OutputError
from orchestrator.core.findings import one_line
from orchestrator.core.tasks import Task
from orchestrator.core.workflows import Workflow
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.git.links import refuse_committed_link
from orchestrator.results.export import csv_row
from orchestrator.results.ledger import LABELLED
from orchestrator.results.values import Run, TaskResult
from orchestrator.tuning.labels import Label, grade, is_near
from orchestrator.tuning.trials import Exploration, LabelledRow, Row, Sampled, plan_trials

if TYPE_CHECKING:
    from orchestrator.tuning.tuned_task import Tuned

_Judged = list[tuple[Sampled, str, TaskResult]]


class Explored(Struct, frozen=True):
    """`rows` has an outcome for each of `models` on each task. `left_out` tasks were not judged on every rung."""

    run: Run
    models: list[str]
    rows: Sequence[Row | LabelledRow]
    left_out: int
    warnings: list[str]
    # Those that were sampled, as the workflow has them.
    tasks: Sequence[Task] = ()

    def tune(self, tolerance: float = 1.0) -> "Tuned":
        """The cheapest ladder, with its thresholds, that comes within `tolerance` points of the best single model."""
        from orchestrator.tuning.tuned_task import tune_trials

        return tune_trials(self.rows, self.models, self.tasks, tolerance)

    def write(self, path: str | os.PathLike[str]) -> None:
        try:
            Path(path).write_bytes(b"".join(map(csv_row, [(self.rows[0] if self.rows else Row)._fields, *self.rows])))
        except OSError as error:
            raise OutputError(
                f"cannot write {path}: {error.strerror}. Add --reuse to take the trials from the journal."
            ) from None


def trials_of(whole: PreparedRun, count: int, label: Label | None = None) -> tuple[Exploration, Workflow]:
    """The trials of a sample. If the workflow could be resumed from the command line, so can they."""
    if whole.options.fail_fast:
        raise InputError("--fail-fast would end --explore at the first rejected trial. Leave it out.")
    # Items that can be read only once have not been counted, and the choice of a ladder needs their number.
    read = {task.name: list(whole.items(task)) for task in whole.tasks if whole.sizes.get(task.name, 0) is None}
    sizes = {**whole.sizes, **{name: len(items) for name, items in read.items()}}

    def items_of(task: Task) -> Iterator[Any]:
        return iter(read[task.name]) if task.name in read else whole.items(task)

    exploration = plan_trials(whole.tasks, sizes, items_of, whole.policy.current(), count, label, whole.workflow.inputs)
    if (source := whole.workflow.source) and source["type"] == "file":
        root = whole.project.root if whole.project else whole.cwd
        exploration = replace(exploration, path=os.path.relpath(Path(whole.cwd, source["path"]), root))
    name = f"{'explore ' if label is None else LABELLED}{whole.workflow.name}"
    warnings = [*whole.workflow.warnings, *exploration.warnings]
    trials = replace(whole.workflow, name=name, tasks=exploration.tasks, source=None, locate=None, warnings=warnings)
    if whole.workflow.source:
        trials = replace(trials, source={"type": "tasks", "workflow": msgspec.to_builtins(trials)})
    return exploration, trials


def table_path(out: str | os.PathLike[str] | None, reuse: bool = False) -> Path | None:
    """Find out now, not after paying, whether the table can be written. Under `reuse` it may replace an earlier one."""
    if not out:
        return None
    if (path := Path(out)).suffix.lower() != ".csv":
        raise InputError(f"--out {path}: --explore writes a table, so the name must end in .csv.")
    refuse_committed_link("--out", path)
    try:
        if reuse and path.is_file():
            with path.open("r+b") as file:
                if file.readline(1000) in (csv_row(Row._fields), csv_row(LabelledRow._fields)):
                    return path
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
    judged = list(exploration.judged(run.tasks))
    rows: Sequence[Row | LabelledRow] = [_row(*one) for one in judged]
    warnings: list[str] = []
    if exploration.label is not None:
        rows, warnings = _graded(judged, exploration.label, exploration.path)
    if left_out := len(exploration.sample) - len(rows) // len(exploration.models):
        troubles = (task.reason for task in run.tasks.values() if task.status not in ("succeeded", "exhausted"))
        cause = run.reason or next(filter(None, troubles), "the run ended")
        warnings.append(f"{left_out:,} sampled tasks are left out, since not every rung was judged on them: {cause}")
    if unpriced := next((row.model for row in rows if row.cost_usd is None), None):
        warnings.append(f"the table has empty costs, which `tune` needs filled in: {price_advice(unpriced)}")
    tasks = {sampled.task.name: sampled.task for sampled in exploration.sample}
    result = Explored(run, exploration.models, rows, left_out, warnings, list(tasks.values()))
    if out and rows:
        result.write(out)
    return result


def _row(sampled: Sampled, model: str, trial: TaskResult) -> Row:
    return Row(sampled.name, sampled.task.agent, model, int(trial.status == "succeeded"), trial.cost_usd)


def _graded(judged: _Judged, label: Label, path: str | None) -> tuple[list[LabelledRow], list[str]]:
    """The rows, and what a person should know of how they were graded."""
    rows: list[LabelledRow] = []
    warnings: list[str] = []
    for name, group in groupby(judged, lambda one: one[0].task.name):
        own = list(group)
        replies = [(trial.attempts[-1].reply, sampled.answer) for sampled, _, trial in own]
        rights, field = grade(own[0][0].task, label, replies)
        for one, right, (reply, answer) in zip(own, rights, replies, strict=True):
            row, confidence = _row(*one), one[2].attempts[-1].confidence
            graded = row._replace(passed=int(right))
            rows.append(LabelledRow(*graded, row.passed, confidence, one_line(reply), one_line(answer), path))
        if field and field[-1] != label:
            warnings.append(f"the labels of '{name}' were compared with the replies' field `{'.'.join(field)}`.")
        if near := [pair for pair, right in zip(replies, rights, strict=True) if not right and is_near(*pair)]:
            warnings.append(
                f"{len(near):,} of the replies to '{name}' count as wrong for their punctuation or lettering alone, "
                f"such as {one_line(near[0][0])!r} for {one_line(near[0][1])!r}. Correct the labels and add --reuse, "
                "or ask for the answer alone."
            )
        elif not any(rights):
            warnings.append(
                f"no reply to '{name}' gives its label: one says {rows[-1].answer!r} for {rows[-1].label!r}. "
                "Ask for the answer alone or as a JSON field, in the words of the labels."
            )
    sure = {row.model for row in rows if row.confidence is not None}
    if unsure := [model for model in dict.fromkeys(row.model for row in rows) if model not in sure]:
        warnings.append(f"{', '.join(unsure)} gave no confidences, so `tune` can fit no threshold there.")
    return rows, warnings
