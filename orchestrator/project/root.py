"""Finding the project that a folder belongs to."""

import os
from functools import cached_property
from pathlib import Path

from orchestrator.project.settings import Settings, read_settings

_PLANNING, _SETTINGS, _STATE = ".planning", "orchestrator.toml", ".orchestrator"


class Project:
    """A root folder, and where its files are or would be."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = Path(root)
        self.config_path = self.root / _PLANNING / "config.json"
        self.settings_path = self.root / _SETTINGS
        self.journal_path = self.root / _STATE / "journal.db"

    @classmethod
    def find(cls, cwd: str | os.PathLike[str] = ".") -> "Project":
        """The nearest folder upward that has a project's files or is a git root; failing that, `cwd` itself."""
        start = Path(cwd).resolve()
        for folder in (start, *start.parents):
            if any(os.path.lexists(folder / mark) for mark in (_PLANNING, _SETTINGS, _STATE, ".git")):
                return cls(folder)
        return cls(start)

    @cached_property
    def settings(self) -> Settings:
        return read_settings(self.settings_path)
