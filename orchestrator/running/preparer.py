"""What an `Orchestrator` was given, laid under each run's own tasks and options."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from orchestrator.backends.function import Function, FunctionBackend
from orchestrator.core.calls import Backend
from orchestrator.core.errors import InputError
from orchestrator.core.events import Options
from orchestrator.core.tasks import Agent, Task
from orchestrator.core.workflows import BackendSpec, Workflow
from orchestrator.engine.options import (
    OWN_BACKEND,
)
from orchestrator.engine.prepare import Setup, prepare_run
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.project.root import Project
from orchestrator.routing.keys import merged
from orchestrator.sources.stored import stored
from orchestrator.workflow.convert import convert
from orchestrator.workflow.inputs import check_inputs

AnyBackend = Function | Backend | str | Mapping[str, Any]
Tasks = Task | Iterable[Task] | Workflow | str | os.PathLike[str]


class Preparer:
    """`project` stands for the one that each run would find from `cwd`. Without `in_project`, none is looked for."""

    def __init__(
        self,
        cwd: str,
        in_project: bool,
        project: Project | None,
        config: Mapping[str, Any],
        agents: Mapping[str, Mapping[str, Any]],
        setup: Setup,
    ) -> None:
        self._cwd, self._in_project, self._project, self._config = cwd, in_project, project, config
        self._agents = {name: convert({**a, "name": name}, Agent, ("agents", name)) for name, a in agents.items()}
        self._given: dict[str | None, Backend] = {}
        self._specs: dict[str, BackendSpec] = {}
        self._setup = replace(setup, given=self._given)

    def add_backend(self, name: str, backend: AnyBackend) -> str:
        if isinstance(backend, str | Mapping):
            written = {"type": backend} if isinstance(backend, str) else backend
            self._specs[name] = convert(
                written, BackendSpec, ("backend",) if name == OWN_BACKEND else ("backends", name)
            )
        elif callable(backend):
            # One object under two names is still opened and closed once.
            same = (given for given in self._given.values() if getattr(given, "function", None) is backend)
            wrapped = backend if Backend in type(backend).__mro__ else next(same, None) or FunctionBackend(backend)
            self._given[name] = wrapped  # type: ignore[assignment]
        else:
            raise InputError(f"{name}: expected a function, a Backend, a name or a mapping, not {backend!r}.")
        return name

    def workflow(self, tasks: Tasks, inputs: Mapping[str, Any]) -> Workflow:
        if isinstance(tasks, str | os.PathLike):
            from orchestrator.workflow.load import load_workflow

            tasks = load_workflow(tasks, {}, self._cwd)
        given = tasks if isinstance(tasks, Workflow) else Workflow([tasks] if isinstance(tasks, Task) else list(tasks))
        return replace(
            given,
            backends={**given.backends, **self._specs},
            agents={**given.agents, **self._agents},
            config=merged(given.config, self._config) if given.config else self._config,
            inputs={**given.inputs, **inputs},
            warnings=[*given.warnings, *check_inputs(inputs, given.inputs, given.tasks)],
        )

    def prepare(self, workflow: Workflow, options: Options, ready: bool = True, cwd: str | None = None) -> PreparedRun:
        project = self._project or (Project.find(cwd or self._cwd) if self._in_project or cwd else None)
        # Temporal's workers check their own machines.
        prepared = prepare_run(
            workflow, options, cwd or self._cwd, project, self._setup, ready and not options.temporal
        )
        prepared.source = workflow.source and stored(workflow.source, prepared.secrets)
        return prepared

    def longer(self, prepared: PreparedRun, longer: Workflow) -> PreparedRun:
        """The next stage of a run whose workflow has grown."""
        return self.prepare(self.workflow(longer, {}), prepared.options, cwd=prepared.cwd)
