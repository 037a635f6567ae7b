"""A workflow as it is simulated. Made-up replies say nothing, so the scenario stands in for what they would decide."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from orchestrator.core.errors import InputError
from orchestrator.core.tasks import DEFAULT_MAX_ITEMS, Task
from orchestrator.core.workflows import Workflow
from orchestrator.project.agents import Agents
from orchestrator.project.root import Project
from orchestrator.simulation.fake_models import simulated_check
from orchestrator.simulation.scenario import Scenario
from orchestrator.simulation.timeline import Timeline
from orchestrator.workflow.items import read_items
from orchestrator.workflow.links import is_for_each_item, leaders_of, needs_read, variables_of
from orchestrator.workflow.validate import linked_tasks

USUAL_ITEMS = 10
# The input by which a condition draws its luck. Each run gives its own.
CHANCE = "simulated_chance"

# What bears on scheduling and routing. The rest of a task reads replies, starts programs or waits for a person.
_KEPT = (
    *("name", "agent", "needs", "after", "allow_failures", "backend", "tier", "ladder", "model", "effort"),
    *("verdict", "timeout", "on_timeout", "budget_usd", "check_first", "follows", "when", "agent_from", "choose_from"),
)


def hollowed(
    workflow: Workflow, scenario: Scenario, timeline: Timeline, cwd: str, project: Project | None, limit: int | None
) -> tuple[Workflow, list[str]]:
    """The workflow, and a warning for each thing that the scenario should have said."""
    try:
        real = {task.name: task for task in linked_tasks(workflow, Agents(project, workflow.agents))[0]}
    except InputError as error:
        raise _located(workflow, error.at, error) from None
    # Real items are kept only where they decide something.
    roots = {name: [name, *leaders_of(task, real)][-1] for name, task in real.items()}
    deciding = {roots[name] for name, task in real.items() if task.agent_from or is_for_each_item(task)}
    tasks, warnings = [], []
    for name, task in real.items():
        checks = [simulated_check(check, index, scenario, timeline) for index, check in enumerate(task.checks)]
        hollow = Task(**{key: getattr(task, key) for key in _KEPT}, checks=checks)
        is_listed = real[roots[name]].items_from is not None
        if task.items_from:
            size = scenario.items.get(name, min(USUAL_ITEMS, task.max_items or DEFAULT_MAX_ITEMS))
            hollow = replace(hollow, for_each=range(size))
            if name not in scenario.items:
                warnings.append(f"the list of '{name}' is taken to have {size} items. A scenario's `items` sets that.")
        elif task.for_each is not None:
            hollow = replace(hollow, for_each=_items(task, workflow, cwd, limit, name in deciding))
        if task.agent_from and is_listed:
            hollow = replace(hollow, agent_from=f"{{{{ {list(task.choose_from)}[item % {len(task.choose_from)}] }}}}")
        unknown = {"needs", "item"} if is_listed else {"needs"}
        if isinstance(task.when, str) and variables_of(task, "when", task.when) & unknown:
            hollow = replace(hollow, when=_drawn(task, real, scenario.branches))
            if name not in scenario.branches:
                warnings.append(f"the `when` of '{name}' is taken to be true. A scenario's `branches` sets that.")
        tasks.append(hollow)
    return replace(workflow, tasks=tasks, inputs={**workflow.inputs, CHANCE: lambda about: 0.5}), warnings


def _drawn(task: Task, real: Mapping[str, Task], chances: Mapping[str, float]) -> str | None:
    """A condition that holds by chance. Those that read the same replies share a draw, so they exclude each other."""
    if task.name not in chances:
        return None
    rivals = list(_rivals(task, [real[name] for name in chances if name in real]))
    before = sum(chances[name] for name in rivals[: rivals.index(task.name)])
    about = repr(rivals[0]) + " ~ task.rpartition('[')[2]" * is_for_each_item(task)
    return f"{{{{ (inputs.{CHANCE}({about}) - {before:.9f}) % 1 < {chances[task.name]:.9f} }}}}"


def _rivals(task: Task, others: Iterable[Task]) -> Iterator[str]:
    def read(one: Task) -> object:
        return needs_read(str(one.when), one) or one.needs, is_for_each_item(one)

    return (other.name for other in others if read(other) == read(task))


def _items(task: Task, workflow: Workflow, cwd: str, limit: int | None, are_kept: bool) -> Iterable[Any]:
    try:
        items = read_items(task, workflow, cwd, limit)
        return list(items) if are_kept else range(sum(1 for _ in items))
    except InputError as error:
        raise _located(workflow, ("tasks", task.name, "for_each"), error) from None


def _located(workflow: Workflow, at: tuple[str | int, ...], error: InputError) -> InputError:
    return InputError(f"{workflow.locate(at) if workflow.locate else '.'.join(map(str, at))}: {error}")
