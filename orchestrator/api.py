"""`Orchestrator` and `RunHandle`: the only way to start or steer a run."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterable, Mapping, Sequence
from contextvars import ContextVar
from functools import partial
from importlib import import_module
from inspect import iscoroutinefunction
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

import anyio
import anyio.lowlevel
from msgspec import Struct
from msgspec.structs import replace

from orchestrator import control
from orchestrator.backends import create_backend
from orchestrator.backends.function import Function, FunctionBackend
from orchestrator.core.calls import Backend
from orchestrator.core.errors import InputError
from orchestrator.core.events import Event, Options
from orchestrator.core.tasks import Agent, Task
from orchestrator.core.workflows import BackendSpec, Workflow
from orchestrator.engine.backend_pool import BackendPool
from orchestrator.engine.clock import SystemClock
from orchestrator.engine.feed import Feed
from orchestrator.engine.log import default_log, log_to
from orchestrator.engine.options import (
    OWN_BACKEND,
    DriveOptions,
    RunOptions,
    for_trials,
    options_of,
    resumed_options,
    run_options,
    split,
)
from orchestrator.engine.prepare import Setup, check_limits, prepare_run
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.engine.protocols import Clock, Controls
from orchestrator.engine.resources import Resources
from orchestrator.engine.retries import Retries
from orchestrator.engine.session import Drive, Session, drive, judge_for, new_run_id
from orchestrator.engine.subscribers import Subscriber, Subscribers
from orchestrator.engine.timeouts import is_within_a_step
from orchestrator.extensions import extension
from orchestrator.hooks.announcer import Announcer
from orchestrator.hooks.hook import Command, Hook, checked
from orchestrator.hooks.outbox import has_outbox
from orchestrator.journal.store import Journal
from orchestrator.project.root import Project
from orchestrator.project.settings import Price
from orchestrator.results.values import Run, TaskResult
from orchestrator.routing.keys import merged
from orchestrator.sources.resuming import find_earlier
from orchestrator.sources.stages import in_stages
from orchestrator.sources.stored import stored
from orchestrator.workflow.convert import convert
from orchestrator.workflow.inputs import check_inputs

if TYPE_CHECKING:
    from orchestrator.tuning.explore import Explored
    from orchestrator.tuning.labels import Label

AnyBackend = Function | Backend | str | Mapping[str, Any]
Tasks = Task | Iterable[Task] | Workflow | str | os.PathLike[str]

_STOP = "it was told to stop"


class Parts(Struct, frozen=True):
    """The pieces of the engine that a test harness or a server may replace."""

    clock: Clock = SystemClock()
    create_backend: Callable[[BackendSpec], Backend] = create_backend
    drive: Drive = drive
    # A project whose settings have been read once and for all, where each run would read them again.
    project: Project | None = None


class RunHandle:
    """A run in progress. Await it for the `Run`; cancelling that wait does not stop the run."""

    def __init__(self, run: str, orchestrator: "Orchestrator", feed: Feed | None) -> None:
        self.run = run
        self.task: asyncio.Task[Run] | None = None
        self.ended = anyio.Event()
        self.announcer: Announcer | None = None
        self._orchestrator = orchestrator
        self._feed = feed
        self._controls: Controls | None = None
        self._stops: list[tuple[str, bool]] = []

    def __await__(self) -> Generator[Any, None, Run]:
        assert self.task is not None
        self.stop_reading()
        return asyncio.shield(self.task).__await__()

    def events(self) -> AsyncIterator[Event]:
        """Each event, from the run's first, as it comes."""
        return self._read(Event)

    def results(self) -> AsyncIterator[TaskResult]:
        """Each task as it ends or pauses. One that pauses and goes on comes again."""
        return self._read(TaskResult)

    def stop(self, now: bool = False, reason: str = _STOP) -> None:
        """Pause the run. Attempts in flight finish, unless `now`."""
        if self.announcer:
            self.announcer.stop(now)
        if self._controls:
            self._controls.stop(reason, now)
        else:
            self._stops.append((reason, now))

    def approve(self, task: str, note: str = "") -> bool:
        """As `Orchestrator.approve`, for this run."""
        return self._orchestrator.approve(task, note, self.run)

    def answer(self, task: str, note: str) -> bool:
        """Whether the run is in progress, and took the answer."""
        return bool(self._controls and not self.ended.is_set() and self._controls.approve(task, note))

    @property
    def is_halted(self) -> bool:
        """Whether the run starts no more calls."""
        return bool(self._controls and self._controls.is_halted)

    def connect(self, controls: Controls) -> None:
        """Called by the engine as the run starts."""
        self._controls = controls
        for reason, now in self._stops:
            controls.stop(reason, now)

    def stop_reading(self) -> None:
        """Let the run go on without waiting for the current task to read."""
        if self._feed:
            self._feed.leave()

    async def _read(self, kind: Any) -> AsyncIterator[Any]:
        assert self._feed is not None
        entries = self._feed.read(kind)
        try:
            async for entry in entries:
                yield entry
        finally:
            await entries.aclose()
        await self


