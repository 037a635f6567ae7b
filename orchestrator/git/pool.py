"""The worktrees of a run: a clean tree for each attempt, and accepted work merged into the run's own branch."""

import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import count
from pathlib import Path
from typing import TypeVar, TypeVarTuple

import anyio
from msgspec.structs import replace

from orchestrator.core.errors import CallError, InputError, NotReadyError
from orchestrator.core.findings import Edits, Finding, clip
from orchestrator.core.secrets import secrets_in_use
from orchestrator.core.tasks import Task
from orchestrator.git.command import Git, GitError, checkout_of
from orchestrator.git.dependencies import Dependencies
from orchestrator.git.files import delete, lay_over
from orchestrator.git.preflight import refuse_paths_into, require_dependencies
from orchestrator.git.protected import pathspecs
from orchestrator.git.protocol import Merged, SetupError, WorkDir
from orchestrator.git.run_branch import Branch, ConflictError, printable
from orchestrator.git.superseded import EarlierWork, trailers
from orchestrator.git.worktree import Sealed, Worktree
from orchestrator.processes.children import argv_of, run_process

_Result = TypeVar("_Result")
_Arguments = TypeVarTuple("_Arguments")
# The first version with `git merge-tree --write-tree`.
_OLDEST_GIT = (2, 38)
_MOST_LISTED = 5
_REDO = (
    "Other work was merged meanwhile, and it conflicts with yours in: {}\nDo the task again on the code as it is now."
)
_UNDELIVERABLE = (
    "its edits to {} cannot be merged, since those files belong to a submodule or another repository, or were only "
    "borrowed."
)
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
        git("rev-parse", "--git-dir")
        if not git.commit_of("HEAD"):
            raise InputError("worktrees start from the last commit, and this repository has none. Make one first.")
        warnings = [
            f"the protected path '{pattern}' matches no committed file"
            for pattern in dict.fromkeys(pattern for task in tasks for pattern in task.protected)
            if not git("ls-files", *pathspecs([pattern]))
        ]
        if Path(cwd).resolve() != checkout and not git("ls-tree", "HEAD"):
            warnings.append(f"nothing in this folder is committed to {checkout}, so it is empty in a worktree")
        elif names := [name for name in _uncommitted(git, borrowed) if not name.endswith(_OUR_SETTINGS)]:
            warnings.append(f"the run starts from your last commit, without your changes to {_listed(names)}")
        for task in tasks:
            refuse_paths_into(checkout, task)
        unprepared = (checkout / ".gitmodules").exists() and not any(task.setup for task in tasks)
        if unprepared and re.search(r"^-", Git(checkout).ask("submodule", "status") or "", re.MULTILINE):
            warnings.append("submodules that you have not checked out are empty in a worktree too")
    except GitError as error:
        raise InputError(str(error)) from None
    return warnings


async def prune_worktrees(cwd: str, run: str) -> None:
    """Delete what a run keeps in the repository, rejected attempts included, except its branch."""

    def prune() -> None:
        branch = Branch(cwd, run)
        branch.remove_trees()
        branch.forget()

    if in_repository(cwd):
        await _blocking(prune)


