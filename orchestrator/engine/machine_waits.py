"""Waiting out trouble on this machine, and pausing the run when it lasts.

A task keeps its slot while it waits, so that no more work is paid for than could then be committed and checked.
"""

from msgspec import Struct

from orchestrator.core.errors import MachineError
from orchestrator.core.waits import ANY_OUTAGE
from orchestrator.engine.protocols import Clock

# A disk that is still full after this long needs a person.
_DISK_SECONDS = 30.0
_LEAST_REST, _MOST_REST = 0.25, 3.0
# A call that is cut short this often may be what fills the disk.
_MOST_BILLED = 3


def patience_for_room(outlast: float) -> float:
    return outlast if outlast >= ANY_OUTAGE else min(outlast, _DISK_SECONDS)


class _Trouble(Struct):
    since: float
    billed: int = 0


class MachineWaits:
    """Trouble is waited out for `outlast` seconds, and for as long as other tasks are at work, which may end it."""

    def __init__(self, clock: Clock, outlast: float) -> None:
        self._clock = clock
        self._outlast = outlast
        # The tasks whose latest step met trouble.
        self.troubled: dict[str, _Trouble] = {}

    def count_billed(self, task: str) -> None:
        self._of(task).billed += 1

    def next_try(self, task: str, error: MachineError, at_work: int) -> float | None:
        """When to do the step again, or None to pause."""
        trouble, now = self._of(task), self._clock.now()
        lasted = now - trouble.since
        patience = patience_for_room(self._outlast) if error.kind == "disk" else self._outlast
        is_spent = lasted >= patience and len(self.troubled) >= at_work
        if is_spent or error.kind == "moved" or trouble.billed >= _MOST_BILLED:
            return None
        return now + min(max(lasted / 4, _LEAST_REST), _MOST_REST)

    def _of(self, task: str) -> _Trouble:
        return self.troubled.setdefault(task, _Trouble(self._clock.now()))
