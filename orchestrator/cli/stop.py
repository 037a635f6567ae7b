"""`orchestrate stop`: pause a run from another terminal."""

import time

import click
from msgspec.structs import replace

from orchestrator.cli.journal import how_to_resume, open_journal, run_argument
from orchestrator.cli.launch import orchestrator_for
from orchestrator.core.errors import InputError
from orchestrator.core.events import ProviderBatch
from orchestrator.engine.batching.left_batches import cancel_left, uncollected
from orchestrator.journal.store import Journal


@click.command()
@run_argument
@click.option("--now", is_flag=True, help="End the attempts in flight, and cancel the run's provider batches.")
def command(run: str | None, now: bool) -> None:
    """Pause a run in progress, the latest by default."""
    with open_journal() as journal:
        live = next((summary.run for summary in journal.runs() if summary.status in ("running", "detached")), None)
        run = journal.find(run or live)
        left = [] if journal.is_live(run) else _going_on(journal, run)
        if left and journal.started(run).source is None:
            how = "To cancel them, resume it in the program that started it, and stop it with `now=True`."
            raise InputError(f"run {run} is not running, but has batches with the provider. {how}")
        resume = how_to_resume(journal, run)
    if left and now:
        return _cancel(run, left)
    if left:
        raise InputError(f"run {run} is not running, but has batches with the provider. `stop --now` cancels them.")
    orchestrator_for().stop(now, run)
    when = "now" if now else "once its attempts in flight have finished"
    click.echo(f"Run {run} stops {when}. {resume} goes on.")
    return None


def _going_on(journal: Journal, run: str) -> list[ProviderBatch]:
    return [note for note in uncollected(journal, run) if note.state != "ended"]


def _cancel(run: str, left: list[ProviderBatch]) -> None:
    import anyio

    try:
        prepared = orchestrator_for().prepare_resume(run=run)
    except InputError as error:
        names = ", ".join(note.id or note.model for note in left)
        raise InputError(f"cannot cancel {names}, since the run's back ends cannot be loaded: {error}") from None
    faults = []
    with open_journal() as journal, journal.amending(run) as record:
        # Read again, since a resume may have come and gone meanwhile.
        for note in _going_on(journal, run):
            if fault := anyio.run(cancel_left, prepared, note):
                faults.append(f"batch {note.id or f'for {note.model}'} is not cancelled: {fault.rstrip('.')}.")
            else:
                record(replace(note, time=time.time(), cancelled=True))
                click.echo(f"Batch {note.id} starts no more calls.")
    click.echo(f"`orchestrate resume {run}` collects what was answered, and goes on.")
    if faults:
        raise click.ClickException("\n".join(faults))
