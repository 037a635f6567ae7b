"""Refusing a faulty workflow before anything is spent, whether it came from a file or from Python."""

import os
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from inspect import GEN_CLOSED, getgeneratorstate, isgenerator
from itertools import islice
from typing import Any, NamedTuple

from msgspec.structs import replace

from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.core.tasks import CHECK_KINDS, DEFAULT_AGENT, Agent, Check, Task
from orchestrator.core.workflows import Workflow
from orchestrator.workflow.convert import At, Reader, fault
from orchestrator.workflow.item_checks import ItemCheck, item_checks
from orchestrator.workflow.items import item_source, numbered_items
from orchestrator.workflow.links import batch_sizes, link_batches, with_links
from orchestrator.workflow.output_checks import with_output_check
from orchestrator.workflow.signal_checks import check_signals
from orchestrator.workflow.template_checks import refuse_splicing, templates_of
from orchestrator.workflow.templates import is_template

_CHECKER_FIELDS = ("prompt", "backend", "tier", "ladder", "model", "effort")
_ITEM_NAME = re.compile(r"(.*)\[\d+\]", re.DOTALL)


def prepare_tasks(
    workflow: Workflow,
    agents: Mapping[str, Agent],
    cwd: str,
    limit: int | None,
    warn: Callable[[str], None] = lambda warning: None,
) -> tuple[list[Task], dict[str, int | None]]:
    """The tasks with every field of its declared type, and each batch's size: None where only the run will tell."""
    tasks, templated = linked_tasks(workflow, agents)
    batches = {tasks[index].name: tasks[index] for index in templated if tasks[index].is_batch}
    checks = item_checks(batches, workflow.inputs, workflow.folder or cwd)
    sizes: dict[str, int | None] = {}
    for index in templated:
        task = tasks[index]
        check = checks.get(task.name) or ItemCheck(task, workflow.inputs, workflow.folder or cwd, batches)
        try:
            if not task.is_batch:
                check.check()
            elif task.for_each is not None:
                task = tasks[index] = replace(task, for_each=item_source(task, workflow, cwd))
                if task.match_top and isinstance(task.for_each, Iterator) and not _is_spent(task.for_each):
                    from orchestrator.workflow.spooled_items import SpooledItems

                    task = tasks[index] = replace(task, for_each=SpooledItems(islice(task.for_each, limit)))
                sizes[task.name] = _count_items(task, check, limit, warn)
        except InputError as error:
            raise fault(error.at or ("tasks", task.name, "for_each"), str(error)) from None
    return tasks, batch_sizes(list(batches.values()), sizes)


def linked_tasks(workflow: Workflow, agents: Mapping[str, Agent]) -> tuple[list[Task], list[int]]:
    """The tasks as a sound graph, and the indexes of those that may have templates or items. Neither is looked at."""
    tasks, templated = _convert_tasks(workflow.tasks, agents)
    _check_graph(tasks, {tasks[index].name for index in templated if tasks[index].is_batch})
    link_batches(tasks, templated, workflow.agents, agents)
    return tasks, templated


class _SharedFields(NamedTuple):
    """A task without its name, prompt and needs. Tasks made in a loop share the rest, so it is converted once."""

    given: Task
    # None where nothing had to change.
    converted: Task | None
    has_templates: bool


def _convert_tasks(given: Iterable[Any], agents: Mapping[str, Agent]) -> tuple[list[Task], list[int]]:
    """The tasks, and the indexes of those that may have templates or items."""
    tasks: list[Task] = []
    templated: list[int] = []
    recent: deque[_SharedFields] = deque(maxlen=8)
    for task in given:
        if not isinstance(task, Task):
            raise fault(("tasks", len(tasks)), f"expected a Task, not {type(task).__name__}.")
        name, prompt, needs = task.name, task.prompt, task.needs
        plain = type(name) is type(prompt) is str and type(needs) in (list, tuple)
        if not (plain and name and task.for_each is None and task.follows is None and task.when is None):
            templated.append(len(tasks))
            tasks.append(_convert_task(task, agents))
            continue
        rest = replace(task, name="", prompt="", needs=())
        for shared in recent:
            if shared.given == rest:
                break
        else:
            converted = replace(_convert_task(task, agents), name="", prompt="", needs=())
            shared = _SharedFields(rest, None if converted == rest else converted, any(templates_of(converted)))
            # Python finds `{"const": 1}` equal to `{"const": True}`, so equal schemas need not be the same.
            if not any(check.schema and check.output is None for check in converted.checks):
                recent.appendleft(shared)
        if shared.has_templates or is_template(prompt):
            templated.append(len(tasks))
        tasks.append(replace(shared.converted, name=name, prompt=prompt, needs=needs) if shared.converted else task)
    return tasks, templated


def _convert_task(task: Task, agents: Mapping[str, Agent]) -> Task:
    if not isinstance(task.name, str) or not task.name:
        raise fault(("tasks",), f"a task's name is text that is not empty, not {task.name!r}.")
    at = ("tasks", task.name)
    if isinstance(task.needs, str):
        raise fault((*at, "needs"), f"expected a list of task names: write [{task.needs!r}].")
    task = with_links(Task(**_READER.fields(task, Task, at)))
    _check_caller(replace(task, agent=DEFAULT_AGENT) if is_template(task.agent) else task, agents, at)
    for index, check in enumerate(task.checks):
        _check_check(check, agents, (*at, "checks", index))
    if task.checks or task.match_top is not None:
        check_signals(task, at)
    if task.check_first and not task.checks:
        raise fault((*at, "check_first"), "the task has no checks to run first.")
    for key in ("removable_tests", "ignore_failures"):
        if getattr(task, key) and not any(check.command for check in task.checks):
            raise fault((*at, key), "the task has no `command` check, so it runs no tests.")
    for name in task.env:
        if not name or "=" in name:
            raise fault((*at, "env"), f"'{name}' is not a variable's name. To set a value, write `NAME: value`.")
    refuse_splicing(task)
    return task if task.output is None else with_output_check(task, at)


