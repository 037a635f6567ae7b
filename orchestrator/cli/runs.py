"""`orchestrate runs`: the project's runs."""

import click

from orchestrator.cli.format import dollars, json_option, print_json, table, tally, when
from orchestrator.cli.journal import open_journal
from orchestrator.project.root import Project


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
        rows = [(r.run, r.name, when(r.started), r.status, dollars(r.cost_usd), tally(r.counts)) for r in runs]
        click.echo(table([("run", "workflow", "started", "status", "cost", "tasks"), *rows]))
