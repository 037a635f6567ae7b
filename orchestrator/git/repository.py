"""The user's repository before and after a run: whether it can have worktrees, and clearing a run out of it."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from orchestrator.core.errors import InputError, MachineError, NotReadyError
from orchestrator.core.tasks import Task
from orchestrator.git.command import Git, GitError, blocking, checkout_of
from orchestrator.git.preflight import refuse_paths_into
from orchestrator.git.protected import pathspecs
from orchestrator.git.run_branch import Branch, printable

# The first version with `git merge-tree --write-tree`.
_OLDEST_GIT = (2, 38)
MOST_LISTED = 5
# These are read from the checkout, so uncommitted changes to them do take effect.
_OUR_SETTINGS = (".planning/config.json", "orchestrator.toml")


def in_repository(cwd: str) -> bool:
    return checkout_of(cwd) is not None


def check_repository(cwd: str, tasks: Sequence[Task]) -> list[str]:
    """Raise `InputError` if these tasks cannot have worktrees here. Return what the user should know beforehand."""
    checkout = checkout_of(cwd)
    if checkout is None:
        raise InputError(f"worktrees need a git repository, and {cwd} is not in one. Use `workspace: shared`.")
    borrowed = {path: task.name for task in tasks for path in task.borrow}
    for path, name in borrowed.items():
        if not Path(os.path.normpath(Path(cwd).resolve() / path)).is_relative_to(checkout):
            raise InputError(f"cannot borrow '{path}': it is outside the repository.", at=("tasks", name))
    git = Git(cwd)
    try:
        version = git("version")
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_GIT:
            raise NotReadyError(f"worktrees need git 2.38 or newer, and this is {version}.")
        if not git.commit_of("HEAD"):
            # This fails with git's own words if it cannot use the repository at all.
            git("rev-parse", "--git-dir")
            raise InputError("worktrees start from the last commit, and this repository has none. Make one first.")
        warnings = [
            f"the protected path '{pattern}' matches no committed file"
            for pattern in dict.fromkeys(pattern for task in tasks for pattern in task.protected)
            if not git("ls-files", *pathspecs([pattern]))
        ]
        if Path(cwd).resolve() != checkout and not git("ls-tree", "HEAD"):
            warnings.append(f"nothing in this folder is committed to {checkout}, so it is empty in a worktree")
        elif names := [name for name in uncommitted(git, borrowed) if not name.endswith(_OUR_SETTINGS)]:
            warnings.append(f"the run starts from your last commit, without your changes to {listed(names)}")
        for task in tasks:
            refuse_paths_into(checkout, task)
        unprepared = (checkout / ".gitmodules").exists() and not any(task.setup for task in tasks)
        if unprepared and re.search(r"^-", Git(checkout).ask("submodule", "status") or "", re.MULTILINE):
            warnings.append("submodules that you have not checked out are empty in a worktree too")
    except (GitError, MachineError) as error:
        raise InputError(str(error)) from None
    return warnings


async def prune_worktrees(cwd: str, run: str) -> None:
    """Delete what a run keeps in the repository, rejected attempts included, except its branch."""

    def prune() -> None:
        branch = Branch(cwd, run)
        branch.remove_trees()
        branch.forget()

    if in_repository(cwd):
        await blocking(prune)


def listed(names: Sequence[str]) -> str:
    return printable(", ".join(names[:MOST_LISTED])) + " and more" * (len(names) > MOST_LISTED)


def uncommitted(git: Git, besides: Iterable[str]) -> list[str]:
    others = (f":(exclude,literal){path}" for path in besides)
    return [line[3:] for line in git.paths("status", "--no-renames", "--untracked-files=all", "--", ":/", *others)]
