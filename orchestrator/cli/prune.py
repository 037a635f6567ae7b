"""`orchestrate prune`: delete old runs."""

import time
from functools import partial
from pathlib import Path

import click

from orchestrator.cli.format import json_option, print_json
from orchestrator.cli.journal import how_to_resume, open_journal
from orchestrator.core.errors import InputError
from orchestrator.engine.batching.left_batches import uncollected


@click.command()
@click.argument("runs", nargs=-1)
@click.option("--older-than", type=click.FloatRange(0), metavar="DAYS", help="Runs last active before this.")
@click.option("--keep", type=click.IntRange(0), metavar="N", help="All but the newest N runs.")
@click.option("--unfinished", is_flag=True, help="Also paused and interrupted runs, which could still be resumed.")
@click.option("--abandon-batches", is_flag=True, help="Also runs with replies still to collect from a provider.")
@click.option("--dry-run", is_flag=True, help="List them, and delete nothing.")
@json_option
def command(
    runs: tuple[str, ...],
    older_than: float | None,
    keep: int | None,
    unfinished: bool,
    abandon_batches: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Delete runs from the journal, with their rejected and unfinished attempts. Their branches stay."""
    if not runs and older_than is None and keep is None:
        raise click.UsageError("Name the runs to delete, or give --older-than or --keep.")
    statuses = ("succeeded", "failed", *(("paused", "interrupted") if unfinished else ()))
    with open_journal() as journal:
        doomed = [journal.find(run) for run in runs] or [
            summary.run
            for summary in journal.runs()[keep:]
            if summary.status in statuses and summary.updated <= time.time() - (older_than or 0) * 86400
        ]
        doomed = list(dict.fromkeys(doomed))
        # A run in progress is refused for that.
        waiting = [run for run in doomed if not (abandon_batches or journal.is_live(run)) and uncollected(journal, run)]
        for run in waiting:
            advice = f"{how_to_resume(journal, run)} collects them, and --abandon-batches gives them up."
            said = f"{run} is kept, since it has paid calls in a provider's batch. {advice}"
            if runs:
                raise InputError(f"run {said}")
            click.echo(f"Run {said}", err=True)
            doomed.remove(run)
        root = str(Path(journal.path).parent.parent)
        for run in () if dry_run else doomed:
            journal.delete(run, first=partial(_remove_files, root, run))
    if as_json:
        print_json({"deleted": [] if dry_run else doomed, "selected": doomed})
    else:
        click.echo(
            "\n".join(f"{'Would delete' if dry_run else 'Deleted'} {run}" for run in doomed) or "Nothing to delete."
        )


def _remove_files(root: str, run: str) -> None:
    import anyio

    from orchestrator.core.errors import CallError, MachineError
    from orchestrator.engine.call_folders import CallFolders
    from orchestrator.git.repository import prune_worktrees
    from orchestrator.hooks.outbox import forget
    from orchestrator.project.root import Project

    CallFolders(root, run).remove()
    forget(Project(root).journal_path, run)
    try:
        anyio.run(prune_worktrees, root, run)
    except (CallError, MachineError) as error:
        raise click.ClickException(f"run {run} is not deleted: {error}") from None
