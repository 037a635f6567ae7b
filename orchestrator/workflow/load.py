"""Reading a workflow file. Checks that also apply to tasks written in Python are in `validate`."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from orchestrator.core.errors import InputError
from orchestrator.core.tasks import Agent, Check, Task
from orchestrator.core.workflows import BackendSpec, Workflow
from orchestrator.workflow.convert import At, Reader, check_markers, fault, form_of
from orchestrator.workflow.documents import Unquoted, parse_json, parse_yaml, read_text, resolved
from orchestrator.workflow.inputs import check_inputs
from orchestrator.workflow.items import find_file

MAX_SIZE = 16 * 2**20
MAX_TASKS = 100_000

# Fields of the structs that are not keys of the file.
HIDDEN: dict[type, tuple[str, ...]] = {
    Workflow: ("folder", "source", "warnings", "locate", "after_session"),
    Task: (
        *("name", "extras", "batch", "index", "item", "trial", "labelled", "builds_on", "compare", "output"),
        *("items_from", "listed_by", "agent_from", "leader"),
    ),
    Check: ("function", "output", "since", "runs_as"),
    Agent: ("name", "profiles"),
}
_TEXT, _ANY_MAPPING, _BACKEND = form_of(str), form_of(Mapping[str, Any]), form_of(BackendSpec)


def load_workflow(path: str | os.PathLike[str], inputs: Mapping[str, str], cwd: str | os.PathLike[str]) -> Workflow:
    """`inputs` override the file's defaults. An error starts with `FILE:LINE`."""
    return read_workflow(path, cwd)(inputs)


def read_workflow(path: str | os.PathLike[str], cwd: str | os.PathLike[str]) -> Callable[[Mapping[str, str]], Workflow]:
    """The file as it is now, as a function of its inputs."""
    file = Path(cwd, path).absolute()
    text = read_text(file, MAX_SIZE)
    document = parse_yaml(text, str(path))
    reading = _File(file, str(cwd))

    @contextmanager
    def located() -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{document.locate(error.at)}: {error}") from None

    with located():
        workflow = reading.read(document.written)
    workflow = replace(
        workflow, folder=str(file.parent), locate=lambda at: document.locate(reading.places.get(at) or at)
    )

    @located()
    def with_inputs(inputs: Mapping[str, str]) -> Workflow:
        return _with_inputs(workflow, inputs)

    return with_inputs


class _File:
    """Reads one workflow file. The hooks handle keys that a file writes differently from their struct's field."""

    def __init__(self, path: Path, cwd: str) -> None:
        self._path = path
        self._cwd = cwd
        self._inline: dict[bytes, tuple[str, BackendSpec]] = {}
        # For error locations: where in the file each inline back end was written.
        self.places: dict[At, At] = {}
        self._schemas: dict[str, Any] = {}
        hooks = {
            "tasks": self._tasks,
            "agents": self._agents,
            "backend": self._backend,
            "schema": self._schema,
            "for_each": lambda written, at: _as_typed(written),
            "inputs": lambda written, at: _as_typed(_named(written, "input", at)),
            "type": lambda written, at: self._reader.read(written, _TEXT, at).lower(),
        }
        self._reader: Reader = Reader(hooks, HIDDEN)

    def read(self, written: Any) -> Workflow:
        if isinstance(written, dict):
            # As in a Compose file, these keys are a place for anchors.
            written = {key: value for key, value in written.items() if not key.startswith(("x-", "$schema"))}
        given = self._reader.fields(written, Workflow, ())
        if not given.get("tasks"):
            raise InputError("the workflow has no tasks. Add `tasks:`, with each task's name and `prompt` below it.")
        given["backends"] = dict(self._inline.values()) | given.get("backends", {})
        given.setdefault("name", self._path.stem)
        return Workflow(**given)

    def _tasks(self, written: Any, at: At) -> list[Task]:
        if len(_named(written, "task", at)) > MAX_TASKS:
            raise fault(at, f"there are {len(written):,} tasks: the limit is {MAX_TASKS:,}. Use `for_each`.")
        return [Task(name, **self._reader.fields(entry, Task, (*at, name))) for name, entry in written.items()]

    def _agents(self, written: Any, at: At) -> dict[str, Agent]:
        agents = {}
        for name, entry in _named(written, "agent", at).items():
            agents[name] = Agent(name, **self._reader.fields(entry, Agent, (*at, name)))
            check_markers(agents[name], (*at, name))
        return agents

    def _backend(self, written: Any, at: At) -> str:
        if isinstance(written, str):
            return str(written)
        spec = self._reader.read(written, _BACKEND, at)
        # Equal mappings are one back end, and so share its limits.
        name, _ = self._inline.setdefault(msgspec.json.encode(spec), (f"{spec.type}#{len(self._inline) + 1}", spec))
        self.places.setdefault(("backends", name), at)
        return name

    def _schema(self, written: Any, at: At) -> Any:
        if type(written) is str:
            if written not in self._schemas:
                try:
                    self._schemas[written] = _read_schema(find_file(written, (str(self._path.parent), self._cwd)))
                except InputError as error:
                    raise fault(at, str(error)) from None
            written = self._schemas[written]
        return self._reader.read(written, _ANY_MAPPING, at)


def _read_schema(path: Path) -> Any:
    text = read_text(path, MAX_SIZE)
    return parse_json(text, str(path)) if path.suffix.lower() == ".json" else parse_yaml(text, str(path)).written


def _named(written: Any, thing: str, at: At) -> dict[str, Any]:
    if not isinstance(written, dict):
        raise fault(at, f"expected a mapping: each {thing}'s name, a colon, then the {thing}, with no dash before it.")
    return written


def _as_typed(written: Any) -> Any:
    """Data for templates, in which a number that would print differently, such as `3.10` or `007`, stays text."""
    if isinstance(written, dict):
        return {key: _as_typed(value) for key, value in written.items()}
    if isinstance(written, list):
        return [_as_typed(value) for value in written]
    value = resolved(written)
    return str(written) if type(value) in (int, float) and str(value) != written else value


def _with_inputs(workflow: Workflow, given: Mapping[str, str]) -> Workflow:
    """An input with an empty default has to be given."""
    defaults = workflow.inputs
    inputs = {name: value for name, value in defaults.items() if value is not None}
    warnings = check_inputs(given, defaults, workflow.tasks, typed=True)
    for name, value in given.items():
        inputs[name] = _like(defaults.get(name), value, ("inputs", name))
    return replace(workflow, inputs=inputs, warnings=warnings)


def _like(default: Any, value: str, at: At) -> Any:
    """Text from the command line, as the type of the default that it replaces: `false` must not count as true."""
    if isinstance(default, bool):
        return Reader({}).read(value, form_of(bool), at)
    if isinstance(default, int | float):
        number = _as_typed(Unquoted(value))
        return number if type(number) in (int, float) else value
    if isinstance(default, list | dict):
        parsed = _as_typed(parse_yaml(value, f"--input {at[-1]}").written)
        if type(parsed) is not type(default):
            raise fault(at, f"give --input a value like the default, {msgspec.json.encode(default).decode()}.")
        return parsed
    return value
