"""The subject of a task's commit, which says what the work is."""

import re

from orchestrator.core.secrets import secrets_in_use
from orchestrator.core.tasks import Task

_LONGEST = 72
# What starts a Markdown heading, quote or list item.
_MARKUP = re.compile(r"^(?:#+|>|[-*]) +")


def subject_of(task: Task, prompt: str, reply: str = "") -> str:
    """From the rendered `prompt`, or from the agent's `reply` where the prompt does not tell the work from others."""
    name = "".join(_lines(task.batch or task.name)[:1])
    asked, said = _lines(prompt), [line for line in _lines(reply) if not line.startswith("VERDICT")]
    if task.batch:
        # The lines that every item has say nothing of this one.
        shared = set(_lines(task.prompt))
        asked = [line for line in asked if line not in shared] or said or asked
    line = next(iter(asked or said), "")
    if not line:
        return _shortened(f"Work of {name}")
    return _shortened(line if line.lower().startswith(f"{name.lower()} ") else f"{name}: {line}")


def merge_subject(subject: str) -> str:
    return _shortened(f"Merge {subject}")


def _lines(text: str) -> list[str]:
    """Without secrets, control characters, or lines that have no words."""
    lines = secrets_in_use().redact(text).splitlines()[:200]
    plain = (_printable(line[:400]) for line in lines)
    return [_MARKUP.sub("", " ".join(line.split())) for line in plain if re.search(r"\w", line) and line[:3] != "```"]


def _printable(line: str) -> str:
    return line if line.isprintable() else "".join(c if c.isprintable() else " " for c in line)


def _shortened(subject: str) -> str:
    return subject if len(subject) <= _LONGEST else subject[: _LONGEST - 3].rstrip() + "..."
