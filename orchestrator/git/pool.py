"""The worktrees of a run: a clean tree for each attempt, and accepted work merged into the run's own branch."""

import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path

import anyio
from msgspec.structs import replace

from orchestrator.core.errors import CallError, MachineError
from orchestrator.core.findings import Edits, Finding, clip
from orchestrator.core.tasks import Task
from orchestrator.git.borrowing import Borrowing
from orchestrator.git.closing_lines import closing_lines
from orchestrator.git.command import blocking
from orchestrator.git.dependencies import Dependencies
from orchestrator.git.files import keeps_a_size, lay_over
from orchestrator.git.messages import subject_of
from orchestrator.git.preflight import require_dependencies
from orchestrator.git.protocol import Merged, SetupError, WorkDir
from orchestrator.git.repository import listed
from orchestrator.git.run_branch import Branch, ConflictError, refuse_checked_out
from orchestrator.git.superseded import EarlierWork, trailers
from orchestrator.git.task_branches import TaskBranches
from orchestrator.git.trees import Trees
from orchestrator.processes.children import argv_of, run_process
from orchestrator.processes.machine import unhindered

_REDO = (
    "Other work was merged meanwhile, and it conflicts with yours in: {}\nDo the task again on the code as it is now."
)
_UNDELIVERABLE = (
    "its edits to {} cannot be merged, since those files belong to a submodule or another repository, or were only "
    "borrowed."
)
# The times of files come from a clock that lags by a tick.
_CLOCK_TICK = 0.02


