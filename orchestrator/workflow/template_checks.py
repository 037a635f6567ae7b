"""Where a task has templates, and whether each will have the variables that it reads."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.core.tasks import Task
from orchestrator.workflow.convert import At, fault
from orchestrator.workflow.templates import VARIABLES, Reference, is_template, prints_any_item, references, render

# Programs that run an argument as code, and the options that tell them to.
_INTERPRETERS = {
    re.compile(r"(?:.*/)?(?:ba|da|z|k|a|c|tc|fi)?sh"): re.compile(r"-[a-zA-Z]*c[a-zA-Z]*|--command"),
    re.compile(r"(?:.*/)?(?:python|pypy)[\d.]*"): re.compile(r"-[a-zA-Z]*c"),
    re.compile(r"(?:.*/)?(?:node|bun|perl|ruby)"): re.compile(r"-[a-z]*[eE]|-p|--eval|--print"),
}
_TAKES_A_VALUE = re.compile(r"[-+][a-z]*[oOWX]")
# Unlike `{{.Id}}` or `{%s}`, which other programs read, this was meant for us.
_MEANT_AS_TEMPLATE = re.compile(r"\{\{-?\s*(?!json\b|range\b|end\b|if\b|print)[A-Za-z_]|\{%-?\s*(?:if|for|set)\b")
_PASS_IT = (
    'Pass the value as an argument, [sh, -c, \'grep -q -- "$1" notes.txt\', sh, "{{ item }}"], '
    'or set it in the task\'s `env` and use "$NAME".'
)


def templates_of(task: Task) -> Iterator[tuple[At, str]]:
    """Each template of a task, with its place in the task."""
    deciding = (("when", task.when), ("agent", task.agent_from), ("for_each", task.items_from))
    yield from (((key,), text) for key, text in deciding if isinstance(text, str) and is_template(text))
    if not task.template:
        return
    texts: list[tuple[At, str]] = [(("prompt",), task.prompt)]
    texts += [(("attach",), path) for path in task.attached]
    if task.branch:
        texts.append((("branch",), task.branch))
    if isinstance(task.env, Mapping):
        texts += [(("env", name), value) for name, value in task.env.items()]
    for index, check in enumerate(task.checks):
        texts.append((("checks", index, "prompt"), check.prompt))
        texts += [(("checks", index, "files", n), path) for n, path in enumerate(check.files or ())]
    for at, command in _commands(task):
        if not isinstance(command, str):
            texts += [((*at, n), word) for n, word in enumerate(command)]
    yield from ((at, text) for at, text in texts if is_template(text))


def fields_of(task: Task) -> dict[str, bool]:
    """The fields of an item that the task's templates name, and whether each must exist."""
    fields: dict[str, bool] = {}
    for _, text in templates_of(task):
        for (name, *steps), required in references(text).items():
            if name == "item" and steps and isinstance(steps[0], str):
                fields[steps[0]] = required or fields.get(steps[0], False)
    return fields


def refuse_splicing(task: Task) -> None:
    """Refuse a template where its value would be run as code, or where it would not be filled in."""
    if not task.template:
        return
    here = ("tasks", task.name)
    for at, command in _commands(task):
        if isinstance(command, str):
            if _MEANT_AS_TEMPLATE.search(command):
                raise fault(here + at, f"a command in one string is a shell line, and may hold no template. {_PASS_IT}")
            continue
        for index in _scripts(command):
            where = (*here, *at, index)
            for name, *_ in _references(command[index], where):
                if name in ("item", "needs", "inputs"):
                    raise fault(where, f"`{name}` may not be put into a script, where it would run as code. {_PASS_IT}")
    for index, check in enumerate(task.checks):
        if check.matches and _MEANT_AS_TEMPLATE.search(check.matches):
            raise fault((*here, "checks", index, "matches"), f"a pattern is not a template; use a command. {_PASS_IT}")


