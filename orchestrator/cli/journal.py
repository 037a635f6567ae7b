"""The journal of the project that the current folder belongs to."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from orchestrator.journal.store import Journal

run_argument = click.argument("run", required=False)


def open_journal() -> "Journal":
    from orchestrator.journal.store import Journal
    from orchestrator.project.root import Project

    return Journal(Project.find().journal_path)