class Orchestrator:
    """Runs tasks, starting each on its cheapest model and going up a tier after a soft failure.

    `concurrency`, `budget_usd`, back ends' limits, connections and the state of accounts hold across all of its runs.
    `backend` is a function, a `Backend`, a name such as `"anthropic"`, or a mapping as in a workflow file.
    `config` has the keys of `.planning/config.json`. Given without `cwd` it stands alone, and no project file is read;
    otherwise the project is found from `cwd`, and `config` is laid over the project's.
    `journal` is the path of a SQLite file, without which a run cannot be resumed.
    `auto` turns AUTO on or off, or gives keys of `[auto]` to lay over the project's.
    `hooks` are told when a run ends or pauses, or a task asks or is accepted. False also leaves out a run's kept ones.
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
        temporal: str | None = None,
        remote: str | None = None,
        logger: Any = None,
        subscribers: Sequence[Subscriber] = (),
        hooks: Sequence[Hook | Command] | Literal[False] = (),
        parts: Parts = Parts(),  # noqa: B008 (it is frozen)
    ) -> None:
        if not isinstance(config, Mapping | None):
            raise InputError("`config` is a mapping, as in .planning/config.json. To read that file, give `cwd`.")
        self.journal = journal
        self._config = config or {}
        self._cwd = str(Path(cwd or ".").resolve())
        self._in_project = config is None or cwd is not None
        self._agents = {name: convert({**a, "name": name}, Agent, ("agents", name)) for name, a in agents.items()}
        self._retries = retries or Retries()
        self._logger = logger
        self._subscribers = subscribers
        self._hooks = None if hooks is False else checked(hooks, self._cwd)
        self._parts = parts
        self._given: dict[str | None, Backend] = {}
        self._specs: dict[str, BackendSpec] = {}
        for name, named in backends.items():
            self._add(name, named)
        default = backend if backend is None or isinstance(backend, str) else self._add(OWN_BACKEND, backend)
        self._options = Options(
            default, concurrency, budget_usd, deadline, escalate, fail_fast, wait, temporal=temporal, remote=remote
        )
        check_limits(self._options)
        pool = BackendPool(parts.clock, parts.create_backend)
        own_prices = {model: convert(price, Price, ("prices", model)) for model, price in prices.items()}
        self._setup = Setup(pool, parts.clock, self._given, own_prices, auto, self._retries.patience)
        self._resources = Resources(pool, concurrency, budget_usd)
        self._runs: dict[str, RunHandle] = {}
        self._loop: object = None
        self._entered = 0

    async def __aenter__(self) -> Self:
        self._entered += 1
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._entered == 1:
            if kind:
                self.stop(now=True)
            try:
                await self.aclose()
            finally:
                self._entered = 0
        else:
            self._entered -= 1

    async def aclose(self) -> None:
        """Wait for the runs in progress, and close the back ends. Cancelling this stops the runs at once."""
        try:
            await self._wait_for_runs()
        finally:
            self.stop(now=True)
            with anyio.CancelScope(shield=True):
                await self._wait_for_runs()
                await self._resources.backends.aclose()

    @property
    def spent_usd(self) -> float:
        """What `budget_usd` has been charged so far; with no budget, the known cost of the runs that have ended."""
        return round(self._resources.spend.charged_usd, 10)

    async def run(self, tasks: Tasks | PreparedRun, **options: Unpack[DriveOptions]) -> Run:
        """Run tasks, or the workflow file at a path, until each has ended or paused.

        A task that fails does not raise: see its status. Bad input raises `InputError` before anything is spent.
        """
        return await self._begin(tasks, options, None)[1]()

    def start(self, tasks: Tasks | PreparedRun, **options: Unpack[DriveOptions]) -> RunHandle:
        """Begin a run in the background, on the running asyncio loop."""
        loop = asyncio.get_running_loop()
        feed = Feed(options.get("keep", True))
        handle, go = self._begin(tasks, options, feed)
        handle.task = loop.create_task(go())  # type: ignore[arg-type]
        # A task that is cancelled before its first step never runs its own `finally`.
        handle.task.add_done_callback(lambda _: self._forget(handle, feed))
        return handle

    async def resume(
        self,
        tasks: Tasks | None = None,
        run: str | None = None,
        *,
        retry_failed: bool = False,
        no_limit: bool = False,
        **options: Unpack[DriveOptions],
    ) -> Run:
        """Go on with the run in the journal that these tasks belong to. Tasks that differ from last time are redone.

        Without `tasks`, a run that the command line started is loaded again from where it came.
        """
        own, driving = split(options)
        prepared = self.prepare_resume(tasks, run, retry_failed=retry_failed, no_limit=no_limit, **own)
        return await self.run(prepared, **driving)

    def prepare(self, tasks: Tasks, *, ready: bool = True, **options: Unpack[RunOptions]) -> PreparedRun:
        """Check everything and spend nothing. `run` and `start` take what this returns. It may be called in a thread.

        Without `ready`, a missing key or program is only a warning.
        """
        workflow, own = self._workflow(tasks, options.get("inputs", {})), options_of(options)
        return self._prepare(workflow, run_options(self._options, own, workflow), ready)

    def prepare_resume(
        self,
        tasks: Tasks | None = None,
        run: str | None = None,
        *,
        retry_failed: bool = False,
        no_limit: bool = False,
        **options: Unpack[RunOptions],
    ) -> PreparedRun:
        """As `prepare`, for a run in the journal. It keeps its options, except for those that are given."""
        inputs, own, shared = options.get("inputs", {}), options_of(options), self._options
        draft = None if tasks is None else self.prepare(tasks, ready=False, **options)
        with self._open_journal() as journal:
            earlier = find_earlier(journal, run, draft, inputs)
        chosen = resumed_options(shared, earlier.options, own, earlier.workflow, no_limit)
        workflow = earlier.workflow if draft else self._workflow(earlier.workflow, {})
        prepared = self._prepare(workflow, chosen, cwd=earlier.cwd)
        return replace(prepared, resumes=earlier.run, retry_failed=retry_failed)

    def dry_run(
        self, tasks: Tasks, *, explore: int | None = None, label: "Label | None" = None, **options: Unpack[RunOptions]
    ) -> dict[str, Any]:
        """What `--dry-run --json` prints: each task's routes and checks, and the most calls. Nothing is run."""
        from orchestrator.engine.dry_run import dry_run_view
        from orchestrator.tuning.explore import trials_of

        prepared = self.prepare(tasks, ready=False, **options)
        if explore:
            prepared = self.prepare(trials_of(prepared, explore, label)[1], ready=False, **for_trials(options))
        return dry_run_view(prepared)

    async def preview(self, task: Task, **options: Unpack[RunOptions]) -> dict[str, Any]:
        """The route that each of a task's attempts would get. With AUTO on, its decision service is asked."""
        from orchestrator.engine.dry_run import preview_view

        prepared = await anyio.to_thread.run_sync(partial(self.prepare, task, ready=False, **options))
        try:
            await self._resources.backends.enter()
            return await preview_view(prepared, judge_for(prepared, self._resources))
        finally:
            await self._leave_backends()

    async def explore(
        self,
        tasks: Tasks,
        count: int,
        *,
        label: "Label | None" = None,
        reuse: bool = False,
        **options: Unpack[DriveOptions],
    ) -> "Explored":
        """Try `count` sampled tasks on every rung, for `tune`. The table is written to `out`, if that is given.

        `label` is the items' column that holds the right answer, or a function that gives an item's.
        With `reuse`, trials that the journal has from an earlier call are not made again.
        """
        from orchestrator.tuning.explore import check_trials, explored, table_path, trials_of

        own, driving = split(options)
        out = table_path(own.get("out"), reuse)
        exploration, trials = trials_of(self.prepare(tasks, ready=False, **own), count, label)
        prepared = self.prepare_resume(trials, **for_trials(own)) if reuse else self.prepare(trials, **for_trials(own))
        check_trials(prepared)
        return explored(exploration, await self.run(prepared, **driving), out)

    def stop(self, now: bool = False, run: str | None = None, reason: str = _STOP) -> None:
        """Pause all runs in progress, or one `run` in any process. Attempts in flight finish, unless `now`."""
        if run is None or run in self._runs:
            for handle in [self._runs[run]] if run else list(self._runs.values()):
                handle.stop(now, reason)
        else:
            with self._open_journal() as journal:
                control.stop_run(journal, journal.find(run), now)

    def approve(self, task: str, note: str = "", run: str | None = None) -> bool:
        """Answer a task that waits for a person. The agent gets the note. False means that the run needs `resume`."""
        for handle in list(self._runs.values()):
            if run in (None, handle.run) and handle.answer(task, note):
                return not handle.is_halted
        with self._open_journal() as journal:
            found = journal.find(run) if run else journal.waiting_for(task)
            # A run of ours that did not take the answer is ending.
            return control.approve_task(journal, found, task, note) and found not in self._runs

    def _add(self, name: str, backend: AnyBackend) -> str:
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

    def _workflow(self, tasks: Tasks, inputs: Mapping[str, Any]) -> Workflow:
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

    def _prepare(self, workflow: Workflow, options: Options, ready: bool = True, cwd: str | None = None) -> PreparedRun:
        if options.temporal and self.journal is None:
            raise InputError("a run on Temporal needs a `journal=`, by which it is found again.")
        project = self._parts.project or (Project.find(cwd or self._cwd) if self._in_project or cwd else None)
        # Temporal's workers check their own machines.
        prepared = prepare_run(
            workflow, options, cwd or self._cwd, project, self._setup, ready and not options.temporal
        )
        prepared.source = workflow.source and stored(workflow.source, prepared.secrets)
        return prepared

    def _begin(
        self, tasks: Tasks | PreparedRun, options: DriveOptions, feed: Feed | None
    ) -> tuple[RunHandle, Callable[[], Awaitable[Run]]]:
        own, driving = split(options)
        if isinstance(tasks, PreparedRun) and own:
            raise InputError(f"give `{next(iter(own))}` to `prepare`: this run has been prepared already.")
        prepared = tasks if isinstance(tasks, PreparedRun) else self.prepare(tasks, **own)
        loop = anyio.lowlevel.current_token().native_token
        if self._runs and loop is not self._loop:
            raise InputError("this Orchestrator is at work on another event loop. Make one for each thread.")
        handle = RunHandle(prepared.resumes or new_run_id(), self, feed)
        if handle.run in self._runs:
            raise InputError(f"run {handle.run} is in progress already.")
        # structlog may have been configured since the last run.
        logs = [] if self._logger is False else [default_log() if self._logger is None else log_to(self._logger)]
        subscribers = [*logs, *self._subscribers, *driving.get("subscribers", ()), *([feed.add] if feed else ())]
        takers = [taker for taker in (driving.get("on_result"), feed and feed.add) if taker]
        if any(map(iscoroutinefunction, (*subscribers[len(logs) :], *takers))):
            raise InputError("a subscriber is called, never awaited. For async code, read `start(...).events()`.")
        if self._hooks or (self._hooks is not None and prepared.resumes and has_outbox(handle.run)):
            handle.announcer = Announcer(self._hooks, prepared, handle.run, self.journal)
            subscribers.append(handle.announcer)
        session = Session(handle.run, self._resources, extension, self._retries, self.journal, subscribers)
        session.on_start, session.keep, session.flow = handle.connect, driving.get("keep", True), feed
        session.nested = self in _driving.get() and is_within_a_step()
        self._runs[handle.run], self._loop = handle, loop
        return handle, partial(self._drive, handle, prepared, session, takers, feed)

    async def _drive(
        self,
        handle: RunHandle,
        prepared: PreparedRun,
        session: Session,
        takers: Sequence[Callable[[TaskResult], None]],
        feed: Feed | None,
    ) -> Run:
        token, announcer = _driving.set((*_driving.get(), self)), handle.announcer
        drive = partial(self._session, session, [*takers, announcer.take] if announcer else takers)
        work = partial(drive, prepared)
        if prepared.workflow.after_session:
            work = partial(in_stages, prepared, session, drive, partial(self._prepare_longer, prepared))
        try:
            await self._resources.backends.enter()
            if announcer is None:
                return await work()
            tell = Subscribers(session.run, session.subscribers, prepared.secrets, prepared.clock.now)
            return await announcer.around(work, tell.warn)
        finally:
            _driving.reset(token)
            self._forget(handle, feed)
            await self._leave_backends()

    def _prepare_longer(self, prepared: PreparedRun, longer: Workflow) -> PreparedRun:
        return self._prepare(self._workflow(longer, {}), prepared.options, cwd=prepared.cwd)

    async def _session(
        self, session: Session, takers: Sequence[Callable[[TaskResult], None]], prepared: PreparedRun
    ) -> Run:
        writer = None
        tell = Subscribers(session.run, session.subscribers, prepared.secrets, prepared.clock.now)

        def on_result(task: Task, result: TaskResult) -> None:
            if writer:
                writer.add(task, result)
            tell.give(result, takers)

        try:
            if prepared.options.out:
                from orchestrator.git.links import refuse_committed_link
                from orchestrator.results.export import ResultWriter

                refuse_committed_link("--out", prepared.options.out)
                writer = ResultWriter(prepared.options.out, prepared.tasks, prepared.sizes, tell.warn)
            session.on_result = on_result if writer or takers else None
            go = import_module("orchestrator.temporal.client").drive if prepared.options.temporal else self._parts.drive
            run: Run = await go(prepared, session)
            return run
        finally:
            if writer:
                writer.close()

    async def _leave_backends(self) -> None:
        with anyio.CancelScope(shield=True):
            await self._resources.backends.leave(stay_open=bool(self._runs or self._entered))

    def _forget(self, handle: RunHandle, feed: Feed | None) -> None:
        if not handle.ended.is_set():
            del self._runs[handle.run]
            handle.ended.set()
            if feed:
                feed.close()

    async def _wait_for_runs(self) -> None:
        while self._runs:
            for handle in list(self._runs.values()):
                handle.stop_reading()
            await handle.ended.wait()

    def _open_journal(self) -> Journal:
        if self.journal is None:
            raise InputError("there is no run in progress that waits for this, and no `journal=` to look in.")
        return Journal(self.journal)


# The orchestrators whose runs the current task is part of.
_driving: ContextVar[tuple[Orchestrator, ...]] = ContextVar("driving", default=())
