"""Refusing, before a run spends anything, the branches that its tasks could not have."""

from collections.abc import Iterator

from orchestrator.core.errors import InputError, MachineError
from orchestrator.core.tasks import Task
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.engine.task_context import TaskContext
from orchestrator.git.command import Git, GitError
from orchestrator.git.task_branches import Names, branch_name, clash_text


def check_branches(prepared: PreparedRun, context: TaskContext, remote: str | None = None) -> None:
    """A name that depends on another task's reply is checked when its task starts, still before its call."""
    try:
        # On a resume the run's own branches exist, and each task tells them from others as it starts.
        names = Names() if prepared.resumes else _in_use(Git(prepared.cwd), remote)
    except (GitError, MachineError) as error:
        raise InputError(str(error)) from None
    groups: dict[str, str] = {}
    for task in _known(prepared):
        group = task.batch or task.name
        try:
            name = branch_name(context.render(task, {}, task.branch or ""))
            # A task may go on from one that it needs, on the same branch.
            if groups.get(name) not in task.needs and (holder := names.in_the_way_of(name)):
                raise InputError(clash_text(name, holder))
        except InputError as error:
            raise InputError(f"task '{task.name}': {error}", at=("tasks", group, "branch")) from None
        names.add(name, f"that of {task.name}")
        groups[name] = group


def _in_use(git: Git, remote: str | None) -> Names:
    names = Names.in_repository(git)
    for line in git("ls-remote", "--heads", "--", remote).splitlines() if remote else ():
        name = line.partition("refs/heads/")[2]
        names.add(name, f"the branch {name} of {remote}")
    return names


def _known(prepared: PreparedRun) -> Iterator[Task]:
    for task in sorted(prepared.tasks, key=lambda task: len(task.needs)):
        if not task.branch or (task.needs and task.template and "{" in task.branch):
            continue
        if task.for_each is None:
            yield task
        elif prepared.sizes.get(task.name) is not None:
            yield from (task.for_item(index, item) for index, item in enumerate(prepared.items(task)))
