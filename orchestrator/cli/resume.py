"""`orchestrate resume`: go on with a run from where it stopped."""

from typing import Any

import click
from msgspec.structs import replace

from orchestrator.cli.journal import open_journal, run_argument
from orchestrator.cli.launch import conduct, options_of, plan_for, steering_options
from orchestrator.cli.run import input_option, parse_inputs
from orchestrator.sources.stored import StoredRun


@click.command()
@run_argument
@click.option("--retry-failed", is_flag=True, help="Give failed and exhausted tasks a fresh start.")
@click.option("--no-limit", is_flag=True, help="After a trial with --limit, go on with the other items.")
@click.option("--allow", multiple=True, metavar="RULE", help="Grant coding agents a tool that they were denied.")
@input_option
@steering_options
def command(
    run: str | None, retry_failed: bool, no_limit: bool, allow: tuple[str, ...], inputs: tuple[str, ...], **given: Any
) -> None:
    """Go on with a run, the latest by default. Finished work is not paid for again."""
    with open_journal() as journal:
        run = journal.find(run)
        earlier = StoredRun(run, journal.started(run), journal.path.parent.parent)
        source = earlier.source(parse_inputs(inputs), (event for _, event in journal.events(run)))
    options = earlier.options.updated(options_of({**given, "allow": (*earlier.options.allow, *allow)}))
    plan = plan_for(source, replace(options, limit=None) if no_limit else options, earlier.cwd)
    conduct(plan, given["as_json"], given["log"], journal=journal.path, resume=run, retry_failed=retry_failed)
