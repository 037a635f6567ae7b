"""Which run in a journal is to be resumed, and with what workflow and options."""

from collections.abc import Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.core.errors import InputError
from orchestrator.core.events import Options, RunFinished
from orchestrator.core.workflows import Workflow
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.journal.store import Journal
from orchestrator.results.resuming import FORGOTTEN
from orchestrator.sources.load import load_source
from orchestrator.sources.matching import find_run
from orchestrator.sources.stored import StoredRun


class Earlier(Struct, frozen=True):
    """`cwd` is where the run was started, if its workflow was loaded again from there."""

    run: str
    workflow: Workflow
    options: Options
    cwd: str | None = None


def find_earlier(
    journal: Journal, run: str | None, draft: PreparedRun | None, inputs: Mapping[str, str], retry_failed: bool
) -> Earlier:
    """`draft` holds the tasks that the caller gave. Without it the run's source is loaded, under `inputs`."""
    run = find_run(journal, draft) if draft and run is None else journal.find(run)
    started = journal.started(run)
    if draft is None:
        stored = StoredRun(run, started, journal.path.absolute().parent.parent)
        source = stored.source(inputs, (event for _, event in journal.events(run)))
        return Earlier(run, load_source(source, stored.cwd), stored.options, stored.cwd)

    if started.needs.keys().isdisjoint(draft.needs):
        raise InputError(f"run {run} ({started.name}) has none of these tasks. Leave out `run=` to find theirs.")
    if journal.is_detached(run) and draft.options.temporal != started.options.temporal:
        raise InputError(
            f"Temporal may still be driving run {run}. Attach to it with `temporal='{started.options.temporal}'`."
        )
    if started.options.temporal and not (draft.options.temporal or retry_failed) and _lacks_events(journal, run):
        raise InputError(
            f"Temporal has no record of the last work of run {run}, which may have been paid for. "
            "To pay for it again, give `retry_failed=True`."
        )
    # Finding the run has read from the items that can be read only once.
    read = {task.name: task for task in draft.tasks if isinstance(task.for_each, Iterator)}
    workflow = replace(draft.workflow, tasks=[read.get(task.name, task) for task in draft.workflow.tasks])
    return Earlier(run, workflow, replace(started.options, temporal=None, remote=None))


def _lacks_events(journal: Journal, run: str) -> bool:
    reasons = [event.reason for _, event in journal.events(run, kind=RunFinished) if type(event) is RunFinished]
    return reasons[-1:] == [FORGOTTEN]
