"""`orchestrate runs`: the project's runs."""

import click

from orchestrator.cli.format import dollars, json_option, print_json, table, tally, when
from orchestrator.cli.journal import open_journal
from orchestrator.journal.records import Summary
from orchestrator.project.root import Project
from orchestrator.results.words import at_least


@click.command()
@json_option
def command(as_json: bool) -> None:
    """List the project's runs, newest first."""
    runs = []
    if Project.find().journal_path.exists():
        with open_journal() as journal:
            runs = journal.runs()
    if as_json:
        print_json(runs)
    elif not runs:
        click.echo("No runs yet. Start one with `orchestrate run FILE`.")
    else:
        rows = [(r.run, r.name, when(r.started), _status(r), _cost(r), tally(r.counts)) for r in runs]
        click.echo(table([("run", "workflow", "started", "status", "cost", "tasks"), *rows]))


def _status(run: Summary) -> str:
    status = "stopping" if run.stopping and run.status == "running" else run.status
    return status + (f", {run.waiting:,} waiting for you" if run.waiting else "")


def _cost(run: Summary) -> str:
    """A run that no process is recording may have made calls since."""
    is_partial = run.unpriced_calls or run.status in ("interrupted", "detached")
    return at_least(run.known_cost_usd) if is_partial and run.known_cost_usd else dollars(run.cost_usd)
