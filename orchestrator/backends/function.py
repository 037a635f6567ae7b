"""A user's own back end: a function, or any callable object, with whichever members of `Backend` it has."""

import inspect
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from orchestrator.core.calls import Backend, Call, Reply
from orchestrator.processes.threads import in_thread

# It returns text, a typed value or a `Reply`, or an awaitable of one.
Function = Callable[[Call], Any]

_SETTINGS = ("runtime", "reports_cost", "reports_usage", "enforces_budget", "edits_files", "keeps_connections")
# Each with the number of its arguments. A method of the same name that takes others is the object's own business.
_METHODS = {"check": 2, "most_usage": 1, "describe": 0, "aopen": 0, "aclose": 0}


class FunctionBackend(Backend):
    """A plain function runs in a thread, so that one that blocks can still time out and hold nothing else up."""

    # Only its replies can tell. A budget pauses the run if the first of them has no cost.
    reports_cost = True

    def __init__(self, function: Function) -> None:
        self.function = function
        self._is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
        # A lambda around a coroutine function shows itself at its first call, and needs no thread after that.
        self._awaits = False
        # Looked up without `__getattr__`, through which a mock would offer everything.
        for name in (*_SETTINGS, *_METHODS):
            if inspect.getattr_static(function, name, None) is not None:
                with suppress(TypeError, ValueError):
                    if name in _METHODS:
                        inspect.signature(getattr(function, name)).bind(*range(_METHODS[name]))
                    setattr(self, name, getattr(function, name))

    def __call__(self, call: Call, /) -> Coroutine[Any, Any, Any]:
        if call.asks_verdict:
            return self._call_asking(call)
        return self.function(call) if self._is_async else self._call_plain(call)

    async def _call_asking(self, call: Call) -> Any:
        reply = await (self.function(call) if self._is_async else self._call_plain(call))
        if isinstance(reply, str):
            return Reply(reply, was_asked=True)
        return replace(reply, was_asked=True) if isinstance(reply, Reply) else reply

    async def _call_plain(self, call: Call) -> Any:
        if self._awaits:
            reply = self.function(call)
        else:
            reply = await in_thread(self.function, call)
            self._awaits = inspect.isawaitable(reply)
        return await reply if inspect.isawaitable(reply) else reply

    def describe(self) -> str:
        return f"function {getattr(self.function, '__qualname__', type(self.function).__name__)}"
