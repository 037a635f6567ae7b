"""Whether an item has all that a batch and its followers will ask of it, before any of them is paid for."""

from collections.abc import Mapping
from typing import Any

from orchestrator.core.errors import InputError
from orchestrator.core.findings import one_line
from orchestrator.core.tasks import Task
from orchestrator.workflow.conditions import holds
from orchestrator.workflow.csv_header import folded
from orchestrator.workflow.links import leaders_of, variables_of
from orchestrator.workflow.template_checks import TemplateCheck, fields_of
from orchestrator.workflow.templates import render


class ItemCheck:
    """For one task: its templates, its condition and its choice of agent, as far as an item alone decides them."""

    def __init__(self, task: Task, inputs: Mapping[str, Any], folder: str, batches: Mapping[str, Task]) -> None:
        self.task = task
        self.followers: list[ItemCheck] = []
        leaders = leaders_of(task, batches)
        self._templates = TemplateCheck(task, inputs, folder, batches.keys() - leaders if leaders else batches, leaders)
        self._variables = {"inputs": inputs, "task": task.name, "workflow_dir": folder}
        self._fields = fields_of(task) if task.is_batch else {}
        is_known = isinstance(task.when, str) and "needs" not in variables_of(task, "when", task.when)
        self._condition = str(task.when) if is_known else None

    @property
    def fields(self) -> list[str]:
        """Those that the templates of the batch and its followers read with no default."""
        own = (name for name, required in self._fields.items() if required)
        return list(dict.fromkeys((*own, *(name for follower in self.followers for name in follower.fields))))

    @property
    def takes_any_item(self) -> bool:
        """Whether all items that have a JSON form fare alike."""
        is_plain = not (self._condition or self.task.agent_from) and self._templates.prints_any_item
        return is_plain and all(follower.takes_any_item for follower in self.followers)

    def check(self, **item: Any) -> None:
        """Raise what running would. A task that is no batch is given no `item`."""
        if self.task.follows:
            item = {"item": self.respelt(item["item"])}
        if self._condition is not None:
            try:
                if not holds(self._condition, self._variables | item):
                    return
            except InputError as error:
                raise InputError(str(error), at=("tasks", self.task.name, "when")) from None
        self._templates.fill(**item)
        if self.task.agent_from:
            self.agent_for(item["item"])
        for follower in self.followers:
            follower.check(**item)

    def agent_for(self, item: Any) -> str:
        choices = self.task.choose_from
        named = render(self.task.agent_from or "", self._variables | {"item": item}).strip()
        alike = (choice for choice in choices if choice.casefold() == named.casefold())
        if chosen := named if named in choices else next(alike, None):
            return chosen
        message = f"{one_line(named)!r} is not an agent that can be chosen. Those are: {', '.join(choices)}."
        raise InputError(message, at=("tasks", self.task.name, "agent"))

    def respelt(self, item: Any) -> Any:
        """A row with its columns as this follower spells them.

        The leader's row stays as it is, or adding a follower would make its items new.
        """
        if type(item) is not dict or self._fields.keys() <= item.keys():
            return item
        spellings = {folded(name): name for name in self._fields if name not in item}
        return {spellings.get(folded(str(key)), key): value for key, value in item.items()}


def item_checks(batches: Mapping[str, Task], inputs: Mapping[str, Any], folder: str) -> dict[str, ItemCheck]:
    """One for each of a workflow's batches. Raises `InputError` for a variable that cannot be defined."""
    checks = {name: ItemCheck(task, inputs, folder, batches) for name, task in batches.items()}
    for task in batches.values():
        if task.follows:
            checks[task.follows].followers.append(checks[task.name])
    return checks
