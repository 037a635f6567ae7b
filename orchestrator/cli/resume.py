"""`orchestrate resume`: go on with a run from where it stopped."""

import os
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from orchestrator.cli.journal import open_journal, run_argument
from orchestrator.cli.launch import conduct, options_of, plan_for, steering_options
from orchestrator.core.errors import InputError
from orchestrator.core.secrets import Secrets


@click.command()
@run_argument
@click.option("--retry-failed", is_flag=True, help="Give failed and exhausted tasks a fresh start.")
@click.option("--no-limit", is_flag=True, help="After a trial with --limit, go on with the other items.")
@click.option("--allow", multiple=True, metavar="RULE", help="Grant coding agents a tool that they were denied.")
@steering_options
def command(run: str | None, retry_failed: bool, no_limit: bool, allow: tuple[str, ...], **given: Any) -> None:
    """Go on with a run, the latest by default. Finished work is not paid for again."""
    with open_journal() as journal:
        run = journal.find(run)
        started = journal.started(run)
    if started.source is None:
        raise InputError(
            f"run {run} ({started.name}) has no workflow to read again. One that was started from Python is resumed "
            "there, with `Orchestrator.resume`; a conversation cannot be. `orchestrate runs` lists the others."
        )

    def here(path: str) -> str:
        """A project that has been moved or copied takes its journal with it, and must not work in the old place."""
        inside = Path(path).is_relative_to(started.root)
        return str(journal.path.parent.parent / Path(path).relative_to(started.root)) if inside else path

    options = replace(started.options, out=started.options.out and here(started.options.out))
    options = options.updated(options_of({**given, "allow": (*options.allow, *allow)}))
    source = Secrets(os.environ).restore_all(started.source)
    if "path" in source:
        source["path"] = here(source["path"])
    plan = plan_for(source, replace(options, limit=None) if no_limit else options, here(started.cwd))
    conduct(plan, given["as_json"], given["log"], journal=journal.path, resume=run, retry_failed=retry_failed)
