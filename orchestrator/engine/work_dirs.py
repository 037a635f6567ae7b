"""Where a step runs: the folder of the run or a worktree, and what is kept there between the tries at a call."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

import anyio
from msgspec.structs import replace

from orchestrator.core.calls import Call
from orchestrator.core.errors import CallError, MachineError
from orchestrator.core.findings import Edits
from orchestrator.core.steps import CHECK_FIRST, Spawn
from orchestrator.core.tasks import Task
from orchestrator.engine.call_folders import CallFolders
from orchestrator.engine.protocols import Needs
from orchestrator.engine.task_context import TaskContext
from orchestrator.git.messages import subject_of
from orchestrator.git.protocol import WorkDir, Workspaces
from orchestrator.processes.machine import full_disk, moved, temp_folder
from orchestrator.processes.stopped_time import move_on_after

if TYPE_CHECKING:
    from orchestrator.engine.check_runs import CheckRuns, KeptRuns


class WorkDirs:
    """A run with `workspaces` also has `kept`."""

    def __init__(
        self, context: TaskContext, run: str, workspaces: Workspaces | None = None, kept: "KeptRuns | None" = None
    ) -> None:
        self._context = context
        self._folders = CallFolders(context.cwd, run)
        self._workspaces = workspaces
        self._kept = kept
        self._here = WorkDir(context.cwd)

    async def place_call(self, task: Task, needs: Needs, step: Spawn, call: Call, edits_files: bool) -> None:
        """Give a call its folders. Raises `MachineError` if the agent would have no room to work."""
        if task.workspace == "worktree" and not step.by_checker:
            subject = subject_of(task, call.prompt)
            place = await self._tree(
                task, needs, partial(self._trees.open, work=step.work, call=step.key, subject=subject)
            )
        else:
            place = await self.for_check(task, needs, step.work, step.key if edits_files else "")
        call.cwd, call.env, call.interrupted = place.cwd, place.env or None, place.continued
        if step.route.rule == CHECK_FIRST.rule or not (edits_files or task.workspace == "worktree"):
            return
        if trouble := self.trouble_for(call):
            if not place.continued and self._workspaces:
                await self._workspaces.answered(task, step.key)
            raise trouble
        if edits_files and step.key:
            call.state_dir, existed = self._folders.open(step.key)
            call.interrupted |= existed
        if task.workspace == "worktree" and not step.by_checker and any(check.command for check in task.checks):
            runs = self.check_runs(task, needs)
            runs.kept.start(runs, self._trees.base_of(task))

    def trouble_for(self, call: Call) -> MachineError | None:
        """What is wrong now with the places that an agent writes to."""
        return moved(self._here.cwd) or full_disk(call.cwd, call.state_dir, temp_folder(), self._here.cwd)

    async def for_check(self, task: Task, needs: Needs, work: Edits | None, call: str = "") -> WorkDir:
        if task.workspace != "worktree":
            return WorkDir(self._here.cwd, self._context.environment(task, needs)) if task.env else self._here
        if work is None:
            return await self._tree(task, needs, partial(self._trees.open, work=None))
        return await self._tree(task, needs, partial(self._trees.enter, work=work, call=call))

    async def reopen(self, task: Task, call: str) -> bool:
        return await self._trees.reopen(task, call)

    async def seal(self, task: Task, prompt: str, reply: str) -> Edits:
        # The reply is paid for, so even an abort lets its edits be committed and recorded.
        with anyio.CancelScope(shield=True):
            return await self._trees.seal(task, self._context.report_files(task), subject_of(task, prompt, reply))
        raise AssertionError("nothing cancels the shield")

    def check_runs(self, task: Task, needs: Needs) -> "CheckRuns":
        from orchestrator.engine.check_runs import CheckRuns

        assert self._kept is not None
        env, render = self._context.environment(task, needs), partial(self._context.render, task, needs)
        return CheckRuns(self._filled(task, needs), env, render, self._trees, self._kept)

    async def answered(self, task: Task, call: str) -> None:
        self._folders.remove(call)
        if self._workspaces and task.workspace == "worktree":
            await self._workspaces.answered(task, call)

    async def release(self, task: Task) -> None:
        if self._kept:
            self._kept.stop(task)
        if self._workspaces:
            await self._workspaces.close(task)

    @property
    def _trees(self) -> Workspaces:
        assert self._workspaces is not None
        return self._workspaces

    async def _tree(self, task: Task, needs: Needs, prepare: Callable[..., Awaitable[WorkDir]]) -> WorkDir:
        env = self._context.environment(task, needs)
        with move_on_after(task.timeout):
            place = await prepare(self._filled(task, needs), env)
            return replace(place, env={**env, **place.env})
        raise CallError(f"its worktree was not ready after {task.timeout:g} s")

    def _filled(self, task: Task, needs: Needs) -> Task:
        """The task with the templates that its worktree reads filled in."""
        render = partial(self._context.render, task, needs)
        if task.branch:
            from orchestrator.git.task_branches import branch_name

            task = replace(task, branch=branch_name(render(task.branch)))
        if not task.setup or isinstance(task.setup, str):
            return task
        return replace(task, setup=[render(word) for word in task.setup])
