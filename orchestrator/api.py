"""`Orchestrator`: the only way to start or steer a run."""

import os
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

import anyio
import anyio.lowlevel
from msgspec import Struct
from msgspec.structs import replace

from orchestrator import control
from orchestrator.backends import create_backend
from orchestrator.backends.unused_keys import refuse_unused_keys, unused_key_warnings
from orchestrator.core.calls import Backend
from orchestrator.core.errors import InputError
from orchestrator.core.events import Options
from orchestrator.core.tasks import Task
from orchestrator.core.workflows import BackendSpec, Workflow
from orchestrator.engine.backend_pool import BackendPool
from orchestrator.engine.clock import SystemClock
from orchestrator.engine.feed import Feed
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
from orchestrator.engine.prepare import Setup, check_limits
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.engine.protocols import Clock
from orchestrator.engine.resources import Resources
from orchestrator.engine.retries import Retries
from orchestrator.engine.session import Drive, drive, judge_for, new_run_id
from orchestrator.engine.subscribers import Subscriber
from orchestrator.hooks.hook import Command, Hook, checked
from orchestrator.journal.store import Journal
from orchestrator.project.root import Project
from orchestrator.project.settings import Price
from orchestrator.results.values import Run, TaskResult
from orchestrator.running.active_runs import ActiveRuns
from orchestrator.running.blocking import each_of, wait_for
from orchestrator.running.handle import STOP, RunHandle
from orchestrator.running.keys import Keys, MapKeys, task_and_options
from orchestrator.running.mapping import check_items_are_sent, check_prompt, results_of, source_of, with_its_run
from orchestrator.running.preparer import AnyBackend, Preparer, Tasks
from orchestrator.sources.resuming import find_earlier
from orchestrator.workflow.convert import convert

if TYPE_CHECKING:
    from typing_extensions import TypeForm, TypeVar

    from orchestrator.tuning.explore import Explored
    from orchestrator.tuning.labels import Label

    Value = TypeVar("Value", default=str)
    Item = TypeVar("Item", default=Any)

__all__ = ["AnyBackend", "Orchestrator", "Parts", "RunHandle"]

# The default `output`. As `Any`, it leaves a type checker to take the default of `Value`.
_TEXT: Any = str


