"""A workflow that has been checked and is ready to run, with all that running it takes."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.core.budget import Quote
from orchestrator.core.calls import Backend
from orchestrator.core.events import Options, RunStarted
from orchestrator.core.judgements import Judgement
from orchestrator.core.secrets import Secrets
from orchestrator.core.tasks import Task
from orchestrator.core.workflows import BackendSpec, Workflow
from orchestrator.engine.config_watcher import ConfigWatcher
from orchestrator.engine.executor import LocalExecutor
from orchestrator.engine.model_call import ModelCaller
from orchestrator.engine.retries import Retries
from orchestrator.project.prices import Prices
from orchestrator.project.root import Project
from orchestrator.routing.router import Router
from orchestrator.sources.stored import stored
from orchestrator.workflow.items import read_items

DEFAULT_CONCURRENCY = 8
_ONE_INPUT = re.compile(r"\{\{\s*inputs\.(\w+)\s*\}\}")


class Judge(Protocol):
    """AUTO's decision service. It never raises: a failure is a judgement with no rungs."""

    def quote(self) -> Quote: ...

    async def __call__(self, task: Task, prompt: Callable[[], str], router: Router) -> Judgement: ...

    async def aclose(self) -> None: ...


class PreparedRun(Struct, dict=True):
    """`backends` and `specs` have the default back end under None. `now` is the clock that events are stamped by."""

    workflow: Workflow
    options: Options
    tasks: Sequence[Task]
    sizes: Mapping[str, int | None]
    cwd: str
    project: Project | None
    policy: ConfigWatcher
    backends: Mapping[str | None, Backend]
    specs: Mapping[str | None, BackendSpec]
    prices: Prices
    secrets: Secrets
    warnings: list[str]
    retries: Retries
    now: Callable[[], float]
    worktrees: bool = False
    judge: Judge | None = None

    def __post_init__(self) -> None:
        """`secrets` gains the keys of back ends and services that the run does not call, and what its author typed."""
        specs = self.project.settings.backends.values() if self.project else ()
        keys = {spec.api_key_env for spec in (*specs, *self.workflow.backends.values()) if spec.api_key_env}
        if auto := self.policy.current().auto:
            keys.add(auto.service.key)
        self.secrets = Secrets(os.environ, self.secrets.names | keys, self._written())

    def _written(self) -> Iterator[tuple[str, str]]:
        """Inputs and tasks' variables. The input `token` goes by the name INPUT_TOKEN."""
        inputs = {name: value for name, value in self.workflow.inputs.items() if isinstance(value, str)}
        yield from ((re.sub(r"\W", "_", f"INPUT_{name.upper()}"), value) for name, value in inputs.items())
        for env in {id(task.env): task.env for task in self.tasks if task.env}.values():
            for name, value in env.items() if isinstance(env, Mapping) else ():
                yield name, inputs.get(used[1], "") if (used := _ONE_INPUT.fullmatch(value)) else value

    @property
    def concurrency(self) -> int:
        return self.options.concurrency or self.workflow.concurrency or DEFAULT_CONCURRENCY

    @property
    def budget_usd(self) -> float | None:
        return self.workflow.budget_usd if self.options.budget_usd is None else self.options.budget_usd

    @property
    def deadline(self) -> float | None:
        return self.options.deadline or self.workflow.deadline

    @cached_property
    def needs(self) -> dict[str, Sequence[str]]:
        return {task.name: task.needs for task in self.tasks}

    def items(self, task: Task) -> Iterator[Any]:
        return read_items(task, self.workflow, self.cwd, self.options.limit)

    def started(self, resumed: bool, mark: str) -> RunStarted:
        workflow = self.workflow
        source = workflow.source and stored(workflow.source, self.secrets)
        where = (self.cwd, mark, str(self.project.root) if self.project else "")
        options = replace(self.options, allow=tuple(map(self.secrets.redact, self.options.allow)))
        return RunStarted(workflow.name, self.needs, self.sizes, self.budget_usd, resumed, options, source, *where)

    def performer(self, run: str) -> LocalExecutor:
        """Call this on the event loop that will use it."""
        workspaces = None
        if self.worktrees:
            from orchestrator.git.pool import Worktrees

            workspaces = Worktrees(self.cwd, run)
        caller = ModelCaller(self.backends, self.specs, self.prices, self.secrets, self.retries, self.now)
        variables = {"inputs": self.workflow.inputs, "workflow_dir": self.workflow.folder or self.cwd}
        return LocalExecutor(caller, workspaces, self.secrets, variables, self.cwd, self.now)

    async def aclose(self) -> None:
        for backend in {id(backend): backend for backend in self.backends.values()}.values():
            await backend.aclose()
        if self.judge:
            await self.judge.aclose()
