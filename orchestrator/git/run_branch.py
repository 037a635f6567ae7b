"""One run's part of a repository: its branch of accepted work, and the refs that keep every other attempt.

Nothing here needs a working tree. Calls block.
"""

import os
import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from orchestrator.core.findings import Edits, clip
from orchestrator.git.clone import Checkout
from orchestrator.git.command import Git, GitError, checkout_of
from orchestrator.git.files import delete
from orchestrator.git.merged_tasks import BRANCH_PREFIX
from orchestrator.git.protected import trespasses

_DEFAULT_IDENTITY = {"NAME": "Tier Orchestrator", "EMAIL": "orchestrator@localhost"}
_KINDS = {"A": "added", "D": "deleted"}


class ConflictError(GitError):
    """Two commits change the same lines. The message lists the files."""


class Branch:
    """`refs/orchestrator/RUN/` holds `base`, where the run began, `tip`, its accepted work, and `attempts/`.

    The branch that users see follows `tip`, and is made when there is something on it.
    """

    def __init__(self, cwd: str, run: str) -> None:
        self.root = checkout_of(cwd) or Path(cwd)
        self.checkout = Checkout(self.root)
        self.name = BRANCH_PREFIX + _slug(run)
        self.refs = f"refs/orchestrator/{_slug(run)}"
        self.tip = ""
        self._cwd = cwd
        self._run = _slug(run)

    @cached_property
    def identity(self) -> dict[str, str]:
        """Variables that give git a default author and committer, where the user has configured none."""
        git = Git(self.root)
        unknown = [role for role in ("AUTHOR", "COMMITTER") if not git.ask("var", f"GIT_{role}_IDENT")]
        return {f"GIT_{role}_{part}": value for role in unknown for part, value in _DEFAULT_IDENTITY.items()}

    @cached_property
    def git(self) -> Git:
        return Git(self.root, self.identity)

    @cached_property
    def git_folder(self) -> Path:
        return (self.root / self.git("rev-parse", "--git-common-dir")).resolve()

    @cached_property
    def folder(self) -> Path:
        """Where the run's trees go."""
        digest = sha256(os.fsencode(self.git_folder)).hexdigest()[:10]
        return _private_folder(outside=self.root) / digest / self._run

    def remove_trees(self) -> None:
        """Delete the run's folder, and the entries of any trees there that were made with `git worktree`."""
        delete(self.folder)
        # `git worktree prune` would also drop the user's worktrees on a disk that is not mounted.
        for pointer in self.git_folder.glob("worktrees/*/gitdir"):
            with suppress(OSError):
                path = pointer.parent / pointer.read_text(errors="surrogateescape").rstrip("\n")
                if path.resolve().is_relative_to(self.folder):
                    delete(pointer.parent)
                    pointer.parents[1].rmdir()

    def begin(self) -> None:
        """Start from HEAD, or go on from where the run's earlier process stopped."""
        self.tip = self.git.commit_of(f"{self.refs}/tip") or ""
        if not self.tip:
            self.tip = self.git("rev-parse", "--verify", "HEAD")
            self._update(f"update {self.refs}/base {self.tip}", f"update {self.refs}/tip {self.tip}")
        self.follow()

    def follow(self) -> None:
        """Move `tip` to any commits that the user added to the branch. Raises if the user has it checked out."""
        found = self.git("for-each-ref", "--format=%(objectname) %(worktreepath)", f"refs/heads/{self.name}")
        commit, _, checkout = found.partition(" ")
        if checkout:
            raise GitError(
                f"the run's branch {self.name} is checked out in {checkout}. Switch to another branch there."
            )
        if commit:
            self.tip = commit

    def holds(self, commit: str) -> bool:
        return self.git.ask("merge-base", "--is-ancestor", commit, self.tip) is not None

    def merged_with(self, commit: str, label: str) -> str:
        """A commit that holds both `tip` and `commit`. Raises `ConflictError` if there can be none."""
        if self.git.ask("merge-base", "--is-ancestor", self.tip, commit) is not None:
            return commit
        tree, conflicts = self.merge_trees(self.tip, commit)
        if conflicts:
            raise ConflictError(printable(", ".join(conflicts)))
        return self.commit(tree, [self.tip, commit], f"Merge {label}")

    def merge_trees(self, ours: str, theirs: str) -> tuple[str, list[str]]:
        """The tree that merging two commits gives, and the files that conflict."""
        merge = ("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs)
        conflicted, output = self.git.run(*merge, codes=(0, 1))
        tree, *files = output.rstrip("\0").split("\0")
        return tree, (files or ["renamed folders"]) if conflicted else []

    def advance(self, commit: str) -> None:
        self._update(f"update {self.refs}/tip {commit}", f"update refs/heads/{self.name} {commit}")
        self.tip = commit

    def commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        options = (word for parent in parents for word in ("-p", parent))
        return self.git("commit-tree", "--no-gpg-sign", *options, tree, stdin=f"{message}\n".replace("\0", ""))

    def keep(self, task: str, commit: str) -> str:
        """Give a commit a ref, so that git's garbage collection keeps it, and return the ref."""
        ref = f"{self.refs}/attempts/{_slug(task)}-{commit[:8]}"
        self._update(f"update {ref} {commit}")
        return ref

    def describe(self, base: str, commit: str, protected: Sequence[str], besides: Sequence[str] = ()) -> Edits:
        """The diff of `commit` without `besides`, and the `protected` paths it touches. Patterns start at cwd."""
        if commit == base:
            return Edits(base, commit)
        git = Git(self._cwd)
        shown = ("--", ":/", *(f":(exclude,icase){pattern}" for pattern in besides))
        diff = git("-c", "core.bigFileThreshold=1m", "diff-tree", "--patch", "--find-renames", base, commit, *shown)
        touched = trespasses(git, base, commit, protected) if protected else []
        listed = self.git.paths("diff-tree", "-r", "--name-status", base, commit)
        kinds = (_KINDS.get(letter, "changed") for letter in listed[::2])
        files = tuple(zip(map(printable, listed[1::2]), kinds, strict=True))
        return Edits(base, commit, printable(clip(diff)), tuple(map(printable, touched)), files)

    def read(self, commit: str, paths: Sequence[str]) -> dict[str, bytes | None]:
        """The files of a commit, as checking them out would write them."""
        found: dict[str, bytes | None] = dict.fromkeys(paths)
        for line in self.git.paths("ls-tree", "-r", commit) if paths else ():
            entry, _, path = line.partition("\t")
            if path in found and entry.startswith("100"):
                found[path] = self.git.run_for_bytes("cat-file", "--filters", f"{commit}:{path}")[1]
        return found

    def forget(self) -> None:
        """Delete the run's own refs. Its branch is the user's to delete."""
        self._update(*self.git("for-each-ref", "--format=delete %(refname)", self.refs).splitlines())

    def _update(self, *changes: str) -> None:
        self.git("update-ref", "--stdin", stdin="".join(f"{change}\n" for change in changes))


def printable(text: str) -> str:
    return os.fsencode(text).decode(errors="replace")


def _slug(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", name).strip("-")[:80] or "task"


def _private_folder(outside: Path) -> Path:
    """The user's own folder for trees. Within the repository, tools would find its files by looking upward."""
    state = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser() / "orchestrator" / "worktrees"
    for folder in (state.resolve(), Path(tempfile.gettempdir()).resolve() / f"orchestrator-{os.getuid()}"):
        if folder.is_relative_to(outside):
            continue
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        except OSError:
            continue
        if folder.lstat().st_uid == os.getuid():
            return folder
    raise GitError(f"there is no place for worktrees. Set XDG_STATE_HOME to a folder of yours outside {outside}.")
