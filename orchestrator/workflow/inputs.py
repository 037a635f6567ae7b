"""Refusing a misspelt input: running on the default in its place would be a wrong result, and a paid one."""

import re
from collections.abc import Collection, Iterable

from orchestrator.core.errors import InputError
from orchestrator.core.tasks import Task

_USE = re.compile(r"""\binputs\s*(?:\.\s*(?!get\()(\w+)|(?:\[|\.get\()\s*\\*["']([^"'\\]+))""")


def check_inputs(
    given: Collection[str], declared: Collection[str], tasks: Iterable[object], typed: bool = False
) -> list[str]:
    """Raises `InputError` for a misspelling of a name that was left out. Returns warnings about other unused names.

    A program may pass spare inputs, but one `typed` by hand is meant to be used: any near, declared name refuses it.
    """
    if all(name in declared for name in given):
        return []
    texts = {_templates(task) for task in tasks if isinstance(task, Task)}
    known = {*declared, *(dotted or quoted for text in texts for dotted, quoted in _USE.findall(text))}
    warnings = []
    for name in (name for name in given if name not in known):
        unused = f"the workflow has no input '{name}'."
        meant = [one for one in known.difference(given) if (typed and one in declared) or _misspells(str(name), one)]
        if near := _nearest(str(name), sorted(meant)):
            raise InputError(f"{unused} Did you mean '{near}'?", at=("inputs",))
        warnings.append(unused)
    return warnings


def _nearest(name: str, names: Iterable[str]) -> str | None:
    """Looser than other suggestions, since here a name with none near it is not refused."""
    from difflib import get_close_matches

    by_lower = {one.lower(): one for one in names}
    return next((by_lower[one] for one in get_close_matches(name.lower(), by_lower, n=1, cutoff=0.5)), None)


def _misspells(name: str, meant: str) -> bool:
    """Only the words that the two do not share are compared, so `run_date` is no misspelling of `end_date`."""
    from difflib import SequenceMatcher

    ours, theirs = (re.findall(r"[^\W\d_]+|\d+", one.lower()) for one in (name, meant))
    rests = ("".join(word for word in one if word not in other) for one, other in ((ours, theirs), (theirs, ours)))
    short, long = sorted(rests, key=len)
    abbreviated = len(short) > 2 and long.startswith(short)
    return abbreviated or sorted(short) == sorted(long) or SequenceMatcher(None, short, long).ratio() >= 0.75


def _templates(task: Task) -> str:
    """All of a task that can be a template, in whatever form its fields were given."""
    source = task.for_each if isinstance(task.for_each, str) else ""
    return f"{task.prompt} {task.checks} {task.env} {task.setup} {source} {task.when} {task.agent}"
