"""One tree: making it hold a commit, and reading an agent's edits back out. Calls block.

The agent's git uses the tree's own git folder. Ours uses the checkout's, with an index that lies beside the tree, so
what we read is the files, whatever the agent has staged, committed, configured or left half merged.
"""

import json
import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from orchestrator.core.secrets import secrets_in_use
from orchestrator.git import inner_repositories
from orchestrator.git.clone import Checkout
from orchestrator.git.command import Git, GitError, nul_separated
from orchestrator.git.files import delete, lay_over, stamp
from orchestrator.git.ignored import CACHES, is_code, is_private, is_product, outside_marked_folders, sources_among
from orchestrator.git.node_modules import NodeModules
from orchestrator.git.run_branch import Branch

_UNTRACKED = ("--others", *(f"--exclude={pattern}" for pattern in CACHES))
_IGNORING = (*_UNTRACKED, "--exclude-standard")
_BASELINE_FILE = "lease"
_CALL_FILE = "call"
_LARGEST_SAVED = 2**24


class Baseline(Struct, frozen=True):
    """A worktree's state when a producer started. It is on disk until the edits are committed, in case of a crash."""

    task: str
    base: str
    # What the tree held at first: `base`, or earlier work on top of it.
    start: str
    # The time and size of the files that preparing the tree made or changed.
    prepared: dict[str, str]
    # Folders whose new files count although git ignores them, and the files there that are not new.
    borrowed_folders: Sequence[str]
    borrowed: Sequence[str]
    # The state of each submodule, and of each repository that `setup` made.
    inner: dict[str, dict[str, str]] = {}
    # For the commit, should the producer be cut short.
    subject: str = ""


class Sealed(Struct, frozen=True):
    """`commit` is the work. `saved` is a commit on top of it with the files that it lacks, if it lacks any."""

    commit: str
    saved: str = ""
    # Edits that no commit of this repository can deliver.
    undeliverable: Sequence[str] = ()
    # Ignored files that are not known to be either source or build products.
    left_out: Sequence[str] = ()


