"""`orchestrate resume`: go on with a run from where it stopped."""

from typing import Any

import click

from orchestrator.cli.journal import run_argument
from orchestrator.cli.launch import orchestrator_for, own_options, run_and_exit, steering_options
from orchestrator.cli.run import input_option, parse_inputs


@click.command()
@run_argument
@click.option("--retry-failed", is_flag=True, help="Give failed and exhausted tasks a fresh start.")
@click.option("--no-limit", is_flag=True, help="After a trial with --limit, go on with the other items.")
@click.option("--allow", multiple=True, metavar="RULE", help="Grant coding agents a tool that they were denied.")
@input_option
@steering_options
def command(run: str | None, retry_failed: bool, no_limit: bool, inputs: tuple[str, ...], **given: Any) -> None:
    """Go on with a run, the latest by default. Finished work is not paid for again."""
    orchestrator, options = orchestrator_for(given), own_options({**given, "inputs": parse_inputs(inputs)})
    prepared = orchestrator.prepare_resume(run=run, retry_failed=retry_failed, no_limit=no_limit, **options)
    run_and_exit(orchestrator, prepared, given)
