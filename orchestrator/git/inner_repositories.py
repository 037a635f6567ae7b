"""Edits in a submodule, or in a repository that `setup` made. No commit of the outer repository can hold them."""

import os
import re
from fnmatch import translate
from pathlib import Path

from orchestrator.git.command import Git
from orchestrator.git.files import stamp
from orchestrator.git.ignored import CACHES, is_code, is_product, outside_marked_folders

_SKIPPED = re.compile("|".join(map(translate, (".git", *CACHES))))


def state_of(folder: Path) -> dict[str, str]:
    """The stamp of each file, and under the empty name the repository's HEAD."""
    state = {"": ((folder / ".git").exists() and Git(folder).commit_of("HEAD")) or ""}
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not _SKIPPED.match(name)]
        paths = (Path(parent, name) for name in files if not _SKIPPED.match(name))
        state |= {str(path.relative_to(folder)): stamp(path) for path in paths}
    return state


def edits_in(folder: Path, before: dict[str, str], is_submodule: bool) -> list[str]:
    """The files that have changed since `before`, other than by moving a submodule to a commit of its remote."""
    now = state_of(folder)
    head = now[""]
    names = outside_marked_folders(
        folder, (name for name in {*before, *now} if name and before.get(name) != now.get(name))
    )
    if not (head and names):
        return sorted(names)
    git = Git(folder)
    published = is_submodule and git.ask("for-each-ref", "--count=1", f"--contains={head}", "refs/remotes")
    start = head if published else before[""] or head
    differing = {*git.paths("diff", "--name-only", "--no-renames", "--ignore-submodules=none", start, "--")}
    differing.update(name.rstrip("/") for name in git.paths("ls-files", "--others", "--exclude-standard"))
    ignored = git.paths("ls-files", "-oi", "--exclude-standard")
    differing.update(name for name in ignored if is_code(name) and not is_product(folder, name))
    return sorted(name for name in names if name in differing or differing.intersection(map(str, Path(name).parents)))
