"""One git worktree: making it hold a commit, and reading an agent's edits back out. Calls block.

The tree has two indexes. The agent's git uses the usual one. Ours lies beside the tree, so that what we read is the
files, whatever the agent has staged, committed, hidden or left half merged.
"""

import json
import shutil
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from orchestrator.git.command import Git, GitError, nul_separated
from orchestrator.git.run_branch import Branch

# What running tests leaves behind. It is no edit, even in a repository that forgets to ignore it.
_TEST_LEFTOVERS = (
    *("__pycache__", "*.py[co]", "*.egg-info", ".venv", ".tox", ".nox", ".coverage", ".hypothesis"),
    *(".pytest_cache", ".mypy_cache", ".ruff_cache", "node_modules", ".DS_Store", ".orchestrator"),
)
_UNTRACKED = ("--others", *(f"--exclude={pattern}" for pattern in _TEST_LEFTOVERS))
_IGNORING = (*_UNTRACKED, "--exclude-standard")
# The rest of a worktree's folder in `.git` is state, such as a rebase under way or the lock of a killed git.
_REGISTRATION = ("HEAD", "commondir", "gitdir", "config.worktree", "refs", "reftable", "info", "modules")
_BASELINE_FILE = "lease"


class Baseline(Struct, frozen=True):
    """A worktree's state when a producer started. It is on disk until the edits are committed, in case of a crash."""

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


