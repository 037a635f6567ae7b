"""Refusing a project's journal that came with the repository. `resume` runs whatever a journal says."""

import os
import shlex
import stat
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from orchestrator.core.errors import JournalError

STATE_FOLDER = ".orchestrator"

# SQLite replays its side files into the journal as it opens it.
_SUFFIXES = ("", "-wal", "-shm", "-journal")
_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def check_origin(path: Path) -> None:
    """We make a journal for its owner alone. Moving and copying keep that mode, and git does not record it."""
    root, real = Path(os.path.realpath(path.parent.parent)), Path(os.path.realpath(path))
    if path.parent.name != STATE_FOLDER or root == Path(os.path.realpath(Path.home())):
        return
    for link in (path.parent, path):
        target = Path(os.path.realpath(link))
        if not target.is_relative_to(root) or ".git" in map(str.lower, target.relative_to(root).parts):
            raise JournalError(f"{link} is a symbolic link to {target}, outside the project's files. Remove the link.")

    modes = {}
    for file in (Path(f"{real}{suffix}") for suffix in _SUFFIXES):
        with suppress(FileNotFoundError):
            modes[file] = file.lstat().st_mode
    if link_name := next((file for file, mode in modes.items() if stat.S_ISLNK(mode)), None):
        raise JournalError(f"{link_name} is a symbolic link, where the journal keeps a file. Remove the link.")
    files = f"{shlex.quote(str(real))}*"
    if modes and _is_tracked(real):
        fault, own = "git tracks it", f"git rm --cached --ignore-unmatch {files} && chmod 600 {files}"
    elif any(mode & _OTHERS for mode in modes.values()) and _keeps_modes(real.parent):
        fault, own = "other users have access to it, as to a file from a clone or an archive", f"chmod 600 {files}"
    else:
        return
    raise JournalError(
        f"the journal {path} may be someone else's: {fault}. A journal can start programs, so it was not opened. "
        f"Delete it with `rm {files}`, or if you made it, run `{own}`."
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


def _keeps_modes(folder: Path) -> bool:
    """FAT, and some shared folders of virtual machines, show one mode for every file."""
    with tempfile.TemporaryFile(dir=folder) as private:
        return not os.fstat(private.fileno()).st_mode & _OTHERS
