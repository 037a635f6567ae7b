"""`orchestrate run --explore N`: try sampled tasks on every rung, and print what came of it."""

import shlex
from pathlib import Path
from typing import Any, NoReturn

import click

from orchestrator.cli.format import dollars, plain, print_json, table, warn
from orchestrator.cli.launch import in_terminal, orchestrator_for, own_options, raise_file_limit
from orchestrator.cli.main import EXIT_FAILED, EXIT_INTERRUPTED, EXIT_PAUSED
from orchestrator.core.workflows import Workflow
from orchestrator.project.root import Project
from orchestrator.tuning.explore import Explored
from orchestrator.tuning.trials import LabelledRow


def explore(workflow: Workflow, count: int, given: dict[str, Any]) -> NoReturn:
    """`given` are the values of `run_options`. A rejected trial is a result, so it does not fail the command."""
    orchestrator = orchestrator_for(given)
    raise_file_limit(given["concurrency"] or workflow.concurrency or 0)
    result, interrupted = in_terminal(
        orchestrator,
        lambda subscribers: orchestrator.explore(
            workflow, count, label=given["label"], reuse=given["reuse"], subscribers=subscribers, **own_options(given)
        ),
        given["log"],
        bool(given["temporal"]),
    )
    path = Path(given["out"] or Project.find().journal_path.with_name(f"outcomes-{result.run.run}.csv"))
    if result.rows and not given["out"]:
        result.write(path)
    for warning in result.warnings:
        warn(warning)
    _report(result, path if result.rows else None, given["as_json"])
    if interrupted or result.run.status == "paused":
        raise SystemExit(EXIT_INTERRUPTED if interrupted else EXIT_PAUSED)
    raise SystemExit(EXIT_FAILED if result.left_out else 0)


def _report(result: Explored, path: Path | None, as_json: bool) -> None:
    run, tasks = result.run, len(result.rows) // len(result.models)
    if as_json:
        head = {"run": run.run, "cost_usd": run.cost_usd, "table": path and str(path)}
        return print_json({**head, "models": result.models, "tasks": tasks, "left_out": result.left_out})

    lines = [f"Run {run.run} tried {tasks:,} tasks on every rung. It cost {dollars(run.cost_usd)}."]
    if path:
        labelled = isinstance(result.rows[0], LabelledRow)
        summary = [("model", *(("right", "wrong but accepted") if labelled else ("passed",)), "cost")]
        for model in result.models:
            own = [row for row in result.rows if row.model == model]
            costs = [row.cost_usd for row in own if row.cost_usd is not None]
            cost = sum(costs) if len(costs) == tasks else None
            counts = [f"{sum(row.passed for row in own):,} of {tasks:,}"]
            if labelled:
                counts.append(f"{sum(row.accepted > row.passed for row in own if isinstance(row, LabelledRow)):,}")
            summary.append((model, *counts, dollars(cost)))
        lines += [table(summary, "  "), f"Next: orchestrate tune {shlex.quote(str(path))}"]
    if run.status == "paused":
        lines.append("To try the rest, give the same command with --reuse, and with a larger --budget if need be.")
    return click.echo(plain("\n".join(lines)))