class Worktrees:
    """See `Workspaces`. Git's work is done in threads, which a cancellation waits for, so no step is left half done.

    `part_of` names the run, if `run` is only one step of it.
    """

    def __init__(self, cwd: str, run: str, part_of: str = "") -> None:
        self._run, self._is_step = part_of or run, bool(part_of)
        self._cwd = Path(cwd).resolve()
        self._branch = Branch(cwd, run)
        self._dependencies = Dependencies(self._branch.root, self._cwd)
        self._trees: dict[str, Worktree] = {}
        # The trees that hold just a commit, for checks.
        self._places: dict[str, WorkDir] = {}
        self._bases: dict[str, str] = {}
        # Restoring a tree writes only the files that differ, where a new one writes them all.
        self._idle: list[Worktree] = []
        self._numbers = count(1)
        self._merging = anyio.Lock()
        self._earlier: EarlierWork | None = None
        self._sealed: dict[str, Sealed] = {}
        self._warnings: list[str] = []
        self._built_on: set[str] = set()
        self._borrowed: set[str] = set()
        # The latest commit of each task whose work is not on the branch.
        self._unmerged: dict[str, str] = {}

    async def open(self, task: Task, env: Mapping[str, str], work: Edits | None) -> WorkDir:
        await self._begin(task)
        if self._earlier and self._earlier.concerns(task):
            async with self._merging:
                await _blocking(self._earlier.withdraw, task)
        base, start = await _blocking(self._starting_point, task, work)
        self._bases[task.name] = base
        place, borrowed = await self._prepare(task, env, start)
        await require_dependencies(task, place, self._cwd)
        folders = [f"{path}/" for path in self._paths_to_borrow(task)]
        await _blocking(self._trees[task.name].record_baseline, task.name, base, folders, borrowed)
        return place

    async def seal(self, task: Task, reports: Sequence[str] = ()) -> Edits:
        tree = self._trees[task.name]
        assert tree.baseline is not None
        base = tree.baseline.base
        sealed = await _blocking(self._seal, tree, _subject(task), trailers(task, self._run))
        work = await _blocking(self._branch.describe, base, sealed.commit, task.protected, reports)
        if sealed.left_out and work.diff:
            work = replace(work, diff=f"{work.diff}\n\nLeft out, since git ignores them: {_listed(sealed.left_out)}")
        if sealed.undeliverable:
            saved = f" They are saved: git show {sealed.saved[:12]}" if sealed.saved else ""
            work = replace(work, incomplete=_UNDELIVERABLE.format(_listed(sealed.undeliverable)) + saved)
        return work

    def saved_of(self, task: Task) -> str:
        """The commit that keeps the files which the task's last sealed work lacks, if there is one."""
        return self._sealed[task.name].saved

    async def enter(self, task: Task, env: Mapping[str, str], work: Edits) -> WorkDir:
        if task.name in self._places and self._trees[task.name].commit == work.commit:
            return self._places[task.name]
        await self._begin(task)
        # The producer's caches, installed packages and ignored files all go, and `setup` runs on what it committed.
        place = self._places[task.name] = (await self._prepare(task, env, work.commit))[0]
        return place

    async def merge(
        self, task: Task, env: Mapping[str, str], work: Edits, recheck: Callable[[WorkDir], Awaitable[Finding]]
    ) -> Finding:
        await self._begin(task)
        async with self._merging:
            await _blocking(self._branch.follow)
            if not await _blocking(self._branch.holds, work.commit):
                try:
                    merged = await _blocking(self._branch.merged_with, work.commit, task.name)
                except ConflictError as files:
                    return Finding("CONFLICT", clip(f"merge conflict in {files}", 200), _REDO.format(clip(str(files))))
                if merged != work.commit and any(check.command for check in task.checks):
                    try:
                        finding = await recheck((await self._prepare(task, env, merged))[0])
                    except SetupError as error:
                        return error.finding()
                    if finding.verdict != "PASS":
                        return finding
                await _blocking(self._branch.advance, merged)
            tip = self._branch.tip
        self._unmerged.pop(task.name, None)
        if not await _blocking(self._branch.git.commit_of, f"refs/heads/{self._branch.name}") and not self._is_step:
            return Merged("PASS")
        return Merged("PASS", commit=tip, branch=self._branch.name)

    def base_of(self, task: Task) -> str:
        return self._bases[task.name]

    @asynccontextmanager
    async def scratch(
        self, task: Task, env: Mapping[str, str], commit: str, overlay: Mapping[str, bytes | None] = {}
    ) -> AsyncIterator[WorkDir]:
        await self._begin(task)
        apart = replace(task, name=f"{task.name}\0{next(self._numbers)}")
        try:
            place, _ = await self._prepare(apart, env, commit)
            await _blocking(lay_over, self._trees[apart.name].path, overlay)
            yield place
        finally:
            with anyio.CancelScope(shield=True):
                await self.close(apart)

    async def read(self, commit: str, paths: Sequence[str]) -> dict[str, bytes | None]:
        return await _blocking(self._branch.read, commit, paths)

    async def close(self, task: Task) -> None:
        # The tree then stays where it is, for `finish` to try again and report.
        with suppress(CallError):
            await _blocking(self._release, task.name)

    async def settle(self, standing: Collection[str], tasks: Collection[str]) -> None:
        """At the end of a resumed run, make the branch hold the `standing` commits and no other work of `tasks`."""
        try:
            await self._begin(Task(""))
            assert self._earlier is not None
            await _blocking(self._earlier.settle, standing, tasks)
        except CallError as error:
            self._warnings.append(f"warning: superseded work may still be on the branch, since {error}")

    async def finish(self) -> list[str]:
        self._trees, self._idle = {}, []
        try:
            await _blocking(self._remove_trees)
        except CallError as error:
            return [*await _blocking(self._closing_lines), f"warning: {error}"]
        return await _blocking(self._closing_lines)

    async def _begin(self, task: Task) -> None:
        if self._earlier and self._built_on.issuperset(task.builds_on):
            return
        async with self._merging:
            if not self._earlier:
                await _blocking(self._remove_trees)
                await _blocking(self._branch.begin)
                since = "HEAD" if self._is_step else f"{self._branch.refs}/base"
                self._earlier = await _blocking(EarlierWork, self._branch, self._run, since)
            for commit in task.builds_on:
                await _blocking(self._build_on, commit)
                self._built_on.add(commit)

    async def _prepare(self, task: Task, env: Mapping[str, str], commit: str) -> tuple[WorkDir, list[str]]:
        """Make the task's tree hold `commit`, ready to run in. Also returns the files that it borrowed."""
        tree = await _blocking(self._tree_holding, task.name, commit)
        borrowed = await _blocking(tree.borrow, self._paths_to_borrow(task))
        here = tree.path / self._cwd.relative_to(self._branch.root)
        await anyio.Path(here).mkdir(parents=True, exist_ok=True)
        variables = await _blocking(self._dependencies.provide_python, tree.path, tree.spare, env)
        variables |= await _blocking(self._dependencies.provide_caches, tree, env)
        place = WorkDir(str(here), {**self._branch.identity, **variables, "PWD": str(here)})
        if task.setup:
            done = await run_process(argv_of(task.setup), cwd=here, env={**env, **place.env})
            if done.returncode:
                raise SetupError(
                    f"setup exited with {done.returncode}: {clip(done.stderr + done.stdout, 2000).strip()}"
                )
        # Only now, so that nothing is copied for a setup command to replace.
        await _blocking(self._dependencies.provide_node, tree)
        return place, borrowed

    def _starting_point(self, task: Task, work: Edits | None) -> tuple[str, str]:
        """The commit that the attempt's work will sit on, and the one that its tree holds at first."""
        tip = self._branch.tip
        if work is None:
            return tip, tip
        try:
            return tip, self._branch.merged_with(work.commit, task.name)
        except ConflictError:
            return work.base, work.commit

    def _build_on(self, commit: str) -> None:
        if not self._branch.holds(commit):
            try:
                self._branch.advance(self._branch.merged_with(commit, "earlier work"))
            except ConflictError as files:
                raise CallError(f"earlier work conflicts in {files}. Run `git merge {commit[:12]}` first.") from None

    def _tree_holding(self, task: str, commit: str) -> Worktree:
        self._release(task)
        # Another thread may take the last idle tree between a test and a pop.
        with suppress(IndexError):
            tree = self._trees[task] = self._idle.pop()
            try:
                return tree.restore(commit)
            except (GitError, OSError):
                delete(self._trees.pop(task).folder)
        tree = self._trees[task] = Worktree(self._branch, self._branch.folder / str(next(self._numbers)))
        return tree.restore(commit)

    def _paths_to_borrow(self, task: Task) -> list[str]:
        paths = [os.path.relpath(self._cwd / path, self._branch.root) for path in task.borrow]
        self._borrowed.update(paths)
        return paths

    def _seal(self, tree: Worktree, subject: str, trailer: str = "") -> Sealed:
        assert tree.baseline is not None
        task, base = tree.baseline.task, tree.baseline.base
        sealed = self._sealed[task] = tree.seal(subject, trailer)
        if sealed.commit != base or (sealed.undeliverable and sealed.saved):
            self._unmerged[task] = sealed.commit if sealed.commit != base else sealed.saved
        return sealed

    def _save(self, tree: Worktree) -> None:
        if tree.baseline:
            self._seal(tree, f"{tree.baseline.task}: unfinished")

    def _release(self, task: str) -> None:
        self._places.pop(task, None)
        if tree := self._trees.pop(task, None):
            self._save(tree)
            self._idle.append(tree)

    def _remove_trees(self) -> None:
        """Save the edits in the run's worktrees, including those of a crashed process, and remove the worktrees."""
        faults = []
        for tree in Worktree.existing(self._branch):
            try:
                self._save(tree)
                delete(tree.folder)
            except (GitError, OSError) as error:
                faults.append(f"the worktree {tree.path} is left in place, since {error}")
        if faults:
            raise CallError("\n".join(faults))
        self._branch.remove_trees()

    def _closing_lines(self) -> list[str]:
        branch = self._branch
        if not branch.git.commit_of(f"{branch.refs}/base"):
            return []
        lines = []
        if branch.git.commit_of(f"refs/heads/{branch.name}"):
            lines.append(f"The run's work is on the branch {branch.name}. To take it: git merge {branch.name}")
        for task, commit in list(self._unmerged.items())[:_MOST_LISTED]:
            lines.append(f"The last edits of {task} are not merged. To see them: git show {commit[:12]}")
        if len(self._unmerged) > _MOST_LISTED:
            lines.append(f"For the other tasks' edits: git for-each-ref {branch.refs}/attempts")
        lines = lines or ["No files were changed."]
        for task, sealed in [entry for entry in self._sealed.items() if entry[1].left_out][:_MOST_LISTED]:
            saved = f" To see them: git show {sealed.saved[:12]}" if sealed.saved else ""
            lines.append(f"{task} also wrote {_listed(sealed.left_out)}, which git ignores and the work lacks.{saved}")
        lines += self._warnings + (self._earlier.warnings if self._earlier else [])
        if _uncommitted(branch.git, self._borrowed):
            lines.append("Your uncommitted changes were not part of the run, and are untouched.")
        return lines


def _listed(names: Sequence[str]) -> str:
    return printable(", ".join(names[:_MOST_LISTED])) + " and more" * (len(names) > _MOST_LISTED)


def _uncommitted(git: Git, besides: Iterable[str]) -> list[str]:
    others = (f":(exclude,literal){path}" for path in besides)
    return [line[3:] for line in git.paths("status", "--no-renames", "--untracked-files=all", "--", ":/", *others)]


def _subject(task: Task) -> str:
    asked = secrets_in_use().redact(task.prompt).strip().partition("\n")[0]
    if not asked or (task.template and "{" in asked):
        return f"Task {task.name}"
    subject = f"{task.name}: {asked}"
    return subject if len(subject) <= 72 else subject[:69] + "..."


async def _blocking(function: Callable[[*_Arguments], _Result], *arguments: *_Arguments) -> _Result:
    try:
        return await anyio.to_thread.run_sync(function, *arguments)
    except OSError as error:
        raise CallError(f"cannot manage the worktree: {error}") from error
