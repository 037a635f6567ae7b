"""Telling a request that a server has lost from a model that ran out of time."""

from collections import Counter

import anyio

from orchestrator.backends.failures import UNCOUNTED
from orchestrator.core.calls import Call
from orchestrator.core.errors import TransientError
from orchestrator.core.tasks import Task

# A model that is only slow is as silent as a lost request, and each try may be billed.
_MOST_REPEATS = 2


class Stalls:
    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str, int]] = Counter()

    def raise_if_stalled(self, task: Task, call: Call) -> None:
        """For a call that has timed out. `on_timeout: escalate` asks for the next rung in place of a repeat."""
        if call.heard_at is None or task.on_timeout == "escalate":
            return
        if anyio.current_time() - call.heard_at < task.timeout / 2:
            return
        self._counts[key := (call.task, call.agent, call.attempt)] += 1
        if self._counts[key] <= _MOST_REPEATS:
            raise TransientError(f"the server was silent until the timeout of {task.timeout:g} s", spent=UNCOUNTED)
        del self._counts[key]
