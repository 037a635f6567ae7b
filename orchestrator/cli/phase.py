"""`orchestrate phase`: run the plans of a GSD phase."""

from typing import Any

import click

from orchestrator.cli.do import agent_options
from orchestrator.cli.launch import launch, run_options


@click.command("phase")
@click.argument("number")
@click.option("--all", "everything", is_flag=True, help="Include the plans that are finished.")
@agent_options
@run_options
def command(number: str, everything: bool, setup: str | None, allow: tuple[str, ...], **options: Any) -> None:
    """Run the plans of a GSD phase, each gated on its own checks.

    NUMBER is the phase's number, such as 3 or 03.1, or its folder.
    """
    from orchestrator.project.phases import load_phase

    # The source records which plans are finished now, for a `resume` to go by.
    launch(dict(load_phase(".", number, everything, setup, allow).source or {}), **options)
