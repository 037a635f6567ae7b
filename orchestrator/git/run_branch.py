"""One run's part of a repository: its branch of accepted work, and the refs that keep every other attempt.

Nothing here needs a working tree. Calls block.
"""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from orchestrator.core.errors import MachineError
from orchestrator.core.findings import Edits, clip
from orchestrator.git.clone import Checkout
from orchestrator.git.command import Git, GitError, LockedError, checkout_of
from orchestrator.git.files import delete
from orchestrator.git.merged_tasks import BRANCH_PREFIX
from orchestrator.git.messages import merge_subject
from orchestrator.git.private_folders import RunFolder, slug
from orchestrator.git.protected import trespasses

_DEFAULT_IDENTITY = {"NAME": "Tier Orchestrator", "EMAIL": "orchestrator@localhost"}
_KINDS = {"A": "added", "D": "deleted"}
# Git holds the lock of a ref for a moment. After this many seconds, that of our own ref or of a branch is stale.
_STALE_OWN, _STALE_BRANCH = 10, 600


class ConflictError(GitError):
    """Two commits change the same lines. The message lists the files."""


class Branch:
    """`refs/orchestrator/RUN/` holds `base`, where the run began, `tip`, its accepted work, and `attempts/`.

    The branch that users see follows `tip`, and is made when there is something on it.
    """

    def __init__(self, cwd: str, run: str) -> None:
        self.root = checkout_of(cwd) or Path(cwd)
        self.checkout = Checkout(self.root)
        self.name = BRANCH_PREFIX + slug(run)
        self.refs = f"refs/orchestrator/{slug(run)}"
        self.tip = ""
        # Whether the branch that users see was there when last looked at.
        self.exists = False
        # The parents of the commits that were made here.
        self._parents: dict[str, Sequence[str]] = {}
        self._cwd = cwd
        self._run = slug(run)

    @cached_property
    def identity(self) -> dict[str, str]:
        """Variables that give git a default author and committer, where the user has configured none."""
        git = Git(self.root)
        unknown = [role for role in ("AUTHOR", "COMMITTER") if not git.ask("var", f"GIT_{role}_IDENT")]
        return {f"GIT_{role}_{part}": value for role in unknown for part, value in _DEFAULT_IDENTITY.items()}

    @cached_property
    def git(self) -> Git:
        return Git(self.root, self.identity)

    @property
    def git_folder(self) -> Path:
        return self.checkout.common_folder

    @cached_property
    def folder(self) -> RunFolder:
        """Where the run's trees go."""
        return RunFolder(self.root, self.git_folder, self._run, f"{self.refs}/base")

    def remove_trees(self) -> None:
        """Delete the run's folder, and the entries of any trees there that were made with `git worktree`."""
        delete(self.folder.path)
        # `git worktree prune` would also drop the user's worktrees on a disk that is not mounted.
        for pointer in self.git_folder.glob("worktrees/*/gitdir"):
            with suppress(OSError):
                path = pointer.parent / pointer.read_text(errors="surrogateescape").rstrip("\n")
                if path.resolve().is_relative_to(self.folder.path):
                    delete(pointer.parent)
                    pointer.parents[1].rmdir()

    def begin(self) -> None:
        """Start from HEAD, or go on from where the run's earlier process stopped."""
        tip, head = f"{self.refs}/tip", f"refs/heads/{self.name}"
        found = self.commits_at(tip, head)
        if tip not in found:
            found[tip] = self.git("rev-parse", "--verify", "HEAD")
            self.update(f"update {self.refs}/base {found[tip]}", f"update {tip} {found[tip]}")
        self.tip, self.exists = found.get(head) or found[tip], head in found

    def commits_at(self, *refs: str) -> dict[str, str]:
        """The commit of each of these refs that exists, and of those below them."""
        words = self.git("for-each-ref", "--format=%(refname) %(objectname)", *refs).replace("\n", " ").split(" ")
        return dict(zip(words[::2], words[1::2], strict=False))

    def follow(self) -> str:
        """Move `tip` to any commits that the user added to the branch. Returns where that is checked out, if it is."""
        commit, checkout = self._state_of(self.name)
        self.tip, self.exists = commit or self.tip, bool(commit)
        return checkout

    def require_free(self, name: str) -> None:
        refuse_checked_out(name, self._state_of(name)[1])

    def holds(self, commit: str) -> bool:
        return self._is_ancestor(commit, self.tip)

    def merged_with(self, commit: str, onto: str = "") -> str:
        """A commit that holds both `commit` and `onto`, or else `tip`. Raises `ConflictError` if there can be none."""
        onto = onto or self.tip
        if self._is_ancestor(onto, commit):
            return commit
        tree, conflicts = self.merge_trees(onto, commit)
        if conflicts:
            raise ConflictError(printable(", ".join(conflicts)))
        return self.commit(tree, [onto, commit], merge_subject(self.git("log", "-1", "--format=%s", commit, "--")))

    def merge_trees(self, ours: str, theirs: str) -> tuple[str, list[str]]:
        """The tree that merging two commits gives, and the files that conflict."""
        merge = ("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs)
        conflicted, output = self.git.run(*merge, codes=(0, 1))
        tree, *files = output.rstrip("\0").split("\0")
        return tree, (files or ["renamed folders"]) if conflicted else []

    def advance(self, commit: str) -> None:
        found, checkout = self._state_of(self.name)
        refuse_checked_out(self.name, checkout)
        if found and found != self.tip:
            raise MachineError(f"the run's branch {self.name} was changed during a merge.")
        branch = f"refs/heads/{self.name} {commit}"
        self.update(f"update {self.refs}/tip {commit}", f"update {branch} {found}" if found else f"create {branch}")
        self.tip, self.exists = commit, True

    def commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        options = (word for parent in parents for word in ("-p", parent))
        commit = self.git("commit-tree", "--no-gpg-sign", *options, tree, stdin=f"{message}\n".replace("\0", ""))
        self._parents[commit] = parents
        return commit

    def keep(self, task: str, commit: str) -> str:
        """Give a commit a ref, so that git's garbage collection keeps it, and return the ref."""
        ref = f"{self.refs}/attempts/{slug(task)}-{commit[:8]}"
        self.update(f"update {ref} {commit}")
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

    def forget(self) -> None:
        """Delete the run's own refs. Its branch is the user's to delete."""
        self.update(*self.git("for-each-ref", "--format=delete %(refname)", self.refs).splitlines())

    def update(self, *changes: str) -> None:
        """Make all of these changes to refs, or none."""
        while True:
            try:
                self.git("update-ref", "--stdin", stdin="".join(f"{change}\n" for change in changes))
                return
            except LockedError as error:
                if not self._remove_if_stale(error.lock.resolve()):
                    raise

    def _is_ancestor(self, commit: str, of: str) -> bool:
        if commit == of or commit in self._parents.get(of, ()):
            return True
        if of in self._parents.get(commit, ()):
            return False
        return self.git.ask("merge-base", "--is-ancestor", commit, of) is not None

    def _state_of(self, name: str) -> tuple[str, str]:
        """A branch's commit, and the folder in which it is checked out. Each is empty if there is none."""
        ref = f"refs/heads/{name}"
        listed = self.git("for-each-ref", "--count=1", "--format=%(refname) %(objectname) %(worktreepath)", ref)
        found, commit, checkout = listed.split(" ", 2) if listed else ("", "", "")
        return (commit, checkout) if found == ref else ("", "")

    def _remove_if_stale(self, lock: Path) -> bool:
        """Only the locks of refs that the run writes. Any other is the user's to judge."""
        if not lock.is_relative_to(self.git_folder / "refs"):
            return False
        with suppress(FileNotFoundError):
            is_own = lock.is_relative_to(self.git_folder / self.refs)
            if time.time() - lock.stat().st_mtime < (_STALE_OWN if is_own else _STALE_BRANCH):
                return False
            lock.unlink()
        return True


def refuse_checked_out(name: str, checkout: str) -> None:
    """A branch that is checked out cannot be moved, since the files there would then undo the work."""
    if checkout:
        raise MachineError(f"the run's branch {name} is checked out in {checkout}. Switch to another branch there.")


def printable(text: str) -> str:
    return os.fsencode(text).decode(errors="replace")
