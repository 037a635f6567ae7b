"""The features that attach something to a task, under their keys in `Task.extras`. Each is imported on first use."""

from functools import cache
from importlib import import_module

from orchestrator.core.errors import InputError
from orchestrator.core.extensions import Extension

_HOMES = {
    "plan": "gsd.summary",
    "planning": "gsd.planner",
    "elsewhere": "gsd.elsewhere",
    "approval_note": "gsd.approval_note",
    "conversation": "chat.turns",
}


@cache
def extension(name: str) -> Extension:
    if name not in _HOMES:
        raise InputError(f"a task's `extras` has '{name}', which no feature reads.")
    found: Extension = import_module(f"orchestrator.{_HOMES[name]}").EXTENSION
    return found
