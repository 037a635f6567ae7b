"""Refusing, before a run, the attachments that cannot be sent, and documents that would go as bare paths."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import count
from pathlib import Path

from orchestrator.attachments.files import AttachedFiles, Entry
from orchestrator.attachments.paths import MissingError, Paths
from orchestrator.core.attachments import Attachment
from orchestrator.core.errors import InputError
from orchestrator.core.routes import Route
from orchestrator.core.tasks import Task
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.workflow.conditions import holds
from orchestrator.workflow.convert import fault
from orchestrator.workflow.item_checks import ItemCheck
from orchestrator.workflow.links import leaders_of
from orchestrator.workflow.templates import references


def check_attachments(prepared: PreparedRun, routes_of: Callable[[Task], Sequence[Route]]) -> AttachedFiles:
    """`routes_of` gives every route of a task and of its checkers."""
    by_name = {task.name: task for task in prepared.tasks}
    folder = prepared.workflow.folder or prepared.cwd
    root = prepared.project.root if prepared.project else Path(prepared.cwd)
    # Some people keep their whole home in a repository.
    paths = Paths((folder, prepared.cwd), prepared.cwd if root.resolve() == Path.home().resolve() else str(root))
    variables = {"inputs": prepared.workflow.inputs, "workflow_dir": folder}
    by_model = [task.name for task in prepared.tasks if task.attach and _leaders(task, by_name)[-1].items_from]
    attached = AttachedFiles(paths, variables, by_model, prepared.secrets)
    for task in filter(lambda task: task.attach, prepared.tasks):
        try:
            if prepared.options.temporal:
                raise InputError("files are not sent to Temporal's workers. Run this workflow without --temporal.")
            _check_task(prepared, task, attached, routes_of(task), by_name)
        except InputError as error:
            raise fault(("tasks", task.name, "attach"), str(error)) from None
    return attached


def refuse_bare_paths(prepared: PreparedRun, task: Task, routes: Sequence[Route]) -> None:
    """A model with no tools that is given only a file's name makes up what is in it."""
    blind = next((route for route in routes if prepared.backends[route.backend].sends_files), None)
    if not blind:
        return
    is_named = task.template and any(name == "item" for name, *_ in references(task.prompt))
    if path := next((item for item in prepared.items(task) if Path(prepared.cwd, item).is_file()), None):
        gets = f"only the path '{path}', and cannot open it" if is_named else f"nothing of '{path}'"
        raise fault(
            ("tasks", task.name, "for_each"),
            f"{blind.model or 'the model'} would get {gets}. "
            'Add `attach: "{{ item }}"` to send each file, or `attach: []` if its name is all that you mean.',
        )


def _check_task(
    prepared: PreparedRun, task: Task, attached: AttachedFiles, routes: Sequence[Route], by_name: dict[str, Task]
) -> None:
    models = dict.fromkeys((route.backend, route.model) for route in routes)

    def check(files: Sequence[Attachment]) -> None:
        for backend, model in models:
            prepared.backends[backend].check_files(files, model)

    def files_of(each: Task, entries: Sequence[Entry]) -> Iterator[Attachment]:
        for entry in entries:
            try:
                yield from attached.of_entry(each, entry, {})
            except MissingError as error:
                if not _may_be_written(task, by_name):
                    advice = " If an earlier task writes it, give that task a `files` check." if task.needs else ""
                    raise InputError(f"{error}{advice}") from None

    known = [entry for entry in attached.entries(task) if not entry.by_model]
    leaders = _leaders(task, by_name)
    conditions = [str(each.when) for each in leaders if each.when is not None]
    # A condition may leave out the very tasks that have no file, and only the run can tell if it reads a reply.
    if any(name == "needs" for condition in conditions for name, *_ in references(condition)):
        return
    variables = {"inputs": prepared.workflow.inputs, "workflow_dir": prepared.workflow.folder or prepared.cwd}

    def runs(each: Task) -> bool:
        return all(holds(condition, {**variables, "task": each.name, "item": each.item}) for condition in conditions)

    if not task.is_batch:
        check(list(files_of(task, known)) if runs(task) else [])
    # A generator can be read only once.
    elif leaders[-1].for_each is None or prepared.sizes[leaders[-1].name] is None:
        check([] if conditions else list(files_of(task, [entry for entry in known if entry.shared])))
    else:
        shared = cache(lambda: list(files_of(task, [entry for entry in known if entry.shared])))
        own, respelt = [entry for entry in known if not entry.shared], _item_check(prepared, task).respelt
        for each in filter(runs, map(task.for_item, count(), map(respelt, prepared.items(leaders[-1])))):
            files = shared()
            try:
                check([*files, *files_of(each, own)])
            except InputError as error:
                raise InputError(f"for {each.name}, {error}") from None


def _item_check(prepared: PreparedRun, task: Task) -> ItemCheck:
    batches = {each.name: each for each in prepared.tasks if each.is_batch}
    return ItemCheck(task, prepared.workflow.inputs, prepared.workflow.folder or prepared.cwd, batches)


def _leaders(task: Task, by_name: dict[str, Task]) -> list[Task]:
    """The task, and the batches that it follows. The last has the items."""
    return [task, *(by_name[name] for name in leaders_of(task, by_name))]


def _may_be_written(task: Task, by_name: dict[str, Task]) -> bool:
    """Whether a task before this one says that it writes files into the project's own folder."""
    seen: set[str] = set()
    waiting = [*task.needs, *task.after]
    while waiting:
        if (name := waiting.pop()) not in seen:
            seen.add(name)
            earlier = by_name[name]
            if earlier.workspace != "worktree" and any(check.files for check in earlier.checks):
                return True
            waiting += (*earlier.needs, *earlier.after)
    return False
