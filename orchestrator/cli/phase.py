"""`orchestrate phase`: plan, run and complete GSD phases."""

from contextlib import chdir
from pathlib import Path
from typing import Any

import click

from orchestrator.cli.do import agent_options
from orchestrator.cli.format import warn
from orchestrator.cli.launch import launch, run_options
from orchestrator.core.errors import InputError


@click.command("phase")
@click.argument("number")
@click.option("--through", metavar="NUMBER", help="Go on to this phase, under one budget and on one branch.")
@click.option("--wave", type=click.IntRange(0), metavar="N", help="Run only the plans of this wave.")
@click.option("--all", "everything", is_flag=True, help="Include the plans that are finished.")
@agent_options
@run_options
def command(
    number: str,
    through: str | None,
    wave: int | None,
    everything: bool,
    setup: str | None,
    allow: tuple[str, ...],
    **options: Any,
) -> None:
    """Run the plans of a GSD phase, each gated on its own checks. A phase with no plans is planned first.

    NUMBER is the phase's number, such as 3 or 03.1, or its folder.
    """
    from orchestrator.gsd.phase import load_phase
    from orchestrator.project.root import Project

    if options["limit"] is not None:
        raise InputError("--limit is for batches, and a phase has none. To run part of a phase, use --wave N.")
    preview = options["dry_run"] or options["mermaid"]
    # The source records which plans are finished now, for a `resume` to go by.
    source = load_phase(".", number, everything, setup, allow, through=through, wave=wave, preview=preview).source or {}
    if why := _why_no_escalation(options["escalate"]):
        warn(f"escalation is off, so a plan that fails its gate gets no second attempt: {why}.")
    options |= {name: str(Path(options[name]).absolute()) for name in ("out", "log") if options[name]}
    # A plan's paths and commands start from the project's root.
    with chdir(Project.find().root):
        launch(source, **options)


def _why_no_escalation(escalate: bool) -> str | None:
    from orchestrator.core.tasks import DEFAULT_AGENT, Task
    from orchestrator.project.agents import Agents
    from orchestrator.project.catalog import load_catalog
    from orchestrator.project.gsd_config import load_config
    from orchestrator.project.root import Project
    from orchestrator.routing.router import Router

    router = Router(load_config(Project.find()), load_catalog(), Agents(None), {}, escalate)
    ladder = router.ladder(Task("", DEFAULT_AGENT))
    return ladder.disabled or (None if ladder.max_escalations else "dynamic_routing.max_escalations is 0")


# It is taken only so that it can be refused with advice.
for _option in command.params:
    if isinstance(_option, click.Option) and _option.name == "limit":
        _option.hidden = True
