"""`orchestrate run --explore N`: try sampled tasks on every rung, and write the table that `tune` reads."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

import click
import msgspec
from msgspec.structs import replace

from orchestrator.cli.format import dollars, plain, print_json, table, warn
from orchestrator.cli.launch import execute, launch, options_of, plan_for
from orchestrator.cli.main import EXIT_FAILED, EXIT_INTERRUPTED, EXIT_PAUSED
from orchestrator.core.budget import price_advice
from orchestrator.core.errors import InputError
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.project.root import Project
from orchestrator.results.export import csv_row
from orchestrator.results.values import Run
from orchestrator.tuning.trials import Exploration, Row, plan_trials


def explore(source: Mapping[str, Any], count: int, **given: Any) -> NoReturn:
    """`given` are the values of `run_options`. A rejected trial is a result, so it does not fail the command."""
    if given["fail_fast"]:
        raise InputError("--fail-fast would end --explore at the first rejected trial. Leave it out.")
    out = given["out"] and _new_file(Path(given["out"]))
    whole = plan_for(source, options_of(given), ready=False)
    exploration = plan_trials(whole.tasks, whole.sizes, whole.items, whole.policy.current(), count)
    workflow = replace(
        whole.workflow, name=f"explore {whole.workflow.name}", tasks=exploration.tasks, source=None, locate=None
    )
    trials = {"type": "tasks", "workflow": msgspec.to_builtins(workflow)}
    given |= {"out": None, "limit": None}
    for warning in exploration.warnings:
        warn(warning)
    if given["dry_run"] or given["mermaid"]:
        launch(trials, **given)

    plan = plan_for(trials, options_of(given))
    _check_isolation(plan)
    run, interrupted = execute(plan, given["log"])
    rows = list(exploration.rows(run.tasks))
    path = _write(out or Project.find().journal_path.with_name(f"outcomes-{run.run}.csv"), rows) if rows else None
    _report(run, exploration, rows, path, given["as_json"])
    if interrupted or run.counts.get("paused") or run.counts.get("pending"):
        raise SystemExit(EXIT_INTERRUPTED if interrupted else EXIT_PAUSED)
    raise SystemExit(0 if len(rows) == len(exploration.sample) * len(exploration.models) else EXIT_FAILED)


def _new_file(path: Path) -> Path:
    """Find out now, not after paying, whether the table can be written."""
    if path.suffix.lower() != ".csv":
        raise InputError(f"--out {path}: --explore writes a table, so the name must end in .csv.")
    try:
        path.touch(exist_ok=False)
        path.unlink()
    except OSError as error:
        raise InputError(f"--out {path}: cannot make a new file there: {error.strerror}.") from None
    return path


def _check_isolation(plan: PreparedRun) -> None:
    for task in plan.tasks:
        if task.trial and task.workspace != "worktree":
            kinds = {check.kind for check in task.checks}
            fault = f"the trials of '{task.name.rpartition('@')[0]}' share one folder"
            advice = "Run it in a git repository, with `workspace: worktree`."
            codes = plan.backends[task.backend].edits_files
            if codes and kinds & {"command", "files", "agent"}:
                raise InputError(f"{fault}, so one could pass on another's edits. {advice}")
            if (codes or "files" in kinds) and task.name.endswith("@1"):
                warn(f"{fault}, and will see each other's files. {advice}")


def _write(path: Path, rows: list[Row]) -> Path:
    try:
        path.write_bytes(b"".join(map(csv_row, [Row._fields, *rows])))
    except OSError as error:
        raise click.ClickException(
            f"cannot write {path}: {error.strerror}. `orchestrate tune` can read the trials from the journal."
        ) from None
    return path


def _report(run: Run, exploration: Exploration, rows: list[Row], path: Path | None, as_json: bool) -> None:
    tasks = len(rows) // len(exploration.models)
    if left_out := len(exploration.sample) - tasks:
        troubles = (result.reason for result in run.tasks.values() if result.status not in ("succeeded", "exhausted"))
        cause = run.reason or next(filter(None, troubles), "the run ended")
        warn(f"{left_out:,} sampled tasks are left out, since not every rung was judged on them: {cause}")
    if unpriced := next((row.model for row in rows if row.cost_usd is None), None):
        warn(f"the table has empty costs, which `tune` needs filled in: {price_advice(unpriced)}")
    if as_json:
        head = {"run": run.run, "cost_usd": run.cost_usd, "table": path and str(path)}
        return print_json({**head, "models": exploration.models, "tasks": tasks, "left_out": left_out})

    lines = [f"Run {run.run} tried {tasks:,} tasks on every rung. It cost {dollars(run.cost_usd)}."]
    if path:
        summary = [("model", "passed", "cost")]
        for model in exploration.models:
            own = [row for row in rows if row.model == model]
            costs = [row.cost_usd for row in own if row.cost_usd is not None]
            cost = sum(costs) if len(costs) == tasks else None
            summary.append((model, f"{sum(row.passed for row in own):,} of {tasks:,}", dollars(cost)))
        lines += [table(summary, "  "), f"Next: orchestrate tune {shlex.quote(str(path))}"]
    if run.status == "paused":
        lines.append(f"To try the rest: orchestrate resume {run.run}. Then `orchestrate tune` reads the journal.")
    return click.echo(plain("\n".join(lines)))
