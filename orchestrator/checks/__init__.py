"""The checks that call no model: a module for each kind, behind one protocol."""

from collections.abc import Callable

from orchestrator.checks import command, files, function, matches, schema
from orchestrator.checks.command import rendered_command
from orchestrator.checks.protocol import CheckInput, CheckKind
from orchestrator.core.errors import InputError
from orchestrator.core.findings import Finding, one_line
from orchestrator.core.signals import signal_label
from orchestrator.core.tasks import SIGNALS, Check

__all__ = ["CheckInput", "label", "rendered_command", "run_check", "verify_check"]

_KINDS: dict[str, CheckKind] = {
    "command": command,
    "schema": schema,
    "matches": matches,
    "files": files,
    "function": function,
}


async def run_check(check: Check, given: CheckInput) -> Finding:
    """PASSED, or FLAG with what to fix. Raises `CallError` if the check cannot start.

    Output is not truncated here, because the caller's redaction would miss a secret that was cut in two.
    """
    return await _KINDS[check.kind].run(check, given)


def verify_check(check: Check, cwd: str, has_item: bool = False) -> None:
    """Raise `InputError` now for a check that could only fail to start after an attempt had been paid for."""
    if check.kind in _KINDS:
        _KINDS[check.kind].verify(check, cwd)
    if check.function and not has_item and function.takes_item(check.function):
        raise InputError(
            f"the check {label(check)} must take one argument, the reply: this task has no item to give it."
        )


def label(check: Check, redact: Callable[[str], str] = str) -> str:
    """A short name for people."""
    own = check.name or check.agent
    return one_line(redact(own or (signal_label(check) if check.kind in SIGNALS else _KINDS[check.kind].label(check))))
