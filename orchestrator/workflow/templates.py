"""Templates: sandboxed Jinja in which an undefined variable is an error and a value is never rendered again.

Most templates only substitute, as `{{ item.text }}` does. Those are filled in here, without importing Jinja.
"""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from types import BuiltinMethodType
from typing import Any

from orchestrator.core import outputs
from orchestrator.core.errors import InputError
from orchestrator.core.findings import one_line
from orchestrator.core.json_values import json_value
from orchestrator.workflow.documents import unfenced

VARIABLES = ("inputs", "needs", "item", "task", "workflow_dir")
# The most characters in a template's result, and in any value that it makes on the way.
MAX_TEXT = 2**26
# With this among the variables, `int` and `float` raise where they would give 0. No template can spell it.
STRICT_NUMBERS = "(strict numbers)"
# With this, text that is taken as true or false has to be a yes or a no, or `UnclearError` is raised.
AS_CONDITION = "(as condition)"

# The way to a value: `item.tags[0]` is ("item", "tags", 0).
Reference = tuple[Any, ...]

_STEP = r"""(?:\.[A-Za-z_]\w*|\['[\w -]+'\]|\["[\w -]+"\])"""
_SUBSTITUTION = re.compile(rf"\{{\{{ *((?:{'|'.join(VARIABLES)}){_STEP}*) *\}}\}}", re.ASCII)
_KEY = re.compile(r"[\w -]+")
_PRINTED_AS_JSON = (dict, list, tuple, bool, type(None), Mapping)
_EXPRESSION = re.compile(r"\{\{-?(.*?)-?\}\}", re.DOTALL)


def is_template(text: str) -> bool:
    return "{" in text and ("{{" in text or "{%" in text)


def render(text: str, variables: Mapping[str, Any]) -> str:
    if not is_template(text):
        return text
    if parts := _substitutions(text):
        result, rest = parts
        try:
            for reference, literal in rest:
                value: Any = variables
                for step in reference:
                    value = value[step]
                if type(value) is not str:
                    # Jinja knows what to do with a task that did not run.
                    if reference[0] == "needs" and None in variables["needs"].values():
                        break
                    value = as_text(value)
                result += value + literal
                if len(result) > MAX_TEXT:
                    break
            else:
                return result
        except (LookupError, TypeError):
            # It is an object's attribute or a fault, and Jinja knows what to do with both.
            pass
    from orchestrator.workflow import jinja

    return jinja.render(text, variables)


def prints_any_item(text: str) -> bool:
    """Whether a template only substitutes, and looks into no item."""
    parts = _substitutions(text)
    return parts is not None and all(reference[0] != "item" or not reference[1:] for reference, _ in parts[1])


def evaluate(text: str, variables: Mapping[str, Any]) -> Any:
    """The value, as JSON would have it, of a template that is one expression. Any other gives its text."""
    if (expression := expression_in(text)) is None:
        return render(text, variables)
    # A reply's JSON may spell a lone surrogate, which could not be stored or sent.
    return json.loads(render(f"{{{{ ({expression}) | tojson }}}}", variables).encode(errors="replace"))


@lru_cache(maxsize=4096)
def expression_in(text: str) -> str | None:
    whole = _EXPRESSION.fullmatch(text.strip())
    return whole[1] if whole and not is_template(whole[1]) else None


def from_json(text: str) -> Any:
    """A reply's one JSON value, whatever prose or fence is round it. Raises `ValueError` if it has none."""
    with suppress(ValueError, RecursionError):
        return json.loads(unfenced(text))
    # A list of numbers within a sentence is found only by asking for a list.
    for schema in ({}, {"type": "array"}):
        found = json_value(text, schema)
        with suppress(ValueError):
            return json.loads(found)
    raise ValueError(f"{one_line(text)!r} is not JSON.")


def references(text: str) -> Mapping[Reference, bool]:
    """What a template reads, and whether it must exist: it need not where the template has a default or a test."""
    if not is_template(text):
        return {}
    if parts := _substitutions(text):
        return {reference: True for reference, _ in parts[1]}
    from orchestrator.workflow import jinja

    return jinja.references(text)


def as_text(value: Any) -> str:
    """A value as it stands in a prompt: JSON for a list, a mapping, a boolean or null."""
    if isinstance(value, str):
        return value
    return as_json(value) if type(value) is not int and isinstance(value, _PRINTED_AS_JSON) else str(value)


def as_json(value: Any, indent: int | None = None) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, indent=indent, default=_plain)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"a value has no JSON form: {error}.") from None


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if outputs.is_record(value):
        return json.loads(outputs.as_json(value, str))
    # `plan.items` is the mapping's method where the reply lacks that field.
    if isinstance(value, BuiltinMethodType):
        raise TypeError(f"there is no value named '{value.__name__}'")
    return list(value) if isinstance(value, Iterable) else str(value)


@lru_cache(maxsize=4096)
def _substitutions(text: str) -> tuple[str, list[tuple[Reference, str]]] | None:
    """The opening text, then each reference with the text after it. None if the template does more than that."""
    pieces = _SUBSTITUTION.split(text)
    literals = pieces[::2]
    # A brace just before a substitution would open it one character sooner.
    if any(map(is_template, literals)) or any(literal.endswith("{") for literal in literals[:-1]):
        return None
    return literals[0], [
        (tuple(_KEY.findall(name)), after) for name, after in zip(pieces[1::2], literals[1:], strict=True)
    ]
