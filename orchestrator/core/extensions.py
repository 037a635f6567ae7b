"""How a feature built on the engine takes part in a task's attempts."""

from collections.abc import Sequence
from typing import Any

from orchestrator.core.calls import Call
from orchestrator.core.findings import Finding


class Extension:
    """Each method is given the value under the extension's name in `Task.extras`, and concerns the producer alone."""

    def prepare_call(self, value: Any, call: Call, /) -> None:
        """Add to a call before it is sent."""

    def review(self, value: Any, call: Call, /) -> Finding | None:
        """What stands against a reply that has no fault of its own. It is never evidence for one."""
        return None

    def report_files(self, value: Any, /) -> Sequence[str]:
        """Globs of the files in which the agent reports on its work. Writing only those changes nothing."""
        return ()
