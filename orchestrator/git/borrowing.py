"""Copying the checkout's uncommitted files into a tree, for a task's `borrow`. Calls block."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from orchestrator.git.files import delete
from orchestrator.git.run_branch import Branch


class Borrowing:
    """The checkout is searched as an attempt starts, and the trees of its checks get the same files."""

    def __init__(self, branch: Branch) -> None:
        self._branch = branch
        self._base = f"{branch.refs}/base"
        self._uncommitted: dict[tuple[str, ...], frozenset[str]] = {}

    def search_again(self) -> None:
        self._uncommitted = {}

    def copy_into(self, tree: Path, commit: str, paths: Sequence[str]) -> list[str]:
        """Copy and list the uncommitted files under these paths, unless the run has changed them by `commit`."""
        root = self._branch.root
        names = {name for name in self._branch.checkout.hook_helpers if not (tree / name).exists()}
        within = ("--", *(f":(literal){path}" for path in paths))
        if paths and (uncommitted := self._uncommitted_in(within)):
            changed = self._branch.git.paths("diff-tree", "-r", "--name-only", self._base, commit, *within)
            names |= uncommitted.difference(changed)
            # Git lists an uncommitted link to a folder as one file.
            for link in [root / path for path in paths if path in names and (root / path).is_symlink()]:
                names.update(str(file.relative_to(root)) for file in link.rglob("*") if not file.is_symlink())
        borrowed = [name for name in names if (root / name).is_file()]
        # A folder of the checkout may be a committed link in this tree.
        borrowed = [name for name in borrowed if (tree / name).parent.resolve().is_relative_to(tree.resolve())]
        for name in borrowed:
            delete(tree / name)
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(root / name, tree / name)
        return borrowed

    def _uncommitted_in(self, within: tuple[str, ...]) -> frozenset[str]:
        if (found := self._uncommitted.get(within)) is None:
            git = self._branch.git
            unstaged = git.paths("ls-files", "--others", "--modified", *within)
            staged = git.paths("diff-index", "--cached", "--name-only", self._base, *within)
            found = self._uncommitted[within] = frozenset((*unstaged, *staged))
        return found