class Worktree:
    """`folder` holds the worktree, our index and the baseline."""

    def __init__(self, branch: Branch, folder: Path, git_folder: Path) -> None:
        self.folder = folder
        self.path = folder / "tree" / branch.root.name
        # For an attempt's files that must stay outside its worktree.
        self.spare = folder / "spare"
        self.baseline: Baseline | None = None
        # The commit that the tree's files match, so that checks can run on them.
        self.commit = ""
        self._branch = branch
        self._git_folder = git_folder
        where = {"GIT_DIR": str(git_folder), "GIT_WORK_TREE": str(self.path), **branch.identity}
        self._agents_git = Git(self.path, where)
        self._our_git = Git(self.path, where | {"GIT_INDEX_FILE": str(folder / "index")})

    @classmethod
    def create(cls, branch: Branch, number: int) -> "Worktree":
        """An empty tree."""
        folder = branch.folder / str(number)
        path = folder / "tree" / branch.root.name
        with branch.worktree_lock():
            branch.git("worktree", "add", "--quiet", "--detach", "--no-checkout", path, branch.tip)
        return cls(branch, folder, Path(Git(path)("rev-parse", "--absolute-git-dir")))

    @classmethod
    def existing(cls, branch: Branch) -> Iterator["Worktree"]:
        """The trees of the run that git knows of."""
        for pointer in sorted(branch.git_folder.glob("worktrees/*/gitdir")):
            try:
                path = (pointer.parent / pointer.read_text(errors="surrogateescape").rstrip("\n")).resolve().parent
            except FileNotFoundError:  # Another run has just removed one of its own.
                continue
            if path.is_relative_to(branch.folder):
                tree = cls(branch, path.parents[1], pointer.parent)
                (tree.folder / "index.lock").unlink(missing_ok=True)
                with suppress(FileNotFoundError, ValueError):
                    tree.baseline = Baseline(**json.loads((tree.folder / _BASELINE_FILE).read_text()))
                yield tree

    @property
    def reusable(self) -> bool:
        """Whether `restore` can undo all that was done here. Git does not clean submodules."""
        return (self.path / ".git").is_file() and not (self._git_folder / "modules").exists()

    def restore(self, commit: str) -> "Worktree":
        """Make the tree hold this commit and nothing else."""
        self._our_git("read-tree", "--reset", "-u", commit)
        self._our_git("clean", "-ffdxq")
        delete(self.spare)
        self._reset_agents_git(commit)
        return self

    def _reset_agents_git(self, commit: str) -> None:
        """Reset the agent's HEAD and index to a clean checkout of `commit`, which our index must already hold."""
        for entry in self._git_folder.iterdir():
            if entry.name not in _REGISTRATION:
                delete(entry)
        self._agents_git("update-ref", "--no-deref", "HEAD", commit)
        shutil.copy2(self.folder / "index", self._git_folder / "index")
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
        # A folder of the checkout may be a committed link in this tree.
        borrowed = [
            name for name in borrowed if (self.path / name).parent.resolve().is_relative_to(self.path.resolve())
        ]
        for name in borrowed:
            delete(self.path / name)
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(root / name, self.path / name)
        return borrowed

    def lay_over(self, files: Mapping[str, bytes | None]) -> None:
        """Write these files, and delete those that are None. Nothing is written through a link."""
        for name, content in files.items():
            path = self.path / name
            for folder in reversed(Path(name).parents[:-1]):
                if (self.path / folder).is_symlink() or (self.path / folder).is_file():
                    delete(self.path / folder)
            if content is None or path.is_symlink() or path.is_dir():
                delete(path)
            if content is not None:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)

    def record_baseline(self, task: str, base: str, folders: Sequence[str], borrowed: Sequence[str]) -> None:
        """Record the baseline. Any later change in the tree counts as the producer's work."""
        prepared = {name: self._stamp(name) for name in self._our_git.paths("ls-files", "-m", *_IGNORING)}
        self.baseline = Baseline(task, base, self.commit, self._branch.heads(), prepared, folders, borrowed)
        # Unlike msgspec, `json` carries a file name that is not UTF-8.
        (self.folder / _BASELINE_FILE).write_text(json.dumps(msgspec.structs.asdict(self.baseline)))

    def seal(self, subject: str, trailer: str) -> str:
        """One commit on the base with all the producer's edits, kept under a ref; the base if it made none."""
        baseline = self.baseline
        assert baseline is not None
        self.path.mkdir(parents=True, exist_ok=True)
        tree = self._stage(baseline)
        commit = baseline.base
        if tree != self._our_git("rev-parse", f"{baseline.base}^{{tree}}"):
            theirs = self._agents_git.ask(
                "log", "--reverse", "--max-count=100", "--format=- %s", f"{baseline.start}..HEAD"
            )
            commit = self._branch.commit(tree, [baseline.base], "\n\n".join(filter(None, (subject, theirs, trailer))))
            self._branch.keep(baseline.task, commit)
        if switched_to := self._agents_git.ask("symbolic-ref", "--quiet", "HEAD"):
            if (head := self._agents_git.commit_of("HEAD")) and head != baseline.heads.get(switched_to):
                self._branch.keep(baseline.task, head)
            self._branch.put_back(switched_to, baseline.heads.get(switched_to))
        self._reset_agents_git(commit)
        (self.folder / _BASELINE_FILE).unlink()
        self.baseline = None
        return commit

    def remove(self) -> None:
        # `git worktree prune` would also drop the user's worktrees on a disk that is not mounted.
        delete(self.folder)
        with self._branch.worktree_lock():
            delete(self._git_folder)
            with suppress(OSError):
                self._git_folder.parent.rmdir()

    def _stage(self, baseline: Baseline) -> str:
        """Put the producer's edits in our index, and return their git tree."""
        not_edits = {name for name, stamp in baseline.prepared.items() if self._stamp(name) == stamp}
        self._our_git("add", "--update")
        self._our_git(
            "update-index", "--add", "--replace", "-z", "--stdin", stdin=nul_separated(self._new(baseline, not_edits))
        )
        if not_edits and (
            undo := not_edits.intersection(self._our_git.paths("diff-index", "--cached", "--name-only", baseline.start))
        ):
            reset = ("--literal-pathspecs", "reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul")
            self._our_git(*reset, baseline.start, stdin=nul_separated(undo))
        return self._our_git("write-tree")

    def _new(self, baseline: Baseline, not_edits: set[str]) -> set[str]:
        """The files that the producer made."""
        new = set(self._our_git.paths("ls-files", *_IGNORING)) - not_edits
        # Git would leave out the files of a repository that the agent made within this one.
        if nested := [self.path / name / ".git" for name in new if name.endswith("/")]:
            for git_folder in nested:
                delete(git_folder)
            return self._new(baseline, not_edits)
        wanted = {*baseline.borrowed_folders}
        # The agent's index may be broken, and only says which ignored files it added by force.
        with suppress(GitError):
            added = self._agents_git.paths("diff-index", "--cached", "--name-only", "--diff-filter=A", baseline.start)
            wanted |= set(added) - new - not_edits
        if wanted:
            ignored = set(self._our_git.paths("ls-files", *_UNTRACKED)).difference(baseline.borrowed)
            new.update(name for name in ignored if name in wanted or name.startswith(tuple(baseline.borrowed_folders)))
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
