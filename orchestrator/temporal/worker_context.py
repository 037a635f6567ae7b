"""A run as one worker knows it: its back ends, built with this machine's keys, in its copy of the project."""

import os
import socket
import time
from pathlib import Path

from orchestrator.auto.judge import AutoJudge
from orchestrator.backends import create_backend
from orchestrator.checks import verify_check
from orchestrator.core.calls import Backend
from orchestrator.core.errors import NotReadyError
from orchestrator.core.events import Judged
from orchestrator.core.routes import Route
from orchestrator.core.steps import Spawn
from orchestrator.core.tasks import Task
from orchestrator.engine.backend_pool import BackendPool
from orchestrator.engine.call_inputs import CallInputs
from orchestrator.engine.check_runs import KeptRuns
from orchestrator.engine.clock import SystemClock
from orchestrator.engine.executor import LocalExecutor, asked_task
from orchestrator.engine.extras_checks import check_extras
from orchestrator.engine.model_call import ModelCaller
from orchestrator.engine.retries import Retries
from orchestrator.engine.shared_starts import SharedStarts
from orchestrator.engine.task_context import TaskContext
from orchestrator.engine.work_dirs import WorkDirs
from orchestrator.extensions import extension
from orchestrator.git.protocol import Workspaces
from orchestrator.project.prices import Prices
from orchestrator.routing.router import Router
from orchestrator.temporal.gaps import filled_backends, filled_inputs, filled_task
from orchestrator.temporal.messages import Job, Setup
from orchestrator.temporal.run_spec import router_of, secrets_of, task_of


def unfit(error: Exception, setup: Setup) -> str:
    return secrets_of(setup).redact(f"the worker on {socket.gethostname()} cannot do the work: {error}")


class WorkerContext:
    """Raises `InputError`, here and in `admit`, if this machine lacks something that the run needs."""

    _router: Router

    def __init__(self, setup: Setup, root: Path) -> None:
        self.setup = setup
        self.secrets = secrets_of(setup)
        self.cwd = os.path.normpath(root / setup.cwd)
        if not Path(self.cwd).is_dir():
            raise NotReadyError(f"there is no folder {self.cwd}. Start the worker in a copy of the project.")
        named = self._specs = filled_backends(setup)
        self._backends: dict[str | None, Backend] = {name: create_backend(spec) for name, spec in named.items()}
        self._backends[None] = self._backends[setup.default]
        prices, pool = Prices(setup.prices, setup.own_prices), BackendPool(SystemClock())
        self._pool = pool
        self._caller = ModelCaller(
            {name: pool.entry(backend, named[name or setup.default]) for name, backend in self._backends.items()},
            {name: prices.of_backend(named[name or setup.default]) for name in self._backends},
            self.secrets,
            Retries(),
            time.time,
        )
        self._judge = AutoJudge(lambda: self._router, prices, self.secrets, pool.clients)
        self._context = TaskContext(self.cwd, os.path.normpath(root / setup.folder), filled_inputs(setup), extension)
        self._inputs = CallInputs(self._context, SharedStarts())
        self._kept = KeptRuns()
        self._checked: set[Route | str] = set()

    def admit(self, job: Job) -> Task:
        """The job's task, with this machine's secrets where the client's were."""
        task = task_of(filled_task(job.task, self.setup))
        if isinstance(job.step, Spawn):
            if (route := job.step.route) not in self._checked:
                self._backends[route.backend].check([route] if route.rule != "check_first" else [], self.cwd)
            caller = asked_task(task, job.step)
            check_extras(caller, route, self._backends[route.backend], self._specs[route.backend or self.setup.default])
            if (name := task.batch or task.name) not in self._checked:
                for check in task.checks:
                    if not check.agent and not (task.setup and check.command):
                        verify_check(check, self.cwd)
            self._checked |= {route, name}
        return task

    def executor(self, workspaces: Workspaces | None = None) -> LocalExecutor:
        dirs = WorkDirs(self._context, self.setup.run, workspaces, self._kept)
        return LocalExecutor(self._caller, self._context, self._judge, dirs, self.secrets, time.time, self._inputs)

    async def judge(self, task: Task, job: Job) -> Judged:
        assert job.routing is not None
        self._router = router_of(job.routing)
        return Judged(task.name, await self.executor().judge(task, job.needs, self._router))

    async def aclose(self) -> None:
        await self._pool.aclose()