class Worktree:
    """`folder` holds the tree, our index and the baseline."""

    def __init__(self, branch: Branch, folder: Path) -> None:
        self.folder = folder
        self.path = folder / "tree" / branch.folder.tree_name
        # For an attempt's files that must stay outside its worktree.
        self.spare = folder / "spare"
        self.baseline: Baseline | None = None
        self.commit = ""
        # The key of the call that works here, until its reply is stored, and the base and commit of its sealed edits.
        self.call = ""
        self.edits: tuple[str, str] | None = None
        self.node_modules: dict[Path, NodeModules] = {}
        self._branch = branch
        self._submodules: list[str] = []
        self._our_git = branch.checkout.git_for(self.path, folder / "index")

    @classmethod
    def existing(cls, branch: Branch) -> Iterator["Worktree"]:
        """The trees of the run that are on disk."""
        for folder in sorted(branch.folder.path.glob("*/tree")):
            tree = cls(branch, folder.parent)
            # The run may have begun in another of the repository's checkouts, whose folder has another name.
            tree.path = next(folder.iterdir(), tree.path)
            tree._our_git = branch.checkout.git_for(tree.path, tree.folder / "index")
            with suppress(FileNotFoundError):
                tree.call = (tree.folder / _CALL_FILE).read_text()
            with suppress(FileNotFoundError, ValueError):
                stored = json.loads((tree.folder / _BASELINE_FILE).read_text())
                tree.baseline = Baseline(**{key: stored[key] for key in Baseline.__struct_fields__ if key in stored})
            yield tree

    def restore(self, commit: str) -> "Worktree":
        """Make the tree hold this commit and nothing else."""
        for copy in self.node_modules.values():
            copy.take_back()
        delete(self.spare)
        self._unlock()
        self._submodules = _check_out(self._branch.checkout, self.path, self.folder / "index", commit)
        if self._branch.checkout.is_sparse:
            # What the run has written is there, also outside the folders that the user has checked out.
            written = ("-r", "--name-only", "--diff-filter=d", f"{self._branch.refs}/base", commit)
            absent = (
                name for name in self._our_git.paths("diff-tree", *written) if not os.path.lexists(self.path / name)
            )
            self._our_git("checkout-index", "--ignore-skip-worktree-bits", "-z", "--stdin", stdin=nul_separated(absent))
        self.commit = commit
        return self

    def begin_call(self, call: str) -> None:
        if call != self.call:
            (self.folder / _CALL_FILE).write_text(call)
            self.call = call

    def end_call(self) -> None:
        (self.folder / _BASELINE_FILE).unlink(missing_ok=True)
        (self.folder / _CALL_FILE).unlink(missing_ok=True)
        self.call, self.edits, self.baseline = "", None, None

    def record_baseline(
        self, task: str, subject: str, base: str, folders: Sequence[str], borrowed: Sequence[str], edits: str = ""
    ) -> None:
        """Any later change in the tree counts as the producer's work. The first is to put back the commit `edits`."""
        names = outside_marked_folders(self.path, self._our_git.paths("ls-files", "-m", *_UNTRACKED))
        prepared = {name: stamp(self.path / name) for name in names.difference(self._submodules)}
        repositories = (*self._submodules, *(name[:-1] for name in names if name.endswith("/")))
        inner = {name: inner_repositories.state_of(self.path / name) for name in repositories}
        baseline = Baseline(task, base, self.commit, prepared, folders, borrowed, inner, subject)
        if edits and (changed := self._our_git.paths("diff-tree", "-r", "--name-only", self.commit, edits)):
            self._put_back(edits, changed)
        # Unlike msgspec, `json` carries a file name that is not UTF-8.
        (self.folder / _BASELINE_FILE).write_text(json.dumps(msgspec.structs.asdict(baseline)))
        self.baseline = baseline

    def seal(self, subject: str, trailer: str) -> Sealed:
        """One commit on the base with all the producer's edits, kept under a ref; the base if it made none."""
        baseline = self.baseline
        assert baseline is not None
        self.path.mkdir(parents=True, exist_ok=True)
        self._unlock()
        undeliverable, left_out = self._stage(baseline)
        tree, commit = self._our_git("write-tree"), baseline.base
        commits = self._branch.checkout.commits
        if tree != commits.tree_of(baseline.base):
            message = "\n\n".join(filter(None, (subject, self._agents_subjects(baseline.start), trailer)))
            commit = self._branch.commit(tree, [baseline.base], message)
            commits.made(commit, tree)
            self._branch.keep(baseline.task, commit)
        saved = self._save(baseline.task, commit, [*undeliverable, *left_out])
        # Until a call's reply is stored, a crash must still find its edits.
        if not self.call:
            (self.folder / _BASELINE_FILE).unlink()
        self.baseline, self.edits = None, (baseline.base, commit)
        return Sealed(commit, saved, undeliverable, left_out)

    def _unlock(self) -> None:
        """Only we use these indexes, so a lock on one was left by a git that died."""
        for lock in self.folder.glob("*.lock"):
            lock.unlink()

    def _put_back(self, commit: str, changed: Sequence[str]) -> None:
        """Write the files that differ in `commit`, and leave what `setup` did to the others."""
        git = self._our_git
        kept = set(git.paths("ls-tree", "-r", "--name-only", commit)).intersection(changed)
        lay_over(self.path, dict.fromkeys(set(changed) - kept))
        git("read-tree", "--reset", commit)
        git("checkout-index", "--force", "--ignore-skip-worktree-bits", "-z", "--stdin", stdin=nul_separated(kept))

    @property
    def _agents_git(self) -> Git:
        return Git(self.path, {"GIT_DIR": str(self.path / ".git"), "GIT_WORK_TREE": str(self.path)})

    def _agents_subjects(self, start: str) -> str:
        """A list of the commits that the agent made itself."""
        head = self.path / ".git/HEAD"
        with suppress(OSError):
            if head.is_file() and head.read_bytes().strip() == start.encode():
                return ""
        listed = self._agents_git.ask("log", "--reverse", "--max-count=100", "--format=- %s", f"{start}..HEAD")
        return secrets_in_use().redact(listed or "")

    def _stage(self, baseline: Baseline) -> tuple[list[str], list[str]]:
        """Put the producer's edits in our index. Returns those that cannot be delivered, and those left out."""
        git = self._our_git
        not_edits = {name for name, was in baseline.prepared.items() if stamp(self.path / name) == was}
        undeliverable = []
        for name, before in baseline.inner.items():
            is_submodule = f"{name}/" not in baseline.prepared
            gone = not (self.path / name).is_dir()
            if edits := [] if gone else inner_repositories.edits_in(self.path / name, before, is_submodule):
                undeliverable += [f"{name}/{edit}" for edit in edits]
                not_edits.add(name)
        git("add", "--update", "--sparse")
        new, ignored = self._new(baseline, not_edits)
        self._add(new)
        if not_edits and (
            undo := not_edits.intersection(git.paths("diff-index", "--cached", "--name-only", baseline.start))
        ):
            reset = ("--literal-pathspecs", "reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul")
            git(*reset, baseline.start, stdin=nul_separated(undo))
        if made := ignored.difference(baseline.prepared):
            patch = git("-c", "core.bigFileThreshold=1m", "diff-index", "--cached", "--unified=0", baseline.start)
            added = "\n".join(line for line in patch.split("\n") if line.startswith("+") and line[:4] != "+++ ")
            self._add(sources := sources_among(self.path, made, git.paths("ls-files"), added))
            ignored -= sources
        ignored = {name for name in ignored if not is_product(self.path, name)}
        borrowed_code = set(filter(is_code, ignored.intersection(baseline.borrowed)))
        return sorted({*undeliverable, *borrowed_code}), sorted(ignored - borrowed_code)

    def _new(self, baseline: Baseline, not_edits: set[str]) -> tuple[set[str], set[str]]:
        """The untracked files that the producer wrote: those that are work, and the other ignored ones."""
        written = outside_marked_folders(self.path, self._our_git.paths("ls-files", *_UNTRACKED)) - not_edits
        # Git would leave out the files of a repository that the agent made within this one.
        if nested := [self.path / name / ".git" for name in written if name.endswith("/")]:
            for git_folder in nested:
                delete(git_folder)
            return self._new(baseline, not_edits)
        if not written:
            return set(), set()
        new = written.intersection(self._our_git.paths("ls-files", *_IGNORING))
        if ignored := written.difference(new, baseline.borrowed):
            new.update(name for name in ignored if name.startswith(tuple(baseline.borrowed_folders)))
            # The agent's index may be broken, and only says which ignored files it added by force.
            with suppress(GitError):
                added = ("--cached", "--name-only", "--diff-filter=A", baseline.start)
                new |= ignored.intersection(self._agents_git.paths("diff-index", *added))
        return new, written - new

    def _add(self, names: Collection[str]) -> None:
        if names:
            self._our_git("update-index", "--add", "--replace", "-z", "--stdin", stdin=nul_separated(names))

    def _save(self, task: str, commit: str, names: Sequence[str]) -> str:
        """Keep these files in a commit on top of `commit`, where a submodule is a folder of its edited files."""
        paths = {name: self.path / name for name in names if not is_private(name) and "\n" not in name}
        paths = {name: path for name, path in paths.items() if path.is_file() and not path.is_symlink()}
        if not (paths := {name: path for name, path in paths.items() if path.stat().st_size <= _LARGEST_SAVED}):
            return ""
        shutil.copy2(self.folder / "index", self.folder / "saved")
        git = self._branch.checkout.git_for(self.path, self.folder / "saved")
        blobs = git("hash-object", "-w", "--stdin-paths", stdin="".join(f"./{name}\n" for name in paths)).split()
        modes = ("100755" if os.access(path, os.X_OK) else "100644" for path in paths.values())
        entries = (f"{mode} {blob}\t{name}" for mode, blob, name in zip(modes, blobs, paths, strict=True))
        git("update-index", "--add", "--replace", "-z", "--index-info", stdin=nul_separated(entries))
        saved = self._branch.commit(git("write-tree"), [commit], f"{task}: files that are not part of the work")
        self._branch.keep(task, saved)
        return saved


def _check_out(checkout: Checkout, path: Path, index: Path, commit: str) -> list[str]:
    """Make `path` a clean clone at `commit`, with the submodules that the checkout has. Returns all its submodules."""
    if path.is_symlink() or path.is_file():
        delete(path)
    path.mkdir(parents=True, exist_ok=True)
    git, is_new = checkout.git_for(path, index), not any(path.iterdir())
    git("read-tree", "--reset", "-u", commit)
    if not is_new:
        git("clean", "-ffdxq")
    checkout.clone_into(path, commit, index)
    submodules = []
    for name, wanted in checkout.commits.submodules(commit).items():
        if (path / name).is_dir():
            submodules.append(name)
            inner = checkout.submodule(name)
            inner_index = index.with_name(f"{index.name}-{len(submodules)}")
            if inner and inner.git.commit_of(wanted):
                _check_out(inner, path / name, inner_index, wanted)
            else:
                delete(path / name)
                (path / name).mkdir()
    return submodules
