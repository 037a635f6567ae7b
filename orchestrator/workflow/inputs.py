"""Refusing a misspelt input: running on the default in its place would be a wrong result, and a paid one."""

import re
from collections.abc import Collection, Iterable

from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.core.tasks import Task

_USE = re.compile(r"""\binputs\s*(?:\.\s*(?!get\()(\w+)|(?:\[|\.get\()\s*\\*["']([^"'\\]+))""")


def check_inputs(given: Collection[str], declared: Collection[str], tasks: Iterable[object]) -> list[str]:
    """Raises `InputError` for a name that is near one that was left out. Returns warnings about other unused names."""
    if all(name in declared for name in given):
        return []
    texts = {_templates(task) for task in tasks if isinstance(task, Task)}
    known = {*declared, *(dotted or quoted for text in texts for dotted, quoted in _USE.findall(text))}
    warnings = []
    for name in (name for name in given if name not in known):
        unused = f"the workflow has no input '{name}'."
        if hint := did_you_mean(str(name), sorted(known.difference(given))):
            raise InputError(unused + hint, at=("inputs",))
        warnings.append(unused)
    return warnings


def _templates(task: Task) -> str:
    """All of a task that can be a template, in whatever form its fields were given."""
    return (
        f"{task.prompt} {task.checks} {task.env} {task.setup} {task.for_each if isinstance(task.for_each, str) else ''}"
    )
