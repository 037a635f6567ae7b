"""The right answers that a batch's items carry, and whether a reply gives one."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from typing import Any
from unicodedata import normalize

from orchestrator.core.answers import is_same
from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.core.json_values import json_value
from orchestrator.core.tasks import Task
from orchestrator.workflow.csv_header import folded, listed
from orchestrator.workflow.template_checks import templates_of
from orchestrator.workflow.templates import as_text, references, render

# The name of a column or attribute, or a function of the item.
Label = str | Callable[[Any], Any]
# The keys that lead to a value inside a JSON reply. Empty for the whole reply.
Field = tuple[str, ...]

_DEEPEST_FIELD = 4
_MARKS = " \n,;:!*`\"'“”"


def answer_of(item: Any, label: Label, where: str) -> str:
    """The item's right answer, as the text that a reply would give."""
    if callable(label):
        try:
            value = label(item)
        except Exception as error:
            raise InputError(f"the `label` function raised {error!r} for {where}.") from error
    elif (column := column_of(item, label)) is not None:
        value = _columns(item)[column]
    else:
        names = list(map(str, _columns(item)))
        hint = f" It has {listed(names, 20)}." if names else " Give the items as a .csv or .jsonl file, or as mappings."
        raise InputError(f"{where} has no column '{label}' for its label.{did_you_mean(label, names) or hint}")
    if not (text := _text(value)):
        raise InputError(f"the label of {where} is blank. Fill it in, or keep only labelled items in the batch.")
    return text


def column_of(item: Any, label: str) -> Any:
    """The item's own spelling of the column, or None."""
    columns = _columns(item)
    return label if label in columns else next((key for key in columns if folded(str(key)) == folded(label)), None)


def without_label(item: Any, label: Label) -> Any:
    """The item as the work will meet it later. A corrected label then leaves its trials as they were."""
    if callable(label) or not isinstance(item, Mapping):
        return item
    column = column_of(item, label)
    return {key: value for key, value in item.items() if key != column}


def refuse_shown(
    task: Task, label: Label, items: Sequence[Any], answers: Sequence[str], inputs: Mapping[str, Any]
) -> None:
    """A model or a check that sees the label does better than it will on items that have none."""
    telling = set() if callable(label) else {column_of(item, label) for item in items}
    if len(set(answers)) > 1:
        rows = list(zip(map(_columns, items), answers, strict=True))
        telling |= {key for key in rows[0][0] if all(_text(row.get(key)) == answer for row, answer in rows)}
    for at, text in templates_of(task):
        read = [steps[:1] for name, *steps in references(text) if name == "item"]
        for column in telling:
            named = any(folded(str(step)) == folded(str(column)) for steps in read for step in steps)
            if named or ([] in read and _depends_on(text, items[0], column, inputs)):
                raise InputError(
                    f"the `{at[0]}` of task '{task.name}' shows the label, which is the item's '{column}', so the "
                    "trials would do better than real work can. Name only the other columns, as in {{ item.text }}."
                )


def grade(task: Task, label: Label, replies: Sequence[tuple[str, str]]) -> tuple[list[bool], Field]:
    """Whether each reply gives the answer beside it, and the field of JSON replies that was read for that.

    It is one field for all replies: that of the label's name, or else the one that is right most often.
    """
    fields = [{} if task.compare else dict(_fields(_parsed(reply))) for reply, _ in replies]
    matched = [
        {field for field, value in (*own.items(), ((), reply)) if _same(task, value, answer)}
        for own, (reply, answer) in zip(fields, replies, strict=True)
    ]
    hits = Counter(field for own in matched for field in sorted(own))
    name = None if callable(label) else folded(label)
    named = [field for field in hits if field and folded(field[-1]) == name]
    chosen = max(named or hits, key=hits.__getitem__, default=())
    return [chosen in own or () in own for own in matched], chosen


def is_near(reply: str, answer: str) -> bool:
    """Whether only the marks round them, or the form of their letters, tell a reply from its label."""
    one, other = (normalize("NFKC", text).casefold().strip(_MARKS).rstrip(_MARKS + ".") for text in (reply, answer))
    return one == other


def _same(task: Task, reply: str, answer: str) -> bool:
    """A user's `compare` may raise on a reply that is not of the form it expects, which is a wrong reply."""
    try:
        return is_same(task, reply, answer)
    except Exception:
        return False


def _parsed(reply: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(json_value(reply, {}))
    return None


def _fields(value: Any, at: Field = ()) -> Iterator[tuple[Field, str]]:
    if value is not None:
        yield at, as_text(value)
    if isinstance(value, dict) and len(at) < _DEEPEST_FIELD:
        for key, inner in value.items():
            yield from _fields(inner, (*at, key))


def _columns(item: Any) -> Mapping[Any, Any]:
    if isinstance(item, Mapping):
        return item
    names: Iterable[str] = getattr(item, "_fields", None) or getattr(item, "__dict__", None) or ()
    if names := names or getattr(item, "__slots__", ()):
        return {name: getattr(item, name, None) for name in names}
    return dict(enumerate(item)) if isinstance(item, list | tuple) else {}


def _text(value: Any) -> str:
    value = value.value if isinstance(value, Enum) else value
    return "" if value is None or (isinstance(value, float) and math.isnan(value)) else as_text(value).strip()


def _depends_on(template: str, item: Any, column: Any, inputs: Mapping[str, Any]) -> bool:
    """For a template that takes the whole item. One that cannot be filled in yet is taken to show all of it."""
    if isinstance(item, Mapping):
        with suppress(InputError):
            variables = {"inputs": inputs, "task": "", "workflow_dir": ""}
            one, other = (render(template, {**variables, "item": {**item, column: mark}}) for mark in "01")
            return one != other
    return True