class Worktrees:
    """See `Workspaces`. `part_of` names the run, if `run` is only one step of it. For `held`, see `Trees`."""

    def __init__(self, cwd: str, run: str, part_of: str = "", held: Collection[str] = ()) -> None:
        self._run, self._is_step = part_of or run, bool(part_of)
        self._cwd = Path(cwd).resolve()
        self._branch = Branch(cwd, run)
        self._task_branches = TaskBranches(self._branch, copied=self._is_step)
        self._dependencies = Dependencies(self._branch.root, self._cwd)
        self._borrowing = Borrowing(self._branch)
        self._trees = Trees(self._branch, held)
        # Where a producer works, and the trees that hold just a commit, for checks.
        self._opened: dict[str, WorkDir] = {}
        self._places: dict[str, WorkDir] = {}
        self._bases: dict[str, str] = {}
        self._numbers = count(1)
        self._merging = anyio.Lock()
        self._earlier: EarlierWork | None = None
        self._warnings: list[str] = []
        self._built_on: set[str] = set()
        self._borrowed: set[str] = set()

    async def open(
        self, task: Task, env: Mapping[str, str], work: Edits | None, call: str = "", subject: str = ""
    ) -> WorkDir:
        tree = self._trees.of_task.get(task.name)
        if call and tree and tree.call == call and tree.baseline and task.name in self._opened:
            return replace(self._opened[task.name], continued=True)
        await self._begin(task)
        if self._earlier and self._earlier.concerns(task):
            async with self._merging:
                await blocking(self._earlier.withdraw, task)
        await blocking(self._trees.release, task.name)
        earlier = self._trees.unfinished.get(call)
        edits = Edits(earlier.base, earlier.commit) if earlier and earlier.commit != earlier.base else None
        base, start = await blocking(self._starting_point, task, edits or work)
        self._bases[task.name] = base
        self._borrowing.search_again()
        # Half-made edits may break `setup`, so they come after it, as they did the first time.
        place, borrowed = await self._prepare(task, env, base if edits else start, call)
        await require_dependencies(task, place, self._cwd)
        tree, folders = self._trees.of_task[task.name], [f"{path}/" for path in self._paths_to_borrow(task)]
        subject = subject or subject_of(task, task.prompt)
        await blocking(tree.record_baseline, task.name, subject, base, folders, borrowed, start if edits else "")
        await blocking(tree.begin_call, call)
        self._opened[task.name] = place
        return replace(place, continued=edits is not None)

    async def seal(self, task: Task, reports: Sequence[str] = (), subject: str = "") -> Edits:
        tree = self._trees.of_task[task.name]
        try:
            if tree.baseline:
                await blocking(self._trees.seal, tree, subject or tree.baseline.subject, trailers(task, self._run))
            assert tree.edits is not None
            work = await blocking(self._branch.describe, *tree.edits, task.protected, reports)
        except MachineError:
            self._trees.held.add(tree.call)
            raise
        self._trees.held.discard(tree.call)
        sealed = self._trees.sealed[task.name]
        if sealed.left_out and work.diff:
            work = replace(work, diff=f"{work.diff}\n\nLeft out, since git ignores them: {listed(sealed.left_out)}")
        if sealed.undeliverable:
            saved = f" They are saved: git show {sealed.saved[:12]}" if sealed.saved else ""
            work = replace(work, incomplete=_UNDELIVERABLE.format(listed(sealed.undeliverable)) + saved)
        return work

    async def reopen(self, task: Task, call: str) -> bool:
        await self._begin(task)
        return await blocking(self._trees.take_held, task.name, call)

    async def answered(self, task: Task, call: str) -> None:
        if call not in self._trees.held:
            # What is left goes with the run's other refs.
            with suppress(CallError, MachineError):
                await blocking(self._trees.answered, task.name, call)

    def saved_of(self, task: Task) -> str:
        """The commit that keeps the files which the task's last sealed work lacks, if there is one."""
        return self._trees.sealed[task.name].saved

    async def enter(self, task: Task, env: Mapping[str, str], work: Edits, call: str = "") -> WorkDir:
        tree = self._trees.of_task.get(task.name)
        elsewhere = call in self._trees.unfinished and not (tree and tree.call == call)
        if elsewhere or not (tree and task.name in self._places and tree.commit == work.commit):
            await self._begin(task)
            # The producer's caches, installed packages and ignored files go, and `setup` runs on what it committed.
            self._places[task.name] = (await self._prepare(task, env, work.commit, call))[0]
        if call:
            await blocking(self._trees.of_task[task.name].begin_call, call)
        return self._places[task.name]

    async def merge(
        self, task: Task, env: Mapping[str, str], work: Edits, recheck: Callable[[WorkDir], Awaitable[Finding]]
    ) -> Finding:
        await self._begin(task)
        if task.branch:
            return await self._land_apart(task, work)
        async with self._merging:
            checked_out_in = await blocking(self._branch.follow)
            if not await blocking(self._branch.holds, work.commit):
                refuse_checked_out(self._branch.name, checked_out_in)
                try:
                    merged = await blocking(self._branch.merged_with, work.commit)
                except ConflictError as files:
                    return Finding("CONFLICT", clip(f"merge conflict in {files}", 200), _REDO.format(clip(str(files))))
                if merged != work.commit and any(check.command for check in task.checks):
                    try:
                        finding = await recheck((await self._prepare(task, env, merged))[0])
                    except SetupError as error:
                        return error.finding()
                    if finding.verdict != "PASS":
                        return finding
                await blocking(self._branch.advance, merged)
            tip, exists = self._branch.tip, self._branch.exists
        self._trees.unmerged.pop(task.name, None)
        if not exists and not self._is_step:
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
            await _lay_over_visibly(self._trees.of_task[apart.name].path, overlay)
            yield place
        finally:
            with anyio.CancelScope(shield=True):
                await self.close(apart)

    async def read(self, commit: str, paths: Sequence[str]) -> dict[str, bytes | None]:
        return await blocking(self._branch.checkout.commits.read, commit, paths)

    async def close(self, task: Task) -> None:
        self._places.pop(task.name, None)
        self._opened.pop(task.name, None)
        # The tree then stays where it is, for `finish` to try again and report.
        with suppress(CallError, MachineError):
            await blocking(self._trees.release, task.name)

    async def settle(self, standing: Collection[str], tasks: Collection[str]) -> None:
        """At the end of a resumed run, make the branch hold the `standing` commits and no other work of `tasks`."""
        try:
            await self._begin(Task(""))
            assert self._earlier is not None
            await blocking(self._earlier.settle, standing, tasks)
        except (CallError, MachineError) as error:
            self._warnings.append(f"warning: superseded work may still be on the branch, since {error}")

    async def save(self, resumable: bool = True) -> None:
        """Commit what is in the trees, and remove them."""
        await blocking(self._trees.remove_all, resumable)

    async def finish(self, resumable: bool = True) -> list[str]:
        faults, lines = [], []
        try:
            await self.save(resumable)
        except CallError as error:
            faults.append(f"warning: {error}")
        except MachineError as error:
            faults.append(f"warning: worktrees are left for `resume` or `prune`, since {error}")
        warnings = self._warnings + (self._earlier.warnings if self._earlier else [])
        with suppress(CallError, MachineError):
            lines = await blocking(closing_lines, self._branch, self._trees, warnings, self._borrowed)
        return lines + faults

    async def _begin(self, task: Task) -> None:
        if self._earlier and self._built_on.issuperset(task.builds_on):
            return
        async with self._merging:
            if not self._earlier:
                await blocking(self._trees.remove_all)
                await blocking(self._branch.begin)
                since = "HEAD" if self._is_step else f"{self._branch.refs}/base"
                self._earlier = await blocking(EarlierWork, self._branch, self._run, since)
            for commit in task.builds_on:
                await blocking(self._build_on, commit)
                self._built_on.add(commit)

    async def _land_apart(self, task: Task, work: Edits) -> Merged:
        name = await blocking(self._task_branches.land, task, work)
        self._trees.unmerged.pop(task.name, None)
        if name and name != task.branch:
            self._warnings.append(f"warning: the work of {task.name} is on {name}, since {task.branch} was taken")
        return Merged("PASS", commit=name and work.commit, branch=name)

    async def _prepare(
        self, task: Task, env: Mapping[str, str], commit: str, call: str = ""
    ) -> tuple[WorkDir, list[str]]:
        """Make the task's tree hold `commit`, ready to run in. Also returns the files that it borrowed."""
        self._places.pop(task.name, None)
        self._opened.pop(task.name, None)
        tree = await blocking(self._trees.holding, task.name, commit, call)
        borrowed = await blocking(self._borrowing.copy_into, tree.path, commit, self._paths_to_borrow(task))
        here = tree.path / self._cwd.relative_to(self._branch.root)
        await blocking(partial(here.mkdir, parents=True, exist_ok=True))
        variables = await blocking(self._dependencies.provide_python, tree.path, tree.spare, env)
        variables |= await blocking(self._dependencies.provide_caches, tree, env)
        place = WorkDir(str(here), {**self._branch.identity, **variables, "PWD": str(here)})
        if task.setup:
            done = await unhindered(
                partial(run_process, argv_of(task.setup), cwd=here, env={**env, **place.env}),
                lambda done: done.stderr + done.stdout if done.returncode else None,
                here,
                str(self._branch.root),
            )
            if done.returncode:
                raise SetupError(
                    f"setup exited with {done.returncode}: {clip(done.stderr + done.stdout, 2000).strip()}"
                )
        # Only now, so that nothing is copied for a setup command to replace.
        await blocking(self._dependencies.provide_node, tree)
        return place, borrowed

    def _starting_point(self, task: Task, work: Edits | None) -> tuple[str, str]:
        """The commit that the attempt's work will sit on, and one with `work` on top of that."""
        tip = self._task_branches.start_of(task) if task.branch else self._branch.tip
        if work is None:
            return tip, tip
        try:
            return tip, self._branch.merged_with(work.commit, tip)
        except ConflictError:
            return work.base, work.commit

    def _build_on(self, commit: str) -> None:
        self._branch.follow()
        if not self._branch.holds(commit):
            try:
                self._branch.advance(self._branch.merged_with(commit))
            except ConflictError as files:
                raise CallError(f"earlier work conflicts in {files}. Run `git merge {commit[:12]}` first.") from None

    def _paths_to_borrow(self, task: Task) -> list[str]:
        paths = [os.path.relpath(self._cwd / path, self._branch.root) for path in task.borrow]
        self._borrowed.update(paths)
        return paths


async def _lay_over_visibly(tree: Path, overlay: Mapping[str, bytes | None]) -> None:
    """The caches of mypy and Python know a file by its size and whole second, so one of the two has to differ.

    Where the size is the same, the overlay gets a second that neither the copy before it nor the one after it has.
    """
    if same_size := await blocking(keeps_a_size, tree, overlay):
        await _next_second()
    await blocking(lay_over, tree, overlay)
    if same_size:
        await _next_second()


async def _next_second() -> None:
    await anyio.sleep(1 - time.time() % 1 + _CLOCK_TICK)
