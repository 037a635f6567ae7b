"""What goes to a browser: the package's files, and JSON with no secret in it."""

import os
from pathlib import Path

import msgspec

from orchestrator.core.secrets import Secrets

STATIC = Path(__file__).with_name("static")


def to_json(value: object) -> str:
    """A run redacts its own events, but the config, the settings and errors about them have been through no run."""
    secrets, text = Secrets(os.environ), msgspec.json.encode(value).decode()
    if secrets.redact(text) == text:
        return text
    return msgspec.json.encode(secrets.redact_all(msgspec.to_builtins(value))).decode()
