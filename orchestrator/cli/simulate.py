"""`orchestrate simulate`: what a workflow would do, with no model called and no program run."""

import gc
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from orchestrator.cli.format import counted, dollars, json_option, plain, print_json, table, warn
from orchestrator.cli.run import input_option, parse_inputs
from orchestrator.core.events import Options

if TYPE_CHECKING:
    from orchestrator.simulation.results import Result


@click.command("simulate")
@click.argument("file")
@click.option("--scenario", default="typical", show_default=True, metavar="FILE|NAME", help="The world to run in.")
@click.option("--runs", type=click.IntRange(1), metavar="N", help="Runs of each config: 1,000, fewer past 20 tasks.")
@click.option("--seed", type=int, default=0, metavar="S", help="The same seed gives the same output.")
@click.option(
    "--config", "files", multiple=True, metavar="FILE", help="Also try this config, laid over the workflow's."
)
@click.option("--ladder", "ladders", multiple=True, metavar="A,B,C", help="Also try every task on this ladder.")
@click.option("--no-baselines", is_flag=True, help="Leave out always-cheapest and always-strongest.")
@input_option
@click.option("--escalate", is_flag=True, help="As for `run`, like the options below.")
@click.option("--fail-fast", is_flag=True)
@click.option("--budget", "budget_usd", type=float, metavar="USD")
@click.option("--deadline", type=float, metavar="SECONDS")
@click.option("--concurrency", type=int, metavar="N")
@click.option("--wait", is_flag=True)
@click.option("--limit", type=click.IntRange(0), metavar="N")
@json_option
def command(
    file: str,
    scenario: str,
    runs: int | None,
    seed: int,
    files: tuple[str, ...],
    ladders: tuple[str, ...],
    no_baselines: bool,
    inputs: tuple[str, ...],
    as_json: bool,
    **given: Any,
) -> None:
    """Compare configs on made-up models, spending nothing.

    These scenarios are built in: typical, hard, sloppy-checks, flaky, storm, outage and kill-switch.
    """
    from orchestrator.project.catalog import load_catalog
    from orchestrator.project.root import Project
    from orchestrator.simulation.scenario import load_scenario
    from orchestrator.simulation.simulate import simulate
    from orchestrator.simulation.variants import Variant, baselines, config_file, ladder_config
    from orchestrator.workflow.load import load_workflow

    cwd, project = str(Path.cwd()), Project.find()
    workflow, world = load_workflow(file, parse_inputs(inputs), cwd), load_scenario(scenario)
    configs = [Variant("as configured"), *map(config_file, files), *map(ladder_config, ladders)]
    configs += [] if no_baselines else baselines(world, load_catalog(project.settings))
    # Runs make many short-lived objects and few cycles, so the collector need not look often.
    gc.set_threshold(100_000)
    options = Options(**{name: value for name, value in given.items() if name in Options.__struct_fields__})
    found = simulate(workflow, world, configs, options, cwd, project, runs, seed)
    for warning in found.warnings:
        warn(warning)
    if as_json:
        return print_json(found)

    click.echo(plain(f"{workflow.name}: {counted(found.runs, 'run')} of {counted(found.tasks, 'task')}, seed {seed}"))
    click.echo(plain(f"{scenario}: {world.description}".removesuffix(": ")) + "\n")
    click.echo(table(zip(_HEADINGS, *map(_column, found.configs), strict=True)))
    *others, last = found.configs
    if others:
        click.echo(f"\nAgainst {plain(last.name)}, on the same tasks and the same luck (95% intervals):")
        click.echo(table(map(_comparison, others), indent="  "))
    return None


_HEADINGS = (
    *("", "", "runs succeeded", "runs paused", "tasks done right", "wrong work accepted", "attempts a task"),
    *("cost, mean", "cost, median", "cost, 95th", "cost a right task", "duration, median", "duration, 95th"),
)


def _column(result: "Result") -> list[str]:
    rates = (result.success_rate, result.paused_rate, result.right_rate, result.wrong_accepted)
    cost, each = result.cost_usd, result.cost_per_right_task
    return [
        result.name,
        f"{result.ladder[0]}, once" if len(result.ladder) == 1 else "",
        *(f"{rate:.1%}" for rate in rates),
        f"{result.attempts_per_task:.2f}",
        *map(dollars, (cost.mean, cost.median, cost.p95)),
        "-" if each is None else dollars(each),
        *map(_duration, (result.seconds.median, result.seconds.p95)),
    ]


def _comparison(result: "Result") -> tuple[str, str, str]:
    cost, right = result.extra_cost_usd, result.extra_right_rate
    money = dollars(abs(cost.mean)) + ("" if cost.margin is None else f" ± {dollars(cost.margin)}")
    points = f"{100 * right.mean:+.1f}" + ("" if right.margin is None else f" ± {100 * right.margin:.1f}")
    return result.name, f"{money} {'dearer' if cost.mean > 0 else 'cheaper'} a run", f"{points} points done right"


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.3g} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"
