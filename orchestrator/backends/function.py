"""A Python function as a back end."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from orchestrator.core.calls import Backend, Call, Reply
from orchestrator.processes.threads import in_thread

Function = Callable[[Call], Awaitable[Reply | str] | Reply | str]


class FunctionBackend(Backend):
    """A plain function runs in a thread, so that one that blocks can still time out and hold nothing else up."""

    # Only its replies can tell. A budget pauses the run if the first of them has no cost.
    reports_cost = True

    def __init__(self, function: Function) -> None:
        self._function = function
        self._is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
        # A lambda around a coroutine function shows itself at its first call, and needs no thread after that.
        self._awaits = False

    def __call__(self, call: Call, /) -> Coroutine[Any, Any, Reply | str]:
        return self._function(call) if self._is_async else self._call_plain(call)  # type: ignore[return-value]

    async def _call_plain(self, call: Call) -> Reply | str:
        if self._awaits:
            reply = self._function(call)
        else:
            reply = await in_thread(self._function, call)
            self._awaits = inspect.isawaitable(reply)
        return await reply if inspect.isawaitable(reply) else reply

    def describe(self) -> str:
        return f"function {getattr(self._function, '__qualname__', type(self._function).__name__)}"
