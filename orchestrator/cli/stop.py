"""`orchestrate stop`: pause a run from another terminal."""

import click

from orchestrator.cli.journal import open_journal, run_argument
from orchestrator.cli.launch import orchestrator_for


@click.command()
@run_argument
@click.option("--now", is_flag=True, help="End the attempts in flight instead of letting them finish.")
def command(run: str | None, now: bool) -> None:
    """Pause a run in progress, the latest by default."""
    with open_journal() as journal:
        live = next((summary.run for summary in journal.runs() if summary.status in ("running", "detached")), None)
        run = journal.find(run or live)
    orchestrator_for().stop(now, run)
    when = "now" if now else "once its attempts in flight have finished"
    click.echo(f"Run {run} stops {when}. `orchestrate resume {run}` goes on.")
