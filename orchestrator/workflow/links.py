"""The keys by which a workflow grows as it runs: what they may say, and the form in which the engine reads them."""

import re
from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.core.tasks import Task
from orchestrator.workflow.convert import fault
from orchestrator.workflow.templates import expression_in, is_template, references

_QUOTED = re.compile(r"""(?=["']([^"']+)["'])""")


def with_links(task: Task) -> Task:
    """The task with its leader among its `needs`, and with a template moved out of `for_each` if it reads a reply."""
    at = ("tasks", task.name)
    if isinstance(task.when, bool):
        task = replace(task, when=str(task.when).lower())
    elif task.when is not None:
        _check_condition(task, task.when)
    if task.follows is not None:
        if task.for_each is not None:
            raise fault((*at, "follows"), "a task that follows a batch has that batch's items. Remove its `for_each`.")
        task = replace(task, needs=tuple(dict.fromkeys((task.follows, *task.needs))))
    source = task.for_each if task.template and isinstance(task.for_each, str) else ""
    if "needs" in variables_of(task, "for_each", source):
        task = _listed(task, source)
    if task.max_items is not None and task.items_from is None:
        raise fault((*at, "max_items"), "it limits a list that `for_each` takes from a reply. For others, use --limit.")
    if is_template(task.agent):
        if not task.is_batch:
            raise fault((*at, "agent"), "only the items of a batch can choose an agent.")
        if variables_of(task, "agent", task.agent) - {"item", "inputs"}:
            raise fault((*at, "agent"), "this template can use only `item` and `inputs`.")
    elif task.choose_from and task.agent_from is None:
        raise fault((*at, "choose_from"), 'it lists the choices for an `agent` such as "{{ item.agent }}".')
    if task.match_top and (task.follows or is_template(task.agent) or is_for_each_item(task)):
        raise fault(
            (*at, "match_top"),
            "it samples a whole batch on one ladder, so it cannot go with `follows`, or with a `when` or an `agent` "
            'that depends on the item. Choose the items in `for_each`, as in "{{ needs.work }}".',
        )
    return task


def link_batches(tasks: list[Task], places: Collection[int], own: Collection[str], agents: Collection[str]) -> None:
    """Complete the tasks at `places`, in a graph with no cycle. `own` are the agents that the workflow defines."""
    if not (linked := [at for at in places if tasks[at].follows is not None or is_template(tasks[at].agent)]):
        return
    by_name = {task.name: task for task in tasks}
    for place in linked:
        task = tasks[place]
        if task.follows is not None and not by_name[task.follows].is_batch:
            raise fault(("tasks", task.name, "follows"), f"'{task.follows}' is not a batch. Use `needs`.")
        leaders = leaders_of(task, by_name)
        # An item brings its own reply from each of them, so none is waited for.
        task = replace(task, needs=tuple(name for name in task.needs if name not in leaders[1:]))
        if is_template(task.agent):
            writers = by_name[leaders[-1]].listed_by if leaders else task.listed_by
            taken = {by_name[name].agent for name in writers} | {c.agent for each in tasks for c in each.checks}
            choices = _choices(task, [name for name in own if name not in taken], agents)
            task = replace(task, agent=choices[0], agent_from=task.agent, choose_from=choices)
        tasks[place] = task


def leaders_of(task: Task, by_name: Mapping[str, Task]) -> list[str]:
    """The batch that a task follows, the one that this follows, and so on."""
    leaders = []
    while task.follows is not None:
        leaders.append(task.follows)
        task = by_name[task.follows]
    return leaders


def batch_sizes(tasks: Sequence[Task], known: Mapping[str, int | None]) -> dict[str, int | None]:
    """The size of every batch, from those of the batches that have items of their own."""
    sizes = {task.name: known.get(task.name) for task in tasks if task.is_batch or task.name in known}
    if followers := [task for task in tasks if task.follows is not None]:
        by_name = {task.name: task for task in tasks}
        sizes |= {task.name: sizes[leaders_of(task, by_name)[-1]] for task in followers}
    return sizes


def needs_read(template: str, task: Task) -> tuple[str, ...]:
    """The tasks whose replies a template reads."""
    read = [reference[1:2] for reference in references(template) if reference[0] == "needs"]
    return tuple(dict.fromkeys(name for (name,) in read)) if all(read) else tuple(task.needs)


def is_for_each_item(task: Task) -> bool:
    """Whether a task's condition is asked of each item. Otherwise it decides for the whole batch."""
    if not isinstance(task.when, str) or not task.is_batch:
        return False
    if variables_of(task, "when", task.when) & {"item", "task"}:
        return True
    return any(name == task.follows or name not in task.needs for name in needs_read(task.when, task))


def variables_of(task: Task, key: str, template: str) -> set[str]:
    try:
        return {name for name, *_ in references(template)}
    except InputError as error:
        raise fault(("tasks", task.name, key), str(error)) from None


def _check_condition(task: Task, condition: str) -> None:
    at = ("tasks", task.name, "when")
    if is_template(condition):
        if "{%" not in condition and expression_in(condition) is None:
            raise fault(at, "put the whole condition in one pair of braces: \"{{ needs.kind == 'refund' }}\".")
    elif re.search(r"\b(?:needs|item|inputs)\b", condition):
        raise fault(at, f'a condition is a template: write "{{{{ {condition} }}}}".')


def _listed(task: Task, template: str) -> Task:
    at = ("tasks", task.name, "for_each")
    if expression_in(template) is None and not template.lstrip().startswith("{%"):
        raise fault(at, 'a reply is never taken for a path or a glob. Ask for a list: "{{ needs.plan | fromjson }}".')
    if variables_of(task, "for_each", template) & {"item", "task"}:
        raise fault(at, "it makes the items, so it can use only `needs`, `inputs` and `workflow_dir`.")
    sources = needs_read(template, task)
    for name in sources:
        if name not in task.needs:
            hint = did_you_mean(str(name), task.needs) or f" Add `needs: {name}`."
            raise fault(at, f"`needs.{name}` is undefined: '{name}' is not in the task's `needs`.{hint}")
    return replace(task, for_each=None, items_from=template, listed_by=sources)


def _choices(task: Task, usual: Sequence[str], agents: Collection[str]) -> tuple[str, ...]:
    """An agent decides the tier, so an item may have only one that the author has named for the purpose."""
    for index, name in enumerate(task.choose_from):
        if name not in agents:
            hint = did_you_mean(name, agents) or " Define it under `agents`."
            raise fault(("tasks", task.name, "choose_from", index), f"there is no agent '{name}'.{hint}")
    quoted = [name for name in _QUOTED.findall(task.agent) if name in agents]
    if not (choices := task.choose_from or (*usual, *quoted)):
        advice = "Define them under `agents`, or list them in `choose_from`."
        raise fault(("tasks", task.name, "agent"), f"there are no agents for an item to choose from. {advice}")
    return tuple(dict.fromkeys(choices))
