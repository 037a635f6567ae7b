"""What the back ends for agent libraries share: an agent that fails has often been paid for some requests."""

from collections.abc import Callable, Mapping
from typing import Any

from orchestrator.core.calls import Call, Reply
from orchestrator.core.errors import CallError

# Gives further keywords of the library's own `run` for a call, such as its dependencies.
RunKeywords = Callable[[Call], Mapping[str, Any]]


def with_cost(error: Exception, spent: Reply) -> CallError:
    """Any other error, as from a tool. One of ours keeps its meaning, and the rest are hard failures."""
    if not isinstance(error, CallError):
        return CallError(f"{type(error).__name__}: {error}", spent=spent)
    error.spent = error.spent or spent
    return error
