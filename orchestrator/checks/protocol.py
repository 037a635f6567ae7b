"""What each kind of check is given, and what its module provides."""

from collections.abc import Callable, Mapping
from typing import Protocol

from msgspec import Struct

from orchestrator.core.findings import Finding
from orchestrator.core.tasks import Check, Task


class CheckInput(Struct, frozen=True):
    """What a check looks at. `render` fills in a template with the task's variables."""

    output: str
    cwd: str
    env: Mapping[str, str]
    render: Callable[[str], str]
    # The task, for a function check that takes its item or its typed value.
    task: Task | None = None


class CheckKind(Protocol):
    def label(self, check: Check) -> str: ...

    def verify(self, check: Check, cwd: str) -> None: ...

    async def run(self, check: Check, given: CheckInput) -> Finding: ...
