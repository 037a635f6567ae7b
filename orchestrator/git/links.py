"""Symbolic links that came with a repository."""

import os
import shutil
from pathlib import Path

from orchestrator.core.errors import InputError
from orchestrator.git.command import Git, checkout_of


def is_tracked(folder: Path, *names: str) -> bool:
    """Whether git tracks any of these files of the folder."""
    if not (checkout_of(folder) and shutil.which("git")):
        return False
    git = Git(folder, {"GIT_CEILING_DIRECTORIES": ""})
    return bool(git.ask("ls-files", "--", *(f":(literal,icase){name}" for name in names)))


def refuse_committed_link(option: str, path: str | os.PathLike[str]) -> None:
    """A link that the user made is followed. A committed one could lead to any of the user's files."""
    for link in filter(os.path.islink, (Path(path), *Path(path).parents)):
        if is_tracked(link.parent.resolve(), link.name):
            raise InputError(
                f"{option} {path}: {link} is a symbolic link that came with the repository, so nothing is written "
                f"through it. Choose another name, or give {os.path.realpath(path)} if you mean that file."
            )
