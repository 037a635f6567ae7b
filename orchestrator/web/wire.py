"""What goes to a browser: the package's files, and JSON with no secret in it."""

import os
from pathlib import Path

import msgspec

from orchestrator.core.secrets import Secrets

STATIC = Path(__file__).with_name("static")


def to_json(value: object) -> bytes:
    """Redacts secrets. A run has done so for its events, but not for the config, the settings or errors about them."""
    secrets, encoded = Secrets(os.environ), msgspec.json.encode(value)
    if not (secrets.reach and secrets.spans(encoded.decode())):
        return encoded
    return msgspec.json.encode(secrets.redact_all(msgspec.to_builtins(value)))
