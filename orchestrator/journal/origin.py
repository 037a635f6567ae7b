"""Refusing a project's journal that came with the repository. `resume` runs whatever a journal says."""

import os
import shlex
import subprocess
from pathlib import Path

from orchestrator.core.errors import JournalError

STATE_FOLDER = ".orchestrator"

# SQLite replays its side files into the journal as it opens it.
_SUFFIXES = ("", "-wal", "-shm", "-journal")


def check_origin(path: Path) -> None:
    """A journal's mode proves nothing: backups, CI artifacts and shared folders change it for the user's own too."""
    root, real = Path(os.path.realpath(path.parent.parent)), Path(os.path.realpath(path))
    if path.parent.name != STATE_FOLDER or root == Path(os.path.realpath(Path.home())):
        return
    for link in (path.parent, path):
        target = Path(os.path.realpath(link))
        if not target.is_relative_to(root) or ".git" in map(str.lower, target.relative_to(root).parts):
            raise JournalError(f"{link} is a symbolic link to {target}, outside the project's files. Remove the link.")

    files = [file for suffix in _SUFFIXES if os.path.lexists(file := Path(f"{real}{suffix}"))]
    if link_name := next(filter(Path.is_symlink, files), None):
        raise JournalError(f"{link_name} is a symbolic link, where the journal keeps a file. Remove the link.")
    if files and _is_tracked(real):
        pattern = f"{shlex.quote(str(real))}*"
        raise JournalError(
            f"the journal {path} may be someone else's: git tracks it. A journal can start programs, so it was not "
            f"opened. Delete it with `rm {pattern}`, or if you made it, run "
            f"`git rm --cached --ignore-unmatch {pattern}`."
        )


def _is_tracked(journal: Path) -> bool:
    if not any((folder / ".git").exists() for folder in journal.parents):
        return False
    # A file system monitor is a program that the repository's config names.
    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "--"]
    command += [f":(literal,icase){journal.name}{suffix}" for suffix in _SUFFIXES]
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        listed = subprocess.run(command, cwd=journal.parent, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    except FileNotFoundError:
        return False
    return bool(listed.stdout)