def _for_each(value: Any, at: At) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if not isinstance(value, Iterable) or isinstance(value, Mapping | bytes):
        raise fault(at, f"expected a list, a file or a glob, not {type(value).__name__}.")
    return value


def _function(value: Any, at: At) -> Any:
    if not callable(value):
        raise fault(at, f"expected a function, not {value!r}.")
    return value


_READER = Reader({"for_each": _for_each, "function": _function, "compare": _function, "output": lambda kind, at: kind})


def _check_caller(caller: Task | Check, agents: Mapping[str, Agent], at: At) -> None:
    if caller.agent is not None and caller.agent not in agents:
        hint = did_you_mean(caller.agent, agents) or " Define it under `agents`."
        raise fault((*at, "agent"), f"there is no agent '{caller.agent}'.{hint}")
    if caller.ladder is not None and not (caller.ladder and all(rung.model for rung in caller.ladder)):  # type: ignore[union-attr]
        raise fault((*at, "ladder"), "a ladder needs at least one rung, and each rung a model.")


def _check_check(check: Check, agents: Mapping[str, Agent], at: At) -> None:
    kinds = [kind for kind in CHECK_KINDS if getattr(check, kind) is not None]
    if not kinds:
        raise fault(at, f"a check needs one of {', '.join(CHECK_KINDS[:-1])}.")
    if len(kinds) > 1:
        raise fault(at, f"`{kinds[0]}` and `{kinds[1]}` are two checks. Give each its own item in the list.")
    kind, value = kinds[0], getattr(check, kinds[0])
    # An empty schema asks for any JSON. Anything else that is empty would pass whatever the agent did.
    is_words = kind in ("command", "agent", "matches", "files")
    if is_words and not (value and (value if isinstance(value, str) else value[0]).strip()):
        raise fault((*at, kind), "it is empty.")
    if check.exit_code and kind != "command":
        raise fault((*at, "exit_code"), "only a `command` check has an exit code.")
    if check.junit is not None and not (kind == "command" and check.junit.strip()):
        raise fault((*at, "junit"), "it names the JUnit XML file that a `command` check writes.")
    for name in _CHECKER_FIELDS:
        if getattr(check, name) and kind != "agent":
            raise fault((*at, name), f"only an `agent` check takes `{name}`. Is it indented too far?")
    _check_caller(check, agents, at)


def _check_graph(tasks: Sequence[Task], batches: Collection[str]) -> None:
    names: set[str] = set()
    # While every task follows those that it waits for, they all exist and there is no cycle.
    ordered = True
    for task in tasks:
        try:
            if (task.needs and not names.issuperset(task.needs)) or (task.after and not names.issuperset(task.after)):
                ordered = False
        except TypeError:
            raise fault(("tasks", task.name, "needs"), "expected the names of tasks.") from None
        if task.name in names:
            raise fault(("tasks", task.name), "two tasks have this name. Rename one.")
        names.add(task.name)
    for match in filter(None, map(_ITEM_NAME.fullmatch, names if batches else ())):
        if match[1] in batches:
            raise fault(("tasks", match[0]), f"the items of '{match[1]}' are named like this. Rename the task.")
    if not ordered:
        _check_order(tasks, names)


def _check_order(tasks: Sequence[Task], names: Collection[str]) -> None:
    for task in tasks:
        for key, waits in (("needs", task.needs), ("after", task.after)):
            for index, name in enumerate(waits):
                if name not in names:
                    hint = did_you_mean(str(name), (other for other in names if other != task.name))
                    where = (
                        ("follows",) if name == task.follows else (key, index - bool(task.follows and key == "needs"))
                    )
                    raise fault(("tasks", task.name, *where), f"there is no task {name!r}.{hint}")
    try:
        TopologicalSorter({task.name: (*task.needs, *task.after) for task in tasks}).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        shown = cycle if len(cycle) <= 12 else [*cycle[:6], f"({len(cycle) - 9:,} more)", *cycle[-3:]]
        message = f"these tasks wait for each other in a cycle: {' -> '.join(shown)}."
        raise fault(("tasks", cycle[0], "needs"), message) from None


def _count_items(task: Task, item_check: ItemCheck, limit: int | None, warn: Callable[[str], None]) -> int | None:
    source = task.for_each
    if _is_spent(source):
        raise InputError("this generator has been read to its end already. Make a new one, or give a list.")
    if source is None or isinstance(source, Iterator):
        return None
    count = 0
    for count, (line, item) in enumerate(islice(numbered_items(task, source, warn), limit), 1):
        try:
            item_check.check(item=item)
        except InputError as error:
            where = f"{source}:{line}" if line else f"{task.name}[{count - 1}]"
            raise InputError(f"for the item at {where}, {error}", at=error.at) from None
    if isinstance(source, str) and not count and limit != 0:
        raise InputError(f"{source} holds no items.")
    return count


def _is_spent(source: object) -> bool:
    return isgenerator(source) and getgeneratorstate(source) == GEN_CLOSED
