"""Finding the project that a folder belongs to."""

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from orchestrator.project.links import stays_inside
from orchestrator.project.settings import Settings, read_settings

_PLANNING, _SETTINGS, _STATE = ".planning", "orchestrator.toml", ".orchestrator"
# If `.planning` is a symbolic link, its target is trusted only when it holds one of these.
_PLANNING_MARKS = ("phases", "PROJECT.md", "STATE.md")


class Project:
    """A root folder, and where its files are or would be."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = Path(root)
        self.config_path = self.root / _PLANNING / "config.json"
        self.settings_path = self.root / _SETTINGS
        self.journal_path = self.root / _STATE / "journal.db"
        # Keys of `[auto]` that keep these values, whatever the file comes to say.
        self.fixed_auto: Mapping[str, Any] = {}

    @classmethod
    def find(cls, cwd: str | os.PathLike[str] = ".") -> "Project":
        """The nearest folder upward that has a project's files or is a git root; failing that, `cwd` itself."""
        # Every run does this, and plain text is several times quicker than `Path`.
        start = folder = os.path.realpath(cwd)
        while not any(os.path.lexists(f"{folder}/{mark}") for mark in (_PLANNING, _SETTINGS, _STATE, ".git")):
            if folder == "/":
                return cls(start)
            folder = folder.rpartition("/")[0] or "/"
        return cls(folder)

    def owns(self, path: Path) -> bool:
        """Whether a path in the project may be written or sent: no link takes it to an unrelated file."""
        if stays_inside(path, self.root) or os.path.realpath(self.root) == os.path.realpath(Path.home()):
            return True
        planning = self.config_path.parent
        is_gsds = path.is_relative_to(planning) and any((planning / mark).exists() for mark in _PLANNING_MARKS)
        return is_gsds and stays_inside(path, planning)

    @cached_property
    def settings(self) -> Settings:
        return read_settings(self.settings_path)
