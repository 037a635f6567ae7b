"""Run AI agents unattended: start on a cheap model, check the work, go up a tier only when it fails."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from orchestrator.api import Orchestrator, RunHandle
    from orchestrator.backends.openai_agent import OpenAIAgentsBackend as OpenAIAgentsBackend
    from orchestrator.backends.pydantic_agent import PydanticAIBackend as PydanticAIBackend
    from orchestrator.chat.conversation import Conversation
    from orchestrator.core.calls import Backend, Call, Reply, Usage
    from orchestrator.core.errors import (
        AccountError,
        CallError,
        InputError,
        JournalError,
        OutputError,
        PausedError,
        TransientError,
    )
    from orchestrator.core.tasks import Check, Rung, Task
    from orchestrator.engine.retries import Retries
    from orchestrator.hooks.hook import Hook
    from orchestrator.project.resolve import resolve_model_for_tier
    from orchestrator.results.values import Attempt, CheckResult, Run, TaskResult
    from orchestrator.routing.keys import is_valid_config_key
    from orchestrator.routing.tiers import next_tier

# Names load on first use, so that `orchestrate resolve` and the pytest plugin do not pay for the engine.
_HOMES = {
    "AccountError": "core.errors",
    "Attempt": "results.values",
    "Backend": "core.calls",
    "Call": "core.calls",
    "CallError": "core.errors",
    "Check": "core.tasks",
    "CheckResult": "results.values",
    "Conversation": "chat.conversation",
    "Hook": "hooks.hook",
    "InputError": "core.errors",
    "JournalError": "core.errors",
    "OpenAIAgentsBackend": "backends.openai_agent",
    "Orchestrator": "api",
    "OutputError": "core.errors",
    "PausedError": "core.errors",
    "PydanticAIBackend": "backends.pydantic_agent",
    "Reply": "core.calls",
    "Retries": "engine.retries",
    "Run": "results.values",
    "RunHandle": "api",
    "Rung": "core.tasks",
    "Task": "core.tasks",
    "TaskResult": "results.values",
    "TransientError": "core.errors",
    "Usage": "core.calls",
    "is_valid_config_key": "routing.keys",
    "next_tier": "routing.tiers",
    "resolve_model_for_tier": "project.resolve",
}

# The two back ends for agent libraries are left out, so that `import *` needs neither library.
__all__ = [
    "AccountError",
    "Attempt",
    "Backend",
    "Call",
    "CallError",
    "Check",
    "CheckResult",
    "Conversation",
    "Hook",
    "InputError",
    "JournalError",
    "Orchestrator",
    "OutputError",
    "PausedError",
    "Reply",
    "Retries",
    "Run",
    "RunHandle",
    "Rung",
    "Task",
    "TaskResult",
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
