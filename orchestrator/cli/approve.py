"""`orchestrate approve`: answer a task that waits for a person."""

import click

from orchestrator.cli.format import plain
from orchestrator.cli.journal import how_to_resume, open_journal
from orchestrator.cli.launch import orchestrator_for


@click.command()
@click.argument("run")
@click.argument("task")
@click.option("--note", default="", metavar="TEXT", help="Your answer, which the agent is shown.")
def command(run: str, task: str, note: str) -> None:
    """Answer a task that waits for a person."""
    with open_journal() as journal:
        run = journal.find(run)
        resume = how_to_resume(journal, run)
    going = orchestrator_for().approve(task, note, run)
    then = "The run goes on with it." if going else f"{resume} goes on with it."
    click.echo(plain(f"Approved {task}. {then}"))
