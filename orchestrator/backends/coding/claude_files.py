"""The files that Claude Code makes outside its scratch folder: its transcript, and its sandbox's placeholders."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

from orchestrator.backends.coding.grants import Grants
from orchestrator.backends.coding.prompts import folders_down_to

# While a command runs on Linux, the sandbox holds each of these names that is free with an empty file or folder.
_PLACEHOLDERS = (
    *(".bash_profile", ".bashrc", ".gitconfig", ".gitmodules", ".idea", ".mcp.json", ".profile", ".ripgreprc"),
    *(".vscode", ".zprofile", ".zshrc"),
    *(f".claude/{name}" for name in ("agents", "commands", "hooks", "launch.json", "loop.md", "output-styles")),
    *(f".claude/{name}" for name in ("routines", "scheduled_tasks.json", "settings.json", "settings.local.json")),
    *(".claude/skills", ".claude/workflows", ".claude/.cc-writes", ".claude"),
)


def new_transcript(folder: Path) -> Path:
    """The CLI writes to a file of our choosing only when it resumes that file, which must hold a message."""
    session = str(uuid4())
    first = {
        "type": "user",
        "uuid": str(uuid4()),
        "parentUuid": None,
        "sessionId": session,
        "timestamp": datetime.now(UTC).isoformat(),
        "isSidechain": False,
        "isMeta": True,
        "message": {"role": "user", "content": "Your task follows."},
    }
    (file := folder / f"{session}.jsonl").write_text(json.dumps(first) + "\n")
    return file


def without_costs(file: Path) -> Path:
    """Otherwise it adds earlier tries to its totals, and counts them against this try's budget."""
    with file.open("rb") as old, (copy := file.with_suffix(".new")).open("wb") as new:
        new.writelines(line for line in old if line.endswith(b"\n") and not line.startswith(b'{"type":"cost-state"'))
    return copy.replace(file)


@contextmanager
def placeholders_hidden(grants: Grants, note: Path) -> Iterator[None]:
    """Keep placeholders out of the work. `git add -A` fails on them, and a CLI that is killed leaves them behind.

    `note` lists the names that were free, for the try that follows a crash.
    """
    top = grants.tree or grants.cwd
    with suppress(FileNotFoundError, ValueError):
        _remove_empty(top, json.loads(note.read_bytes()))
    folders = folders_down_to(grants.cwd) if grants.tree else [top]
    places = (folder / name for folder in folders for name in _PLACEHOLDERS)
    free = [os.path.relpath(place, top) for place in places if not os.path.lexists(place)]
    note.write_text(json.dumps(free))
    if grants.tree and (info := top / ".git/info").is_dir():
        with (info / "exclude").open("a", errors="replace") as exclude:
            exclude.writelines(f"\n/{name}" for name in free)
    try:
        yield
    finally:
        _remove_empty(top, free)


def _remove_empty(top: Path, names: list[str]) -> None:
    for place in (top / name for name in names):
        with suppress(OSError):
            if place.is_dir():
                place.rmdir()
            elif not place.stat().st_size:
                place.unlink()
