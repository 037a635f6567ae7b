"""Symbolic links in a project. A repository can commit one that leads to any of the user's files."""

import os
from pathlib import Path

from orchestrator.core.errors import InputError


def stays_inside(path: Path, *folders: Path) -> bool:
    """Whether the path, with every link followed, is a file of one of these folders.

    Git's own folder and `.env` files are the user's, and may hold keys.
    """
    real = Path(os.path.realpath(path))
    for folder in map(os.path.realpath, folders):
        if real.is_relative_to(folder):
            parts = [part.lower() for part in real.relative_to(folder).parts]
            return not any(part in (".git", ".env", ".envrc") or part.startswith(".env.") for part in parts)
    return False


def link_error(path: Path, advice: str) -> InputError:
    real = os.path.realpath(path)
    return InputError(f"{path} leads by a symbolic link to {real}, which is not one of the project's files. {advice}")
