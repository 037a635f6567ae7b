"""The Python interface."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from orchestrator.backends.function import Function, FunctionBackend
from orchestrator.core.calls import Backend
from orchestrator.core.errors import InputError
from orchestrator.core.events import Options
from orchestrator.core.tasks import Agent, Task
from orchestrator.core.workflows import BackendSpec, Workflow
from orchestrator.engine.log import default_log, log_to
from orchestrator.engine.matching import find_run
from orchestrator.engine.prepare import prepare_run
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.engine.retries import Retries
from orchestrator.engine.scheduler import Driver
from orchestrator.engine.session import drive
from orchestrator.engine.subscribers import Subscriber
from orchestrator.journal.store import Journal
from orchestrator.project.root import Project
from orchestrator.project.settings import Price
from orchestrator.results.values import Run
from orchestrator.routing.keys import merged
from orchestrator.workflow.inputs import check_inputs

AnyBackend = Function | Backend | str | Mapping[str, Any]
Tasks = Task | Iterable[Task] | Workflow | str | os.PathLike[str]
T = TypeVar("T")

_DEFAULT = "default back end"


class Orchestrator:
    """Runs tasks, starting each on its cheapest model and going up a tier after a soft failure.

    `backend` is a function, a `Backend`, a name such as `"anthropic"`, or a mapping as in a workflow file.
    `config` has the keys of `.planning/config.json`. Given without `cwd` it stands alone, and no project file is read;
    otherwise the project is found from `cwd`, and `config` is laid over the project's.
    `journal` is the path of a SQLite file, without which a run cannot be resumed.
    `auto` turns AUTO on or off, or gives keys of `[auto]` to lay over the project's.
    """

    def __init__(
        self,
        backend: AnyBackend | None = None,
        config: Mapping[str, Any] | None = None,
        *,
        concurrency: int | None = None,
        journal: str | os.PathLike[str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        backends: Mapping[str, AnyBackend] = {},
        agents: Mapping[str, Mapping[str, Any]] = {},
        prices: Mapping[str, Mapping[str, float]] = {},
        escalate: bool = False,
        auto: bool | Mapping[str, Any] | None = None,
        fail_fast: bool = False,
        budget_usd: float | None = None,
        deadline: float | None = None,
        wait: bool = False,
        retries: Retries | None = None,
        logger: Any = None,
        subscribers: Sequence[Subscriber] = (),
    ) -> None:
        if not isinstance(config, Mapping | None):
            raise InputError("`config` is a mapping, as in .planning/config.json. To read that file, give `cwd`.")
        self._config = config or {}
        self._cwd = str(Path(cwd or ".").resolve())
        self._in_project = config is None or cwd is not None
        self._journal = journal
        self._agents = {name: _convert({**agent, "name": name}, Agent, name) for name, agent in agents.items()}
        self._prices = {model: _convert(price, Price, model) for model, price in prices.items()}
        self._retries = retries
        self._auto = auto
        self._logger = logger
        self._subscribers = subscribers
        self._drivers: list[Driver] = []
        self._given: dict[str | None, Backend] = {}
        self._specs: dict[str, BackendSpec] = {}
        for name, named in backends.items():
            self._add(name, named)
        default = backend if backend is None or isinstance(backend, str) else self._add(_DEFAULT, backend)
        self._options = Options(default, concurrency, budget_usd, deadline, escalate, fail_fast, wait)

    async def run(self, tasks: Tasks, *, inputs: Mapping[str, Any] = {}) -> Run:
        """Run tasks, or the workflow file at a path, until each has ended or paused.

        A task that fails does not raise: see its status. Bad input raises `InputError` before anything is spent.
        """
        return await self._drive(self._plan(tasks, inputs, self._options))

    async def resume(
        self, tasks: Tasks, run: str | None = None, *, inputs: Mapping[str, Any] = {}, retry_failed: bool = False
    ) -> Run:
        """Go on with the run in the journal that these tasks belong to. Tasks that differ from last time are redone."""
        plan = self._plan(tasks, inputs, self._options)
        with self._open_journal() as journal:
            run = find_run(journal, plan) if run is None else journal.find(run)
            started = journal.started(run)
            if journal.is_detached(run):
                raise InputError(f"Temporal may still be driving run {run}. Attach with `orchestrate resume {run}`.")
        if started.needs.keys().isdisjoint(plan.needs):
            raise InputError(f"run {run} ({started.name}) has none of these tasks. Leave out `run=` to find theirs.")
        options = started.options.updated(self._options)
        options = replace(options, backend=self._options.backend, temporal=None, remote=None)
        if options != self._options:
            read = {task.name: task for task in plan.tasks if isinstance(task.for_each, Iterator)}
            given = [read.get(task.name, task) for task in plan.workflow.tasks]
            plan = self._plan(replace(plan.workflow, tasks=given), {}, options)
        return await self._drive(plan, resume=run, retry_failed=retry_failed)

    def stop(self, now: bool = False) -> None:
        """Pause the runs in progress. Attempts in flight finish, unless `now`."""
        for driver in self._drivers:
            driver.stop("it was told to stop", now)

    def approve(self, task: str, note: str = "", run: str | None = None) -> None:
        """Answer a task that waits for a person, in a run in progress or in the journal. The agent gets the note."""
        if not any(driver.approve(task, note) for driver in self._drivers if run in (None, driver.recorder.run)):
            with self._open_journal() as journal:
                journal.approve(journal.find(run), task, note)

    def _add(self, name: str, backend: AnyBackend) -> str:
        if isinstance(backend, str | Mapping):
            self._specs[name] = _convert({"type": backend} if isinstance(backend, str) else backend, BackendSpec, name)
        elif callable(backend):
            self._given[name] = backend if Backend in type(backend).__mro__ else FunctionBackend(backend)  # type: ignore[assignment]
        else:
            raise InputError(f"{name}: expected a function, a Backend, a name or a mapping, not {backend!r}.")
        return name

    def _plan(self, tasks: Tasks, inputs: Mapping[str, Any], options: Options, **how: Any) -> PreparedRun:
        if isinstance(tasks, str | os.PathLike):
            from orchestrator.workflow.load import load_workflow

            tasks = load_workflow(tasks, {}, self._cwd)
        workflow = (
            tasks if isinstance(tasks, Workflow) else Workflow([tasks] if isinstance(tasks, Task) else list(tasks))
        )
        workflow = replace(
            workflow,
            backends={**workflow.backends, **self._specs},
            agents={**workflow.agents, **self._agents},
            config=merged(workflow.config, self._config) if workflow.config else self._config,
            inputs={**workflow.inputs, **inputs},
            warnings=[*workflow.warnings, *check_inputs(inputs, workflow.inputs, workflow.tasks)],
        )
        project = Project.find(self._cwd) if self._in_project else None
        return prepare_run(
            workflow,
            options,
            self._cwd,
            project,
            given=self._given,
            prices=self._prices,
            retries=self._retries,
            auto=self._auto,
            **how,
        )

    async def _drive(self, plan: PreparedRun, **how: Any) -> Run:
        mine: list[Driver] = []

        async def enlist(driver: Driver) -> None:
            mine.append(driver)
            self._drivers.append(driver)

        try:
            return await drive(plan, journal=self._journal, subscribers=self._audience(), watchers=[enlist], **how)
        finally:
            self._drivers = [driver for driver in self._drivers if driver not in mine]

    def _audience(self) -> list[Subscriber]:
        """Worked out for each run, since structlog may have been configured since the last."""
        return [default_log() if self._logger is None else log_to(self._logger), *self._subscribers]

    def _open_journal(self) -> Journal:
        if self._journal is None:
            raise InputError("there is no run in progress that waits for this, and no `journal=` to look in.")
        return Journal(self._journal)


def _convert(value: Any, kind: type[T], name: str) -> T:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{name}: {error}") from None
