"""The checks that call no model: a module for each kind, behind one protocol."""

from collections.abc import Callable, Mapping
from typing import Protocol

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from orchestrator.checks import command, files, function, matches, schema
from orchestrator.checks.command import rendered_command
from orchestrator.core.findings import Finding, one_line
from orchestrator.core.json_values import UnclearValueError, json_value
from orchestrator.core.tasks import Check

__all__ = ["CheckInput", "label", "rendered_command", "run_check", "verify_check"]


class CheckInput(Struct, frozen=True):
    """What a check looks at. `render` fills in a template with the task's variables."""

    output: str
    cwd: str
    env: Mapping[str, str]
    render: Callable[[str], str]


class Kind(Protocol):
    """What each module provides."""

    def label(self, check: Check) -> str: ...

    def verify(self, check: Check, cwd: str) -> None: ...

    async def run(self, check: Check, given: CheckInput) -> Finding: ...


_KINDS: dict[str, Kind] = {
    "command": command,
    "schema": schema,
    "matches": matches,
    "files": files,
    "function": function,
}


async def run_check(check: Check, given: CheckInput) -> Finding:
    """PASSED, or FLAG with what to fix. Raises `CallError` if the check cannot start.

    What a program or a function said is not cut here: half a secret would escape the caller's redaction.
    """
    finding = await _KINDS[check.kind].run(check, given)
    if check.schema is None or finding.verdict == "PASS":
        return finding
    try:
        value = json_value(given.output, check.schema)
    except UnclearValueError as error:
        wanted = msgspec.json.encode(check.schema).decode()
        return Finding(
            "FLAG", str(error), f"Fix this: {error}.\nReply with one JSON value that fits this schema: {wanted}"
        )
    # A journal may hold a reply that was stored with its fence, and has yet to be checked.
    return finding if value == given.output else await schema.run(check, replace(given, output=value))


def verify_check(check: Check, cwd: str) -> None:
    """Raise `InputError` now for a check that could only fail to start after an attempt had been paid for."""
    if check.agent is None:
        _KINDS[check.kind].verify(check, cwd)


def label(check: Check, redact: Callable[[str], str] = str) -> str:
    """A short name for people."""
    return one_line(redact(check.name or check.agent or _KINDS[check.kind].label(check)))
