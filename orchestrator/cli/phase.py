"""`orchestrate phase`: run the plans of a GSD phase."""

from contextlib import chdir
from pathlib import Path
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
    from orchestrator.gsd.phase import load_phase
    from orchestrator.project.root import Project

    # The source records which plans are finished now, for a `resume` to go by.
    source = load_phase(".", number, everything, setup, allow).source or {}
    options |= {name: str(Path(options[name]).absolute()) for name in ("out", "log") if options[name]}
    # A plan's paths and commands start from the project's root.
    with chdir(Project.find().root):
        launch(source, **options)
