"""Run AI agents unattended: start on a cheap model, check the work, go up a tier only when it fails."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from orchestrator.api import Orchestrator
    from orchestrator.chat.conversation import Conversation
    from orchestrator.core.calls import Backend, Call, Reply, Usage
    from orchestrator.core.errors import AccountError, CallError, InputError, JournalError, TransientError
    from orchestrator.core.tasks import Check, Rung, Task
    from orchestrator.engine.retries import Retries
    from orchestrator.project.resolve import resolve_model_for_tier
    from orchestrator.results.values import Run
    from orchestrator.routing.keys import is_valid_config_key
    from orchestrator.routing.tiers import next_tier

# Names load on first use, so that `orchestrate resolve` and the pytest plugin do not pay for the engine.
_HOMES = {
    "AccountError": "core.errors",
    "Backend": "core.calls",
    "Call": "core.calls",
    "CallError": "core.errors",
    "Check": "core.tasks",
    "Conversation": "chat.conversation",
    "InputError": "core.errors",
    "JournalError": "core.errors",
    "Orchestrator": "api",
    "Reply": "core.calls",
    "Retries": "engine.retries",
    "Run": "results.values",
    "Rung": "core.tasks",
    "Task": "core.tasks",
    "TransientError": "core.errors",
    "Usage": "core.calls",
    "is_valid_config_key": "routing.keys",
    "next_tier": "routing.tiers",
    "resolve_model_for_tier": "project.resolve",
}

__all__ = [
    "AccountError",
    "Backend",
    "Call",
    "CallError",
    "Check",
    "Conversation",
    "InputError",
    "JournalError",
    "Orchestrator",
    "Reply",
    "Retries",
    "Run",
    "Rung",
    "Task",
    "TransientError",
    "Usage",
    "is_valid_config_key",
    "next_tier",
    "resolve_model_for_tier",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
