"""The tasks that a name on a command line stands for."""

from collections.abc import Iterable

from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.core.tasks import batch_of


def tasks_named(wanted: str, run: str, names: Iterable[str], declared: Iterable[str]) -> list[str]:
    """That task, or that batch's items."""
    if chosen := [name for name in names if wanted in (name, batch_of(name))]:
        return chosen
    raise InputError(f"run {run} has no task '{wanted}'.{did_you_mean(wanted, declared)}")
