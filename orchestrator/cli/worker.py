"""`orchestrate worker`: lend this machine to runs on Temporal."""

import signal
from functools import partial

import click


@click.command()
@click.option("--temporal", "address", required=True, metavar="HOST:PORT", help="The Temporal server.")
@click.option("--concurrency", type=click.IntRange(1), default=8, show_default=True, help="Steps at once.")
def command(address: str, concurrency: int) -> None:
    """Perform the attempts and checks of runs on Temporal.

    Start it in a copy of the project, with the keys and programs that the workflows use. It runs the commands of any
    workflow that is sent to its task queue.
    """
    from orchestrator.cli.signals import GRACE, run_with_signals
    from orchestrator.project.root import Project
    from orchestrator.temporal.worker import serve

    work = partial(serve, address, Project.find().root, concurrency, partial(click.echo, err=True))
    # It spends some of that time telling the server about the steps that it has ended.
    run_with_signals(work, [signal.SIGINT, signal.SIGTERM], grace=2 * GRACE)
