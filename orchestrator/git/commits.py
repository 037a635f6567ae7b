"""What commits hold. A commit never changes, so git is asked about each only once. Calls block."""

import os
import re
from collections.abc import Collection
from functools import lru_cache

from orchestrator.git.command import Git, GitError, nul_separated

_SUBMODULE = re.compile(r"\x00160000 commit (\w+)\t([^\0]+)")
_FILE = re.compile(r"\x00100\d+ blob (\w+)\t([^\0]+)")
# A listing takes about 100 bytes a file.
_LISTINGS_KEPT = 8


class Commits:
    """Each commit is given by its hash. `git` runs at the top of the repository."""

    def __init__(self, git: Git) -> None:
        self._git = git
        self._listing = lru_cache(_LISTINGS_KEPT)(self._list)
        self._trees: dict[str, str] = {}

    def tree_of(self, commit: str) -> str:
        if commit not in self._trees:
            self._trees[commit] = self._git("rev-parse", f"{commit}^{{tree}}")
        return self._trees[commit]

    def made(self, commit: str, tree: str) -> None:
        """Note the hash of a new commit's tree."""
        self._trees[commit] = tree

    def submodules(self, commit: str) -> dict[str, str]:
        """The commit that each submodule is at, by its path."""
        return {path: wanted for wanted, path in _SUBMODULE.findall(self._listing(commit))}

    def read(self, commit: str, paths: Collection[str]) -> dict[str, bytes | None]:
        """These files as checking them out would write them, or None for a path that is no file."""
        found: dict[str, bytes | None] = dict.fromkeys(paths)
        blobs = {path: blob for blob, path in _FILE.findall(self._listing(commit)) if path in found} if paths else {}
        if blobs:
            # The size that git would print is that of the file before its filters, so a mark parts the files.
            mark, wanted = os.urandom(16).hex(), nul_separated(f"{blob} {path}" for path, blob in blobs.items())
            output = self._git.run_for_bytes("cat-file", f"--batch={mark}", "--filters", "-z", stdin=wanted)[1]
            if len(parts := output.split(f"{mark}\n".encode())[1:]) != len(blobs):
                raise GitError(f"the repository lacks files of the commit {commit[:12]}")
            found |= zip(blobs, (part[:-1] for part in parts), strict=True)
        return found

    def _list(self, commit: str) -> str:
        return "\0" + self._git("ls-tree", "-rz", commit)
