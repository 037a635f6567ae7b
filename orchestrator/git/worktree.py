"""One git worktree: making it hold a commit, and reading an agent's edits back out. Calls block.

The tree has two indexes. The agent's git uses the usual one. Ours lies beside the tree, so that what we read is the
files, whatever the agent has staged, committed, hidden or left half merged.
"""

import json
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from orchestrator.git.command import Git, GitError, nul_separated
from orchestrator.git.run_branch import Branch

# What running tests leaves behind. It is no edit, even in a repository that forgets to ignore it.
_LITTER = (
    *("__pycache__", "*.py[co]", "*.egg-info", ".venv", ".tox", ".nox", ".coverage", ".hypothesis"),
    *(".pytest_cache", ".mypy_cache", ".ruff_cache", "node_modules", ".DS_Store", ".orchestrator"),
)
_UNTRACKED = ("--others", *(f"--exclude={pattern}" for pattern in _LITTER))
_IGNORING = (*_UNTRACKED, "--exclude-standard")
# The rest of a worktree's folder in `.git` is state, such as a rebase under way or the lock of a killed git.
_REGISTRATION = ("HEAD", "commondir", "gitdir", "config.worktree", "refs", "reftable", "info", "modules")


class Lease(Struct, frozen=True):
    """A producer's hold on a tree. It is on disk until the edits are sealed, for the process that follows a crash."""

    task: str
    base: str
    # What the tree held at first: `base`, or earlier work on top of it.
    start: str
    heads: dict[str, str]
    # The time and size of the files that preparing the tree made or changed.
    prepared: dict[str, str]
    # Folders whose new files count although git ignores them, and the files there that are not new.
    borrowed_folders: Sequence[str]
    borrowed: Sequence[str]


