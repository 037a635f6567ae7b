"""`orchestrate resolve`: which model an agent gets, and why."""

import click

from orchestrator.cli.format import json_option, plain, print_json, table, warn
from orchestrator.core.errors import did_you_mean
from orchestrator.core.routes import Ladder


@click.command()
@click.argument("agent")
@click.option("--attempt", type=int, metavar="N", help="Show only this attempt; the first is 0.")
@click.option("--escalate", is_flag=True, help="Answer as for `run --escalate`.")
@json_option
def command(agent: str, attempt: int | None, escalate: bool, as_json: bool) -> None:
    """Show which model an agent gets at each attempt, and why."""
    from orchestrator.core.tasks import Task
    from orchestrator.project.agents import Agents
    from orchestrator.project.resolve import resolve_agent
    from orchestrator.project.root import Project

    project = Project.find()
    auto, note, models = None, None, []
    if project.settings.auto:
        from orchestrator.auto.reach import auto_models, auto_note, auto_of

        auto = auto_of(project)
    router, ladder = resolve_agent(project, agent, escalate, auto)
    if auto and (models := auto_models(router, Task(agent, agent))):
        note = f"{auto_note(router)}. A task of {agent} may start on {', '.join(models)}."
    for warning in router.config.warnings:
        warn(warning)
    if agent not in (known := Agents(project)):
        warn(f"there is no agent '{agent}'.{did_you_mean(agent, known)}")
    number = max(attempt or 0, 0)
    route = ladder.route(number)
    if as_json:
        found = {"attempt": number, "model": route.model, "effort": route.effort, "rule": route.rule}
        print_json(found | ({"auto_models": models} if models else {}))
        return
    if note:
        click.echo(f"{plain(note)}\n\nWithout a decision:")
    effort = f", effort {route.effort}" if route.effort else ""
    click.echo(table([[f"{agent}: {_named(route.model)} (rule {route.rule}{effort})"]]))
    if attempt is None:
        click.echo(f"\n{_rungs(ladder)}\n\n{_on_failure(ladder)}")
        for note in router.notes([Task(agent, agent)]) if agent in known else ():
            warn(note)


def _named(model: str) -> str:
    return model or "(none sent)"


def _rungs(ladder: Ladder) -> str:
    attempts = [str(number) for number in range(len(ladder.routes))]
    if not ladder.disabled and ladder.max_escalations >= len(attempts):
        attempts[-1] += f"-{ladder.max_escalations}"
    labelled = [*zip(attempts, ladder.routes, strict=True), *(("if limited", route) for route in ladder.fallbacks)]
    rows = [
        (label, route.tier or "-", _named(route.model), route.effort or "-", route.rule) for label, route in labelled
    ]
    return table([("attempt", "tier", "model", "effort", "rule"), *rows], indent="  ")


def _on_failure(ladder: Ladder) -> str:
    if ladder.disabled or not ladder.max_escalations:
        return f"A soft failure is not re-spawned: {ladder.disabled or 'it may make one attempt'}."
    times = "once" if ladder.max_escalations == 1 else f"up to {ladder.max_escalations} times"
    return f"A soft failure is re-spawned {times}."
