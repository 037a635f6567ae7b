"""The journal of the project that the current folder belongs to."""

from contextlib import suppress
from typing import TYPE_CHECKING

import click

from orchestrator.core.errors import InputError

if TYPE_CHECKING:
    from orchestrator.journal.store import Journal

run_argument = click.argument("run", required=False)


def open_journal() -> "Journal":
    from orchestrator.journal.store import Journal
    from orchestrator.project.root import Project

    return Journal(Project.find().journal_path)


def how_to_resume(journal: "Journal", run: str) -> str:
    """The subject of a sentence that says what goes on with the run."""
    from orchestrator.results.resuming import resume_with

    from_python = False
    # A run can be stopped before it has recorded its start.
    with suppress(InputError):
        from_python = journal.started(run).source is None
    return resume_with(run, from_python, quote="`")
