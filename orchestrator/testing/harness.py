"""An `Orchestrator` on virtual time that remembers what happened, and can be steered and crashed on cue."""

import asyncio
import random
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

from msgspec.structs import replace

from orchestrator.api import AnyBackend, Orchestrator, Work
from orchestrator.core.calls import Backend, Call, Reply
from orchestrator.core.errors import InputError, JournalError
from orchestrator.core.events import Event, Options
from orchestrator.core.runs import Run
from orchestrator.journal.store import Journal
from orchestrator.planning import routes_of
from orchestrator.runtime.driver import Driver
from orchestrator.runtime.log import default_log, log_to
from orchestrator.runtime.plan import Plan
from orchestrator.runtime.retries import Retries
from orchestrator.runtime.runner import drive
from orchestrator.simulation.switch import Switch, killed
from orchestrator.testing.clock import real_time, virtual_time
from orchestrator.testing.scripts import Lines, Script
from orchestrator.testing.trace import Trace, check_event, matches

# A real run's poller commits this long after an event that no attempt has had to wait for.
_COMMIT_DELAY = 0.1


class Harness(Trace, Orchestrator):
    """Takes the arguments of `Orchestrator`, with a script in place of the back end, and drives one run at a time.

    The script stands in for every back end that the workflow names. Give `backend=` instead to run your own, and the
    workflow's others for real. Unless `journal` is given, there is a temporary one.
    """

    def __init__(
        self,
        script: Lines | Script | None = None,
        config: Mapping[str, Any] | None = None,
        *,
        backend: AnyBackend | None = None,
        **options: Any,
    ) -> None:
        if callable(script) and not isinstance(script, Script):
            raise InputError("a script is a line or a mapping of lines. Pass a back end of your own as `backend=`.")
        if script is not None and backend is not None:
            raise InputError("give a script or `backend=`, not both.")
        self.script = script if isinstance(script, Script) else Script({} if script is None else script)
        if "journal" not in options:
            folder = tempfile.mkdtemp(prefix="orchestrator-")
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            options["journal"] = Path(folder, "journal.db")
        options.setdefault("retries", Retries(jitter=random.Random(0).random))
        Trace.__init__(self)
        Orchestrator.__init__(self, backend or self.script, config, **options)
        self.journal = self._journal
        self._scripted = backend is None
        self._elapsed = 0.0
        # The loop's time at virtual time zero, while a run is in progress.
        self._zero: float | None = None
        self._timed: list[tuple[float, Callable[[], object]]] = []
        self._cued: list[tuple[str, dict[str, Any], Callable[[], object]]] = []
        self._timers: list[asyncio.Handle] = []
        self._fault: Exception | None = None
        self._killed = self._crashed = self._commit_due = False

    @property
    def now(self) -> float:
        """Virtual seconds since the first run began. They pass only during a run, and in `advance`."""
        return self._elapsed if self._zero is None else round(self._loop.time() - self._zero, 4)

    def advance(self, seconds: float) -> None:
        """Let time pass between runs."""
        self._elapsed += seconds

    def at(self, seconds: float, action: Callable[..., object], *args: Any, **options: Any) -> None:
        """Call `action` at this virtual time, if a run is then in progress, or else as the next one starts."""
        self._timed.append(timed := (seconds, partial(action, *args, **options)))
        if self._zero is not None:
            self._set_timer(timed)

    def on(self, event: str, action: Callable[[], object], **fields: Any) -> None:
        """Call `action` once, at the first event of this name whose fields have these values."""
        check_event(event, list(fields))
        self._cued.append((event, fields, action))

    def kill_switch(self, thrown: bool = True) -> None:
        """Act as if `escalate_on_failure` had been set to false, now and in later runs. No file is written."""
        self._killed = thrown
        for driver in self._drivers:
            self._set_switch(driver.plan)
            driver.refresh()

    def crash(self) -> None:
        """End the run as a killed process would. `run` returns what the journal holds, with status `interrupted`."""
        if not (self._drivers and self._journal):
            raise InputError("only a run in progress with a journal can crash. Use `at` or `on`.")
        (driver,), self._crashed = self._drivers, True
        writer: Any = driver.recorder.writer
        writer.commit, writer.failure = lambda: None, JournalError("the run crashed")
        driver.stop("the run crashed", now=True)

    def _plan(self, tasks: Work, inputs: Mapping[str, Any], options: Options) -> Plan:
        plan = super()._plan(tasks, inputs, options)
        self.script.refuse_strangers(set(_names(plan)))
        recorded = {
            id(backend): cast(Backend, _Recorded(self, self.script, False))
            if self._scripted and name in plan.specs
            else cast(Backend, _Recorded(self, backend, name in plan.specs))
            for name, backend in plan.backends.items()
        }
        backends = {name: recorded[id(backend)] for name, backend in plan.backends.items()}
        return replace(plan, backends=backends, policy=Switch(plan.policy), now=lambda: self.now)

    async def _drive(self, plan: Plan, **how: Any) -> Run:
        if self._zero is not None:
            raise InputError("a harness drives one run at a time. Make another for the second.")
        self._set_switch(plan)
        self._crashed = self._commit_due = False
        self._listeners = [default_log() if self._logger is None else log_to(self._logger), *self._subscribers]
        with virtual_time():
            self._loop = asyncio.get_running_loop()
            self._zero = self._loop.time() - self._elapsed
            try:
                run = await drive(
                    plan, journal=self._journal, subscribers=[self._hear], watchers=[self._enlist], poll=False, **how
                )
            finally:
                self._elapsed, self._zero, self._drivers = self.now, None, []
                while self._timers:
                    self._timers.pop().cancel()
        fault, self._fault = self._fault, None
        if fault:
            raise fault
        if self._crashed and self._journal:
            with Journal(self._journal) as journal:
                return journal.read(run.run)
        return run

    async def _enlist(self, driver: Driver) -> None:
        self._drivers = [driver]
        self._commit()
        for timed in sorted(self._timed, key=lambda timed: timed[0]):
            self._set_timer(timed)

    def _set_timer(self, timed: tuple[float, Callable[[], object]]) -> None:
        def act() -> None:
            self._timed.remove(timed)
            self._act(timed[1])

        if timed[0] <= self.now:
            act()
        else:
            self._timers.append(self._loop.call_later(timed[0] - self.now, act))

    def _set_switch(self, plan: Plan) -> None:
        switch = cast(Switch, plan.policy)
        switch.thrown = killed(switch.policy.current(), plan.project) if self._killed else None

    def _hear(self, event: Event) -> None:
        if self._crashed:
            return
        self.events.append(event)
        for listener in self._listeners:
            listener(event)
        if self._drivers and self._journal and not self._commit_due:
            self._commit_due = True
            self._timers.append(self._loop.call_later(_COMMIT_DELAY, self._commit))
        for cue in [cue for cue in self._cued if matches(event, cue[0], cue[1])]:
            self._cued.remove(cue)
            if self._drivers:
                self._act(cue[2])
            else:
                self._timed.append((self.now, cue[2]))

    def _commit(self) -> None:
        self._commit_due = False
        # The writer keeps its failure, and the run stops on it at the next attempt.
        with suppress(JournalError):
            if writer := self._drivers[0].recorder.writer:
                writer.commit()

    def _act(self, action: Callable[[], object]) -> None:
        """The loop would only log an exception, so it is kept for `run` to raise."""
        try:
            action()
        except Exception as error:
            self._fault = self._fault or error
            self.stop(now=True)


class _Recorded:
    """A back end whose calls go on the harness's record. One that is `real` may wait on a server."""

    def __init__(self, harness: Harness, backend: Backend, real: bool) -> None:
        self._harness, self._backend, self._real = harness, backend, real

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    async def __call__(self, call: Call) -> Reply | str:
        if self._harness._crashed:
            raise JournalError("the run crashed")
        self._harness.calls.append(call)
        with real_time() if self._real else nullcontext():
            return await self._backend(call)


def _names(plan: Plan) -> Iterator[str]:
    """Every task, agent and model that a script could mean, whether or not escalation is on."""
    router = plan.policy.current()
    yield from (*router.catalog.tiers.values(), *router.tier_models.values(), *router.config.provider_escalation)
    for task in plan.tasks:
        for caller in (task, *(task.checker(index) for index, check in enumerate(task.checks) if check.agent)):
            yield from (caller.name, caller.agent)
            yield from (rung.model for rung in (*routes_of(plan, caller), *(caller.ladder or ())))
