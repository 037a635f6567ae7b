"""Running a task's command checks for their tests: in its own tree, on its base, and on any other commit."""

from collections.abc import AsyncIterator, Callable, Hashable, Mapping, Sequence
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

import anyio
from anyio.abc import TaskGroup
from msgspec import Struct

from orchestrator.checks import CheckInput, command, rendered_command
from orchestrator.checks.runners import TestReport
from orchestrator.checks.turns import turn
from orchestrator.core.comparison import Results
from orchestrator.core.errors import CallError, InputError
from orchestrator.core.tasks import Task
from orchestrator.git.protocol import WorkDir, Workspaces
from orchestrator.processes.stopped_time import Countdown, move_on_after

_MOST_KEPT = 64


class Ran(Struct, frozen=True):
    """A command that timed out or could not start has no `report`, and counts as one failing test."""

    results: Results
    report: TestReport | None = None
    error: CallError | None = None
    # Whether another check ran meanwhile.
    shared: bool = False


class KeptRuns:
    """The latest runs on a base, which tasks with the same base and check share."""

    def __init__(self) -> None:
        self._results: dict[Hashable, Results] = {}
        self._locks: WeakValueDictionary[Hashable, anyio.Lock] = WeakValueDictionary()
        self._group: TaskGroup | None = None
        self._early: dict[str, anyio.CancelScope] = {}

    def get(self, key: Hashable) -> Results | None:
        return self._results.get(key)

    def keep(self, key: Hashable, results: Results) -> None:
        self._results[key] = results
        if len(self._results) > _MOST_KEPT:
            del self._results[next(iter(self._results))]

    def lock(self, key: Hashable) -> anyio.Lock:
        return self._locks.setdefault(key, anyio.Lock())

    @asynccontextmanager
    async def running_early(self) -> AsyncIterator[None]:
        """Within this, `start` has an effect. What is still running at the end is cancelled."""
        async with anyio.create_task_group() as self._group:
            yield
            self._group.cancel_scope.cancel()

    def start(self, runs: "CheckRuns", base: str) -> None:
        """Run a task's checks on its base while its agent works."""

        async def run(scope: anyio.CancelScope) -> None:
            with scope:
                try:
                    await runs.on_base(base)
                # The check that needs the result runs into the same fault, and reports it.
                except Exception:
                    return

        if self._group and runs.task.name not in self._early:
            self._group.start_soon(run, self._early.setdefault(runs.task.name, anyio.CancelScope()))

    def stop(self, task: Task) -> None:
        if scope := self._early.pop(task.name, None):
            scope.cancel()


class CheckRuns(Struct, frozen=True):
    """`task` has its `setup` filled in. A tree that cannot be prepared raises `CallError`."""

    task: Task
    env: Mapping[str, str]
    render: Callable[[str], str]
    workspaces: Workspaces
    kept: KeptRuns

    def given(self, place: WorkDir, reply: str) -> CheckInput:
        return CheckInput(reply, place.cwd, {**self.env, **place.env}, self.render)

    async def run(self, index: int, place: WorkDir, reply: str, alone: bool = False) -> Ran:
        check = self.task.checks[index]
        async with turn(alone) as own:
            with move_on_after(check.timeout or self.task.timeout):
                try:
                    report = await command.run_for_tests(check, self.given(place, reply))
                except CallError as error:
                    return Ran(Results(False), error=error)
                # A command that is meant to fail passes or fails as a whole.
                results = Results(report.returncode == check.exit_code, None if check.exit_code else report.tests)
                return Ran(results, report, shared=own.shared)
        return Ran(Results(False))

    async def alone_on(
        self, commit: str, overlay: Mapping[str, bytes | None], index: int, reply: str, after: Sequence[int]
    ) -> Ran:
        """In a new tree, with no other check running, `after` the checks that may build what it needs."""
        async with self._scratch(commit, overlay) as place:
            # An overlay has no modes, and a script that could not start would pass for a failing test.
            for path in (anyio.Path(place.env["ORCHESTRATOR_WORKTREE"], path) for path in overlay):
                if await path.is_file() and not await path.is_symlink():
                    await path.chmod((await path.stat()).st_mode | 0o100)
            for earlier in after:
                await self.run(earlier, place, reply)
            return await self.run(index, place, reply, alone=True)

    async def on_base(self, base: str) -> dict[int, Results]:
        """Each command check's results. There is no reply yet, so they get none."""
        keys = {index: self.key(base, index) for index, check in enumerate(self.task.checks) if check.command}
        found = self._known(keys)
        if len(found) == len(keys):
            return found
        # One tree serves them all in order, since a check may use what an earlier one built.
        async with self.kept.lock(tuple(keys.values())):
            if len(found := self._known(keys)) < len(keys):
                async with self._scratch(base, {}) as place:
                    passed_over: list[int] = []
                    for index, key in keys.items():
                        async with self.kept.lock(key):
                            if results := self.kept.get(key):
                                passed_over += [index] * results.passed
                            else:
                                results = await self._first_run(index, place, passed_over)
                                self.kept.keep(key, results)
                        found[index] = results
        return found

    def key(self, commit: str, index: int) -> Hashable:
        task, check = self.task, self.task.checks[index]
        try:
            line = rendered_command(check, self.render)
        # The check fails for that when its turn comes.
        except InputError:
            line = task.name
        place = (task.setup, task.borrow, sorted(self.env.items()))
        return repr((commit, line, check.exit_code, check.junit, check.timeout or task.timeout, place))

    def _known(self, keys: Mapping[int, Hashable]) -> dict[int, Results]:
        return {index: results for index, key in keys.items() if (results := self.kept.get(key))}

    async def _first_run(self, index: int, place: WorkDir, passed_over: list[int]) -> Results:
        """Earlier checks whose results were known are run only if this one fails without them."""
        ran = await self.run(index, place, "")
        if passed_over and not ran.results.passed and not ran.results.tests and (ran.report or ran.error):
            while passed_over:
                await self.run(passed_over.pop(0), place, "")
            ran = await self.run(index, place, "")
        return ran.results

    @asynccontextmanager
    async def _scratch(self, commit: str, overlay: Mapping[str, bytes | None]) -> AsyncIterator[WorkDir]:
        with anyio.CancelScope() as preparing:
            countdown = Countdown(preparing, self.task.timeout)
            try:
                async with self.workspaces.scratch(self.task, self.env, commit, overlay) as place:
                    countdown.stop()
                    yield place
            finally:
                countdown.stop()
        if preparing.cancelled_caught:
            raise CallError(f"its worktree was not ready after {self.task.timeout:g} s")
