"""Steering a project's runs from outside, wherever they are being driven."""

from collections.abc import Mapping
from typing import Any

from orchestrator.core.errors import InputError, JournalError
from orchestrator.journal.store import Journal
from orchestrator.project.gsd_config import set_config_values
from orchestrator.project.root import Project


def stop_run(journal: Journal, run: str, now: bool = False) -> None:
    if journal.is_detached(run):
        from orchestrator.temporal.detached import stop

        stop(journal, run, now)
    else:
        journal.stop(run, now)


def approve_task(journal: Journal, run: str, task: str, note: str = "") -> bool:
    """Whether the run goes on with the task by itself, as opposed to needing `resume`."""
    if journal.is_detached(run):
        from orchestrator.temporal.detached import approve

        return approve(journal, run, task, note)
    journal.approve(run, task, note)
    return journal.is_live(run)


def set_config(project: Project, values: Mapping[str, Any]) -> list[str]:
    """Write config keys, and return a message for each run that the change could not be sent to.

    A run that is driven from this machine reads the file itself.
    """
    set_config_values(project, values)
    if not project.journal_path.exists():
        return []
    unreached = []
    try:
        with Journal(project.journal_path) as journal:
            for run in [summary.run for summary in journal.runs() if summary.status == "detached"]:
                from orchestrator.temporal.detached import send_config

                try:
                    send_config(journal, run, project)
                except InputError as error:
                    unreached.append(str(error))
    except JournalError as error:
        unreached.append(f"the config was written, but no run on Temporal could be looked for: {error}")
    return unreached
