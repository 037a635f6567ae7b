"""Refusing a project's journal that came with the repository. `resume` runs whatever a journal says."""

import os
import shlex
from pathlib import Path

from orchestrator.core.errors import JournalError
from orchestrator.git.links import is_tracked
from orchestrator.project.links import stays_inside

STATE_FOLDER = ".orchestrator"

# SQLite replays its side files into the journal as it opens it.
_SUFFIXES = ("", "-wal", "-shm", "-journal")


def check_origin(path: Path) -> None:
    """Refuse a journal that is linked or tracked by git. File modes are no guide, since backups change them."""
    root, real = Path(os.path.realpath(path.parent.parent)), Path(os.path.realpath(path))
    if path.parent.name != STATE_FOLDER or root == Path(os.path.realpath(Path.home())):
        return
    for link in (path.parent, path):
        if not stays_inside(link, root):
            target = os.path.realpath(link)
            raise JournalError(f"{link} is a symbolic link to {target}, outside the project's files. Remove the link.")

    files = [file for suffix in _SUFFIXES if os.path.lexists(file := Path(f"{real}{suffix}"))]
    if link_name := next(filter(Path.is_symlink, files), None):
        raise JournalError(f"{link_name} is a symbolic link, where the journal keeps a file. Remove the link.")
    if files and is_tracked(real.parent, *(real.name + suffix for suffix in _SUFFIXES)):
        pattern = f"{shlex.quote(str(real))}*"
        raise JournalError(
            f"the journal {path} may be someone else's: git tracks it. A journal can start programs, so it was not "
            f"opened. Delete it with `rm {pattern}`, or if you made it, run "
            f"`git rm --cached --ignore-unmatch {pattern}`."
        )