class Parts(Struct, frozen=True):
    """The pieces of the engine that a test harness or a server may replace."""

    clock: Clock = SystemClock()
    create_backend: Callable[[BackendSpec], Backend] = create_backend
    drive: Drive = drive
    # A project whose settings have been read once and for all, where each run would read them again.
    project: Project | None = None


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
        folder, retries = str(Path(cwd or ".").resolve()), retries or Retries()
        pool = BackendPool(parts.clock, parts.create_backend)
        own_prices = {model: convert(price, Price, ("prices", model)) for model, price in prices.items()}
        setup = Setup(pool, parts.clock, {}, own_prices, auto, retries.patience)
        preparer = Preparer(folder, config is None or cwd is not None, parts.project, config or {}, agents, setup)
        for name, named in backends.items():
            preparer.add_backend(name, named)
        default = backend if backend is None or isinstance(backend, str) else preparer.add_backend(OWN_BACKEND, backend)
        self._options = Options(
            default, concurrency, budget_usd, deadline, escalate, fail_fast, wait, temporal=temporal, remote=remote
        )
        check_limits(self._options)
        self._preparer, self._resources = preparer, Resources(pool, concurrency, budget_usd)
        told = None if hooks is False else checked(hooks, folder)
        self._runs = ActiveRuns(
            self._resources, retries, journal, logger, subscribers, told, parts.drive, preparer.longer
        )

    async def __aenter__(self) -> Self:
        self._runs.claim_loop()
        self._runs.entered += 1
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._runs.entered == 1:
            if kind:
                self.stop(now=True)
            try:
                await self.aclose()
            finally:
                self._runs.entered = 0
        else:
            self._runs.entered -= 1

    async def aclose(self) -> None:
        """Wait for the runs in progress, and close the back ends. Cancelling this stops the runs at once."""
        try:
            await self._runs.wait()
        finally:
            self.stop(now=True)
            with anyio.CancelScope(shield=True):
                await self._runs.wait()
                await self._resources.backends.aclose()

    @property
    def spent_usd(self) -> float:
        """What `budget_usd` has been charged so far; with no budget, the known cost of the runs that have ended."""
        return round(self._resources.spend.charged_usd, 10)

    async def ask(
        self, text: str, *, output: "TypeForm[Value]" = _TEXT, item: Any = None, **keys: Unpack[Keys]
    ) -> "TaskResult[Value, Any]":
        """One answer to a text, which is no template. A failure does not raise: see the result's status."""
        task, options = task_and_options("ask", keys, prompt=text, template=False, output=output, item=item)
        return (await self.run(task, **options)).tasks[task.name]

    def map(
        self,
        prompt: str,
        items: "Iterable[Item] | AsyncIterable[Item] | os.PathLike[str]",
        *,
        output: "TypeForm[Value]" = _TEXT,
        resume: bool | None = None,
        retry_failed: bool = False,
        on_end: Callable[[Run], None] | None = None,
        **keys: Unpack[MapKeys],
    ) -> "AsyncGenerator[TaskResult[Value, Item], None]":
        """An answer for each item, in their order. `prompt` is a template. It needs asyncio.

        It raises `PausedError` if it ends with items left, and whatever reading the items raised.
        With a journal it goes on from the last such map, if that is unfinished or `resume` is True.
        """

        async def prepare() -> PreparedRun:
            check_prompt(prompt)
            source = await source_of(items, is_read_first=bool(keys.get("match_top") or self._options.temporal))
            task, options = task_and_options("map", keys, prompt=prompt, for_each=source, output=output)
            prepared = replace(self.prepare(task, **options), retry_failed=retry_failed)
            if not isinstance(items, range):
                check_items_are_sent(prepared)
            return with_its_run(prepared, self.journal, resume, self._runs.handles)

        def start(paced: PreparedRun, on_result: Callable[[TaskResult], None]) -> RunHandle:
            return self._runs.start(self._handle(paced), paced, {"keep": False, "on_result": on_result}, None)

        return results_of(prepare, start, self.journal is not None, on_end)

    def ask_sync(
        self, text: str, *, output: "TypeForm[Value]" = _TEXT, item: Any = None, **keys: Unpack[Keys]
    ) -> "TaskResult[Value, Any]":
        """As `ask`, for code that is not async. It also works in a notebook."""
        return wait_for(partial(self.ask, text, output=output, item=item, **keys))

    def map_sync(
        self,
        prompt: str,
        items: "Iterable[Item] | AsyncIterable[Item] | os.PathLike[str]",
        *,
        output: "TypeForm[Value]" = _TEXT,
        resume: bool | None = None,
        retry_failed: bool = False,
        on_end: Callable[[Run], None] | None = None,
        **keys: Unpack[MapKeys],
    ) -> "Generator[TaskResult[Value, Item], None, None]":
        """As `map`, for code that is not async."""
        mapping = partial(self.map, prompt, output=output, resume=resume, retry_failed=retry_failed, on_end=on_end)
        return each_of(partial(mapping, **keys), items)

    async def run(self, tasks: Tasks | PreparedRun, **options: Unpack[DriveOptions]) -> Run:
        """Run tasks, or the workflow file at a path, until each has ended or paused.

        A task that fails does not raise: see its status. Bad input raises `InputError` before anything is spent.
        """
        prepared, driving = self._prepared(tasks, options)
        return await self._runs.begin(self._handle(prepared), prepared, driving, None)()

    def start(self, tasks: Tasks | PreparedRun, **options: Unpack[DriveOptions]) -> RunHandle:
        """Begin a run in the background, on the running asyncio loop."""
        (prepared, driving), feed = self._prepared(tasks, options), Feed(options.get("keep", True))
        return self._runs.start(self._handle(prepared, feed), prepared, driving, feed)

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
        prepared = self._prepare_tasks(tasks, options, ready)
        refuse_unused_keys(prepared.workflow, prepared.specs)
        return prepared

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
        draft = None if tasks is None else self._prepare_tasks(tasks, options, ready=False)
        with self._open_journal() as journal:
            earlier = find_earlier(journal, run, draft, inputs, retry_failed)
        chosen = resumed_options(shared, earlier.options, own, earlier.workflow, no_limit)
        workflow = earlier.workflow if draft else self._preparer.workflow(earlier.workflow, {})
        prepared = self._prepare(workflow, chosen, cwd=earlier.cwd)
        prepared.warnings += unused_key_warnings(prepared.specs)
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
            await self._runs.leave_backends()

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

    def stop(self, now: bool = False, run: str | None = None, reason: str = STOP) -> None:
        """Pause all runs in progress, or one `run` in any process. Attempts in flight finish, unless `now`."""
        if run is None or run in self._runs.handles:
            for handle in [self._runs.handles[run]] if run else list(self._runs.handles.values()):
                handle.stop(now, reason)
        else:
            with self._open_journal() as journal:
                control.stop_run(journal, journal.find(run), now)

    def approve(self, task: str, note: str = "", run: str | None = None) -> bool:
        """Answer a task that waits for a person. The agent gets the note. False means that the run needs `resume`."""
        for handle in list(self._runs.handles.values()):
            if run in (None, handle.run) and handle.answer(task, note):
                return not handle.is_halted
        with self._open_journal() as journal:
            found = journal.find(run) if run else journal.waiting_for(task)
            # A run of ours that did not take the answer is ending.
            return control.approve_task(journal, found, task, note) and found not in self._runs.handles

    def _prepare_tasks(self, tasks: Tasks, options: RunOptions, ready: bool) -> PreparedRun:
        workflow, own = self._preparer.workflow(tasks, options.get("inputs", {})), options_of(options)
        return self._prepare(workflow, run_options(self._options, own, workflow), ready)

    def _prepare(self, workflow: Workflow, options: Options, ready: bool = True, cwd: str | None = None) -> PreparedRun:
        if options.temporal and self.journal is None:
            raise InputError("a run on Temporal needs a `journal=`, by which it is found again.")
        return self._preparer.prepare(workflow, options, ready, cwd)

    def _prepared(self, tasks: Tasks | PreparedRun, options: DriveOptions) -> tuple[PreparedRun, DriveOptions]:
        own, driving = split(options)
        if isinstance(tasks, PreparedRun) and own:
            raise InputError(f"give `{next(iter(own))}` to `prepare`: this run has been prepared already.")
        return tasks if isinstance(tasks, PreparedRun) else self.prepare(tasks, **own), driving

    def _handle(self, prepared: PreparedRun, feed: Feed | None = None) -> RunHandle:
        return RunHandle(prepared.resumes or new_run_id(), self.approve, feed)

    def _open_journal(self) -> Journal:
        if self.journal is None:
            raise InputError("there is no run in progress that waits for this, and no `journal=` to look in.")
        return Journal(self.journal)
