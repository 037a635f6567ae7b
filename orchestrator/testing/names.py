"""The names that a test may use. A misspelt one would match nothing, and so pass any test that expects nothing."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.core.events import KINDS, Event
from orchestrator.engine.prepare import callers_of, routes_of
from orchestrator.engine.prepared_run import PreparedRun

_EVENTS = {str(kind.__struct_config__.tag): kind for kind in KINDS}
_ITEM = re.compile(r"(.*)\[(0|[1-9]\d*)\]", re.DOTALL)


def check_event(name: str, fields: Mapping[str, Any] = {}) -> None:
    """Refuse an event that does not exist, a field that it lacks, and a value that the field cannot have."""
    if name not in _EVENTS:
        raise InputError(f"there is no event '{name}'.{did_you_mean(name, _EVENTS)}")
    types = {field.name: field.type for field in msgspec.structs.fields(_EVENTS[name])} if fields else {}
    for field, value in fields.items():
        if field not in types:
            raise InputError(f"'{name}' has no field '{field}'. It has {', '.join(types)}.")
        # Any other object may be a matcher, such as `pytest.approx`.
        if isinstance(value, str | int | float | None):
            check_value(field, value, types[field])


def check_value(field: str, value: Any, kind: Any) -> None:
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"`{field}` is never {value!r}: {error}.") from None


class Names:
    """The tasks, agents and models of a harness's runs so far."""

    def __init__(self) -> None:
        self.tasks: set[str] = set()
        self.callers: set[str] = set()
        # The most items that each batch has had. None while it has been read only in part.
        self.sizes: dict[str, int | None] = {}

    def add(self, prepared: PreparedRun) -> None:
        """Every model that the prepared could use counts, whether or not escalation is on."""
        router = prepared.policy.current()
        self.callers.update(router.catalog.tiers.values(), router.tier_models.values())
        self.callers.update(router.config.provider_escalation)
        for task in prepared.tasks:
            self.tasks.add(task.name)
            for caller in callers_of(task):
                self.callers.add(caller.agent)
                self.callers.update(rung.model for rung in (*routes_of(prepared, caller), *(caller.ladder or ())))
        for name, size in prepared.sizes.items():
            cut = size is None or size == prepared.options.limit
            self.sizes[name] = None if cut else max(size or 0, self.sizes.get(name) or 0)

    def __contains__(self, name: str) -> bool:
        return name in self.callers or self.is_task(name)

    def __iter__(self) -> Iterator[str]:
        return iter((*self.tasks, *self.callers))

    def batch_of(self, name: str) -> str | None:
        """The batch that this is, or would be, an item of."""
        item = _ITEM.fullmatch(name)
        return item[1] if item and item[1] in self.sizes else None

    def is_task(self, name: str) -> bool:
        if (batch := self.batch_of(name)) is None:
            return name in self.tasks
        size = self.sizes[batch]
        return size is None or int(name[len(batch) + 1 : -1]) < size

    def hint(self, name: str, valid: Iterable[str]) -> str:
        """A sentence to append to the error for an unknown name."""
        batch = self.batch_of(name)
        if batch is None:
            return did_you_mean(name, valid)
        return "" if self.sizes[batch] is None else f" '{batch}' has {self.sizes[batch]} items, counted from 0."

    def covers(self, task: str, name: str) -> bool:
        """Whether `name` is this task, or an item of it."""
        return name == task or (task in self.sizes and self.batch_of(name) == task)

    def matches(self, event: Event, name: str, fields: Mapping[str, Any]) -> bool:
        return event.event == name and all(
            getattr(event, field) == value or (field == "task" and self.covers(value, getattr(event, field)))
            for field, value in fields.items()
        )

    def check_fields(self, fields: Mapping[str, Any]) -> None:
        """Refuse a task, an agent or a model that no run so far could have had."""
        for field in ("task", "agent", "model", "from_model"):
            name = fields.get(field)
            if isinstance(name, str) and not (self.is_task(name) if field == "task" else name in self.callers):
                hint = self.hint(name, self.tasks if field == "task" else self.callers)
                raise AssertionError(f"there is no {field.removeprefix('from_')} '{name}'.{hint}")
