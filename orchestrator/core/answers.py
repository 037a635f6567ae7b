"""When two replies give the same answer."""

import json
from typing import Any

from orchestrator.core.outputs import MisfitError, output_type
from orchestrator.core.tasks import Task


def value_of(output: str) -> Any:
    """Parsed JSON, or else the text. Text, also within JSON, loses its letter case and its spacing."""
    text = output.strip()
    if text.startswith("```") and text.endswith("```"):
        text = text[:-3].partition("\n")[2].strip() or text
    if text and text[0] in '{["-0123456789':
        try:
            return _plain(json.loads(text))
        except (ValueError, RecursionError):
            pass
    return _plain(text)


def is_same(task: Task, one: str, other: str) -> bool:
    """By the task's own `compare`, if it has one. That is the user's code, so it may raise anything."""
    if task.output is not None:
        try:
            values = [*map(output_type(task.output).value, (one, other))]
        except MisfitError:
            return False
        if task.compare:
            return bool(task.compare(*values))
        if values[0] == values[1]:
            return True
    elif task.compare:
        return bool(task.compare(one, other))
    return one == other or bool(value_of(one) == value_of(other))


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return " ".join(value.casefold().split())
    if isinstance(value, list):
        return [*map(_plain, value)]
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    # Python finds True equal to 1.
    return (value,) if isinstance(value, bool) else value
