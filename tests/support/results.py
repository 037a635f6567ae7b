"""Comparing a run with what its journal holds."""

from msgspec.structs import replace


def without_items(run):
    return {name: replace(result, item=None) for name, result in run.tasks.items()}
