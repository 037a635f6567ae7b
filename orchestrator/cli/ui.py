"""`orchestrate ui`: the dashboard."""

import json
import os

import click

from orchestrator.cli.format import json_option, plain


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="[default: 7345, or any that is free]")
@click.option("--table", metavar="FILE", help="A table of outcomes, as for `tune`, whose frontier to show.")
@json_option
def command(port: int | None, table: str | None, as_json: bool) -> None:
    """Watch and steer this project's runs in a browser."""
    # As for `tune`, before numpy loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from orchestrator.project.root import Project
    from orchestrator.web.frontier import TunedTable
    from orchestrator.web.server import serve

    project, tuned = Project.find(), None
    if table is not None:
        from orchestrator.tuning.outcomes import read_outcomes
        from orchestrator.tuning.tune import tune

        outcomes = read_outcomes(table)
        tuned = TunedTable(outcomes, tune(outcomes))

    def announce(url: str) -> None:
        click.echo(plain(f"The dashboard of {project.root} is at this address, until Ctrl-C:"), err=True)
        click.echo(json.dumps({"url": url}) if as_json else url)

    serve(project, port, tuned, announce)
