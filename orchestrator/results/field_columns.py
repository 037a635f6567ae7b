"""The columns that `--out` to CSV adds for the fields that tasks' schemas name."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from orchestrator.core.tasks import Task

_BRANCHES = ("allOf", "anyOf", "oneOf", "then", "else")


class FieldColumns:
    """A field whose name is `taken`, in any letter case, is called `output.NAME`."""

    def __init__(self, tasks: Sequence[Task], taken: Sequence[str]) -> None:
        schemas = {task.name: [check.schema for check in task.checks if check.schema] for task in tasks}
        self._tasks = {name for name, own in schemas.items() if own}
        distinct = {id(schema): schema for own in schemas.values() for schema in own}.values()
        self._fields = list(dict.fromkeys(field for schema in distinct for field in _fields(schema, schema, set())))
        self.names: list[str] = []
        used = {"", *taken}
        for name in self._fields:
            while name.strip().casefold() in used:
                name = f"output.{name}"
            used.add(name.strip().casefold())
            self.names.append(name)

    def cells(self, task: str, output: str | None) -> list[Any]:
        value = None
        if self._fields and output and task in self._tasks:
            with suppress(ValueError, RecursionError):
                value = json.loads(output)
        return [value.get(field) if isinstance(value, dict) else None for field in self._fields]


def _fields(schema: Any, root: Mapping[str, Any], seen: set[int]) -> Iterator[str]:
    """Those of the value itself, through references and alternatives. The fields of a field stay in its cell."""
    if not isinstance(schema, Mapping) or id(schema) in seen:
        return
    seen.add(id(schema))
    for key in ("properties", "required"):
        if isinstance(schema.get(key), Mapping | list | tuple):
            yield from map(str, schema[key])
    parts = [_target(schema.get("$ref"), root)]
    for key in _BRANCHES:
        parts += schema[key] if isinstance(schema.get(key), list | tuple) else [schema.get(key)]
    for part in parts:
        yield from _fields(part, root, seen)


def _target(reference: Any, root: Mapping[str, Any]) -> Any:
    if not (isinstance(reference, str) and reference.startswith("#/")):
        return None
    target: Any = root
    for step in reference.split("/")[1:]:
        target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, Mapping) else None
    return target
