"""What a call's prompt has in common with those of the run's other calls, as far as the workflow shows."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from orchestrator.core.calls import Call
from orchestrator.core.errors import InputError
from orchestrator.core.prompts import checker_prompt, common_start
from orchestrator.core.tasks import Task

_TAG = re.compile(r"\{[{%].*?(?:[}%]\}|\Z)", re.DOTALL)
_VARIES = re.compile(r"\b(?:item|task)\b")
_MAY_VARY = re.compile(r"\b(?:item|task|needs)\b")
# A shorter start is not worth parting from the rest of its prompt.
_LEAST_START = 400
_MOST_TRIES = 20


class SharedStarts:
    """`sizes` are those of the batches. A Temporal worker knows neither them nor the `tasks`."""

    def __init__(self, tasks: Sequence[Task] = (), sizes: Mapping[str, int | None] = {}) -> None:
        self._tasks = tasks
        self._sizes = sizes
        self._starts: dict[object, str] = {}

    def note(self, call: Call, task: Task, asked: Task, render: Callable[[str], str]) -> None:
        """Set `shared_start` and `sharers`. `asked` is the task itself, or else its checker."""
        if task.batch:
            call.sharers, template = self._sizes.get(task.batch) or math.inf, task.prompt
        else:
            call.sharers, template = self._alike.get(_kind(task), (1, ""))
        if call.sharers < 2:
            return
        key = (task.batch or _kind(task), None if asked is task else asked.prompt)
        if key not in self._starts:
            # Other tasks have other replies, and so have the items of a batch that follows one.
            varies = _VARIES if task.batch and not task.follows else _MAY_VARY
            start = _fixed_start(template, varies, render) if task.template else template
            if asked is not task:
                told = _fixed_start(asked.prompt, varies, render) if task.template else asked.prompt
                start = checker_prompt(told, start, "", None) if told == render(asked.prompt) else told
            self._starts[key] = to_line_end(common_start(start, call.prompt), call.prompt)
        if call.prompt.startswith(start := self._starts[key]):
            call.shared_start = len(start)

    @cached_property
    def _alike(self) -> dict[object, tuple[int, str]]:
        """For each kind of single task, how many there are, and how all of their prompts start."""
        prompts: dict[object, list[str]] = {}
        for task in self._tasks:
            if task.name not in self._sizes:
                prompts.setdefault(_kind(task), []).append(task.prompt)
        return {kind: (len(texts), common_start(min(texts), max(texts))) for kind, texts in prompts.items()}


def to_line_end(start: str, whole: str) -> str:
    """A server may put a line break between two blocks, so the cut is made at one where that loses little."""
    line_end = start.rfind("\n") + 1
    if start != whole and len(start) - line_end < _LEAST_START:
        start = start[:line_end]
    return start if len(start) >= _LEAST_START else ""


def _kind(task: Task) -> object:
    schemas = [check.schema for check in task.checks if check.schema]
    routing = (task.agent, task.backend, task.tier, task.model, task.effort, tuple(task.ladder or ()))
    return (*routing, task.attached, task.template, repr(schemas))


def _fixed_start(template: str, varies: re.Pattern[str], render: Callable[[str], str]) -> str:
    """What a template gives before its first tag that `varies`. Within a block, it is cut before the block."""
    cuts = []
    for tag in _TAG.finditer(template):
        cuts.append(tag.start())
        if varies.search(tag[0]):
            break
    else:
        cuts.append(len(template))
    for cut in (*cuts[: -_MOST_TRIES - 1 : -1], cuts[0]):
        with suppress(InputError):
            return render(template[:cut])
    return ""