class TemplateCheck:
    """Fills in a task's templates before the run, as far as that can be done without the replies that it needs.

    It sees the whole of `batches`, and its own item's reply from each of `leaders`.
    """

    def __init__(
        self, task: Task, inputs: Mapping[str, Any], folder: str, batches: Collection[str], leaders: Sequence[str]
    ) -> None:
        self._variables = {"inputs": inputs, "task": task.name, "workflow_dir": folder}
        self._texts: list[tuple[At, str]] = []
        needs = dict.fromkeys((*task.needs, *leaders))
        for place, text in templates_of(task):
            at = ("tasks", task.name, *place)
            read = _references(text, at)
            for reference, required in read.items():
                if required and (problem := _undefined(reference, task, needs, inputs, batches)):
                    raise fault(at, problem)
            if any(name == "needs" for name, *_ in read):
                # The branches taken depend on replies, so check only that every item and input it names exists.
                known = (ref for ref, required in read.items() if required and ref[0] in ("item", "inputs"))
                text = "".join(f"{{{{ {_spelled(reference)} }}}}" for reference in known)
            self._texts.append((at, text))

    @property
    def prints_any_item(self) -> bool:
        return all(prints_any_item(text) for _, text in self._texts)

    def fill(self, **more: Any) -> None:
        """Raise what rendering would. The error names its place in `at` alone."""
        variables = self._variables | more
        for at, text in self._texts:
            try:
                render(text, variables)
            except InputError as error:
                raise InputError(str(error), at=at) from None


def _undefined(
    reference: Reference, task: Task, needs: Collection[str], inputs: Mapping[str, Any], batches: Collection[str]
) -> str | None:
    match reference:
        case ("item", *_) if not task.is_batch:
            return "`item` is undefined, as the task has no `for_each`."
        case ("inputs", name, *_) if name not in inputs:
            advice = f"Give it with --input {name}=VALUE, or a default under `inputs`."
            return f"`inputs.{name}` is undefined. {advice}{_nearest('inputs', name, inputs)}"
        case ("needs", name, *_) if name not in needs:
            hint = _nearest("needs", name, needs)
            return f"`needs.{name}` is undefined: '{name}' is not in the task's `needs`.{hint}"
        case ("needs", name, str(key), *_):
            what = "a list of {item, status, output}" if name in batches else "the task's reply, as text"
            return f"`needs.{name}` is {what}, and has no '{key}'."
        case (name, *_) if name not in VARIABLES:
            hint = did_you_mean(name, [*VARIABLES, *(f"inputs.{key}" for key in inputs)])
            return f"`{name}` is undefined. A template has {', '.join(VARIABLES)}.{hint}"
    return None


def _nearest(variable: str, name: object, valid: Collection[str]) -> str:
    # Jinja reads `needs.write-docs` as a subtraction.
    for key in valid:
        if key.startswith(f"{name}-"):
            return f" For a name with a hyphen, write {variable}['{key}']."
    return did_you_mean(str(name), valid)


def _spelled(reference: Reference) -> str:
    steps = (f".{step}" if str(step).isidentifier() else f"[{step!r}]" for step in reference)
    return "".join(steps).removeprefix(".")


def _references(text: str, at: At) -> Mapping[Reference, bool]:
    try:
        return references(text)
    except InputError as error:
        raise fault(at, str(error)) from None


def _commands(task: Task) -> Iterator[tuple[At, str | Sequence[str]]]:
    if task.setup:
        yield ("setup",), task.setup
    for index, check in enumerate(task.checks):
        if check.command:
            yield ("checks", index, "command"), check.command


def _scripts(argv: Sequence[str]) -> Iterator[int]:
    """Which arguments are code. The interpreter may come after a wrapper such as `env` or `timeout`."""
    option, inline = None, False
    for index, (before, word) in enumerate(pairwise(("", *argv))):
        if option and word.startswith(("-", "+")):
            inline = inline or bool(option.fullmatch(word))
        elif not (option and _TAKES_A_VALUE.fullmatch(before)):
            if inline:
                yield index
            option, inline = (
                next((option for name, option in _INTERPRETERS.items() if name.fullmatch(word)), None),
                False,
            )