class Tree:
    """`slot` is a folder of ours that holds the tree, our index and the lease."""

    def __init__(self, branch: Branch, slot: Path, git_folder: Path) -> None:
        self.slot = slot
        self.path = slot / "tree" / branch.root.name
        # For what belongs to an attempt but not in its tree.
        self.spare = slot / "spare"
        self.lease: Lease | None = None
        # The commit that the tree is fit to be checked as.
        self.commit = ""
        self._branch = branch
        self._git_folder = git_folder
        where = {"GIT_DIR": str(git_folder), "GIT_WORK_TREE": str(self.path), **branch.identity}
        self._theirs = Git(self.path, where)
        self._ours = Git(self.path, where | {"GIT_INDEX_FILE": str(slot / "index")})

    @classmethod
    def create(cls, branch: Branch, number: int) -> "Tree":
        """An empty tree."""
        slot = branch.folder / str(number)
        path = slot / "tree" / branch.root.name
        with branch.listing_trees():
            branch.git("worktree", "add", "--quiet", "--detach", "--no-checkout", path, branch.tip)
        return cls(branch, slot, Path(Git(path)("rev-parse", "--absolute-git-dir")))

    @classmethod
    def left_behind(cls, branch: Branch) -> Iterator["Tree"]:
        """The trees of the run that git knows of."""
        for pointer in sorted(branch.git_folder.glob("worktrees/*/gitdir")):
            try:
                path = (pointer.parent / pointer.read_text(errors="surrogateescape").rstrip("\n")).resolve().parent
            except FileNotFoundError:  # Another run has just removed one of its own.
                continue
            if path.is_relative_to(branch.folder):
                tree = cls(branch, path.parents[1], pointer.parent)
                (tree.slot / "index.lock").unlink(missing_ok=True)
                with suppress(FileNotFoundError, ValueError):
                    tree.lease = Lease(**json.loads((tree.slot / "lease").read_text()))
                yield tree

    @property
    def reusable(self) -> bool:
        """Whether `restore` can undo all that was done here. Git does not clean submodules."""
        return (self.path / ".git").is_file() and not (self._git_folder / "modules").exists()

    def restore(self, commit: str) -> "Tree":
        """Make the tree hold this commit and nothing else."""
        self._ours("read-tree", "--reset", "-u", commit)
        self._ours("clean", "-ffdxq")
        delete(self.spare)
        self._settle(commit)
        return self

    def _settle(self, commit: str) -> None:
        """Show git in the tree a clean checkout of `commit`, which our index holds."""
        for entry in self._git_folder.iterdir():
            if entry.name not in _REGISTRATION:
                delete(entry)
        self._theirs("update-ref", "--no-deref", "HEAD", commit)
        shutil.copy2(self.slot / "index", self._git_folder / "index")
        self.commit = commit

    def borrow(self, paths: Sequence[str]) -> list[str]:
        """Copy in and list the checkout's uncommitted files under these paths, unless the run has changed them."""
        if not paths:
            return []
        git, root, base = self._branch.git, self._branch.root, f"{self._branch.refs}/base"
        within = ("--", *(f":(literal){path}" for path in paths))
        names = {*git.paths("ls-files", "--others", "--modified", *within)}
        names.update(git.paths("diff-index", "--cached", "--name-only", base, *within))
        names.difference_update(git.paths("diff-tree", "-r", "--name-only", base, self.commit, *within))
        borrowed = [name for name in names if (root / name).is_file()]
        for name in borrowed:
            delete(self.path / name)
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(root / name, self.path / name)
        return borrowed

    def lend(self, task: str, base: str, folders: Sequence[str], borrowed: Sequence[str]) -> None:
        """From now on, what changes in the tree is a producer's work."""
        prepared = {name: self._stamp(name) for name in self._ours.paths("ls-files", "-m", *_IGNORING)}
        self.lease = Lease(task, base, self.commit, self._branch.heads(), prepared, folders, borrowed)
        # Unlike msgspec, `json` carries a file name that is not UTF-8.
        (self.slot / "lease").write_text(json.dumps(msgspec.structs.asdict(self.lease)))

    def seal(self, subject: str, trailer: str) -> str:
        """One commit on the lease's base with all the producer's edits, kept under a ref; the base if it made none."""
        lease = self.lease
        assert lease is not None
        self.path.mkdir(parents=True, exist_ok=True)
        tree = self._stage(lease)
        commit = lease.base
        if tree != self._ours("rev-parse", f"{lease.base}^{{tree}}"):
            theirs = self._theirs.ask("log", "--reverse", "--max-count=100", "--format=- %s", f"{lease.start}..HEAD")
            commit = self._branch.commit(tree, [lease.base], "\n\n".join(filter(None, (subject, theirs, trailer))))
            self._branch.keep(lease.task, commit)
        if switched_to := self._theirs.ask("symbolic-ref", "--quiet", "HEAD"):
            if (head := self._theirs.commit_of("HEAD")) and head != lease.heads.get(switched_to):
                self._branch.keep(lease.task, head)
            self._branch.put_back(switched_to, lease.heads.get(switched_to))
        self._settle(commit)
        (self.slot / "lease").unlink()
        self.lease = None
        return commit

    def remove(self) -> None:
        # `git worktree prune` would also drop the user's worktrees on a disk that is not mounted.
        delete(self.slot)
        with self._branch.listing_trees():
            delete(self._git_folder)
            with suppress(OSError):
                self._git_folder.parent.rmdir()

    def _stage(self, lease: Lease) -> str:
        """Put the producer's edits in our index, and return their git tree."""
        not_edits = {name for name, stamp in lease.prepared.items() if self._stamp(name) == stamp}
        self._ours("add", "--update")
        self._ours(
            "update-index", "--add", "--replace", "-z", "--stdin", stdin=nul_separated(self._new(lease, not_edits))
        )
        if not_edits and (
            undo := not_edits.intersection(self._ours.paths("diff-index", "--cached", "--name-only", lease.start))
        ):
            reset = ("--literal-pathspecs", "reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul")
            self._ours(*reset, lease.start, stdin=nul_separated(undo))
        return self._ours("write-tree")

    def _new(self, lease: Lease, not_edits: set[str]) -> set[str]:
        """The files that the producer made."""
        new = set(self._ours.paths("ls-files", *_IGNORING)) - not_edits
        # Git would leave out the files of a repository that the agent made within this one.
        if nested := [self.path / name / ".git" for name in new if name.endswith("/")]:
            for git_folder in nested:
                delete(git_folder)
            return self._new(lease, not_edits)
        wanted = {*lease.borrowed_folders}
        # The agent's index may be broken, and only says which ignored files it added by force.
        with suppress(GitError):
            added = self._theirs.paths("diff-index", "--cached", "--name-only", "--diff-filter=A", lease.start)
            wanted |= set(added) - new - not_edits
        if wanted:
            ignored = set(self._ours.paths("ls-files", *_UNTRACKED)).difference(lease.borrowed)
            new.update(name for name in ignored if name in wanted or name.startswith(tuple(lease.borrowed_folders)))
        return new - not_edits

    def _stamp(self, name: str) -> str:
        try:
            found = (self.path / name).lstat()
        except OSError:
            return "gone"
        return "folder" if stat.S_ISDIR(found.st_mode) else f"{found.st_mtime_ns} {found.st_size}"


def delete(path: Path) -> None:
    """Remove a file or a folder, read-only folders within it included."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        path.chmod(0o700)
        for entry in path.iterdir():
            delete(entry)
        path.rmdir()
