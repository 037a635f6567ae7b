"""The endpoints for AUTO that this user has accepted. The record is in their state folder, not in a project."""

import os
import shlex
from hashlib import sha256
from pathlib import Path

from orchestrator.core.errors import InputError

VARIABLE = "ORCHESTRATOR_ACCEPT_ENDPOINT"


def is_accepted(endpoint: str) -> bool:
    return endpoint in os.environ.get(VARIABLE, "").split() or os.path.lexists(_record(endpoint))


def accept(endpoint: str) -> None:
    record = _record(endpoint)
    try:
        record.parent.mkdir(0o700, parents=True, exist_ok=True)
        record.write_text(f"{endpoint}\n")
    except OSError as error:
        raise InputError(
            f"cannot record the endpoint in {record.parent}: {error.strerror}. "
            f"Set XDG_STATE_HOME to a folder of yours, or {VARIABLE} to the endpoint."
        ) from None


def accept_command(endpoint: str) -> str:
    return f"orchestrate auto set {shlex.quote(f'endpoint={endpoint}')}"


def _record(endpoint: str) -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    # A relative path would be inside the project. The XDG specification says to ignore one.
    state = state if state.is_absolute() else Path.home() / ".local/state"
    return state / "orchestrator" / "endpoints" / sha256(endpoint.encode()).hexdigest()
