"""A task's `output` type as the schema that travels in its place. The client reads the values."""

import json
from typing import Any

import msgspec.inspect
from msgspec.structs import replace

from orchestrator.core.errors import InputError
from orchestrator.core.outputs import is_pydantics, output_type
from orchestrator.core.tasks import Task


def without_type(task: Task) -> Task:
    """Raises `InputError` for a type that asks more of a reply than its schema says."""
    if task.output is None:
        return task
    if _runs_code(task.output):
        raise InputError(
            f"the `output` of '{task.name}' has validators in Python, which cannot be sent to Temporal's workers. "
            "Give a type with only fields and constraints, and use a `command` check for the rest."
        )
    output = json.dumps(output_type(task.output).schema)
    checks = [check if check.output is None else replace(check, output=output) for check in task.checks]
    return replace(task, output=output, checks=checks)


def _runs_code(kind: Any) -> bool:
    if not is_pydantics(kind, set()):
        return _has_post_init(msgspec.inspect.type_info(kind), set())
    from pydantic import TypeAdapter

    return _has_functions(TypeAdapter(kind).core_schema)


def _has_functions(part: Any) -> bool:
    """Whether a core schema of pydantic's calls any as it validates."""
    if not isinstance(part, dict):
        return isinstance(part, list | tuple) and any(map(_has_functions, part))
    if str(part.get("type")).startswith("function-") or part.get("post_init") or part.get("custom_init"):
        return True
    return any(_has_functions(inner) for key, inner in part.items() if key not in ("serialization", "metadata"))


def _has_post_init(part: Any, seen: set[int]) -> bool:
    """`part` is of msgspec's description of a type."""
    if id(part) in seen:
        return False
    seen.add(id(part))
    if hasattr(getattr(part, "cls", None), "__post_init__"):
        return True
    inner = [getattr(part, name) for name in part.__struct_fields__] if isinstance(part, msgspec.Struct) else part
    return isinstance(inner, list | tuple) and any(_has_post_init(one, seen) for one in inner)
