"""Using a CLI's settings without letting anything change them."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from orchestrator.core.errors import CallError


def read_jsonc(path: Path) -> dict[str, Any]:
    """A settings file; empty if there is none."""
    return parse_jsonc(path.read_text("utf-8-sig", "replace"), str(path)) if path.is_file() else {}


def parse_jsonc(text: str, source: str) -> dict[str, Any]:
    """Settings that may hold comments and trailing commas."""
    import json5

    try:
        return dict(json5.loads(text.strip() or "{}"))
    except (ValueError, TypeError) as error:
        raise CallError(f"the settings in {source} are not a JSON object; mend them: {error}") from error


def mirror(real: Path, copy: Path, *, without: Collection[str]) -> Path:
    """Make a folder of links to what is in `real`, so that logins still work. `without` holds names or patterns."""
    copy.mkdir(parents=True, exist_ok=True)
    for entry in real.absolute().glob("*"):
        if not any(map(entry.match, without)):
            (copy / entry.name).symlink_to(entry)
    return copy
