"""An `Orchestrator` on virtual time that remembers what happened, and can be steered and crashed on cue."""

import asyncio
import copy
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

from msgspec.structs import replace

from orchestrator.api import AnyBackend, Orchestrator, Tasks
from orchestrator.core.calls import Backend, Call
from orchestrator.core.errors import InputError, JournalError
from orchestrator.core.events import KINDS, Event, Options
from orchestrator.engine.prepared_run import Judge, PreparedRun
from orchestrator.engine.retries import Retries
from orchestrator.engine.scheduler import Driver
from orchestrator.engine.session import POLL_SECONDS, drive
from orchestrator.engine.subscribers import Subscriber
from orchestrator.journal.store import Journal
from orchestrator.results.values import Run
from orchestrator.simulation.switch import Switch, killed
from orchestrator.simulation.virtual_time import real_time, virtual_time
from orchestrator.testing.assertions import Assertions
from orchestrator.testing.names import check_event
from orchestrator.testing.scripts import Lines, Script
from orchestrator.testing.triggers import Triggers


class Harness(Assertions, Orchestrator):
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
        self.script = script if isinstance(script, Script) else Script("pass" if script is None else script)
        if "journal" not in options:
            folder = tempfile.mkdtemp(prefix="orchestrator-")
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            options["journal"] = Path(folder, "journal.db")
        options.setdefault("retries", Retries(jitter=lambda: 0.0))
        options.setdefault("auto", False if backend is None else None)
        Assertions.__init__(self)
        Orchestrator.__init__(self, backend or self.script, config, **options)
        self.journal = self._journal
        self._scripted = backend is None
        self._elapsed = self._polled = 0.0
        # The loop's time at virtual time zero, while a run is in progress.
        self._zero: float | None = None
        self._cues = Triggers(self.names, lambda: self.now, self._give_up)
        self._fault: Exception | None = None
        self._killed = self._crashed = False

    @property
    def now(self) -> float:
        """Virtual seconds since the first run began. They pass only during a run, and in `advance`."""
        return self._elapsed if self._zero is None else round(asyncio.get_running_loop().time() - self._zero, 4)

    def advance(self, seconds: float) -> None:
        """Let time pass between runs."""
        self._elapsed += seconds

    def at(self, seconds: float, action: Callable[..., object], *args: Any, **options: Any) -> None:
        """Call `action` at this virtual time, if a run is then in progress, or else as the next one starts."""
        self._cues.at(seconds, partial(action, *args, **options))

    def on(self, event: str, action: Callable[[], object], **fields: Any) -> None:
        """Call `action` once, at the first event of this name whose fields have these values."""
        check_event(event, fields)
        self._cues.on(event, fields, action)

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
        self._poll()
        (driver,), self._crashed = self._drivers, True
        writer: Any = driver.recorder.writer
        writer.commit, writer.failure = lambda: None, JournalError("the run crashed")
        driver.stop("the run crashed", now=True)

    def _plan(self, tasks: Tasks, inputs: Mapping[str, Any], options: Options, **how: Any) -> PreparedRun:
        # A copy shares the script's lines, but has a queue of its own, as the back end that it replaces would.
        stand_in = (lambda _: copy.copy(self.script)) if self._scripted else None
        plan = super()._plan(tasks, inputs, options, now=self._poll, stand_in=stand_in, **how)
        self.names.add(plan)
        self.script.refuse_strangers(self.names)
        self._cues.check()
        built_in = set() if self._scripted else {id(plan.backends[name]) for name in plan.specs}
        tapped = {id(b): cast(Backend, _Tapped(b, id(b) in built_in, self._note)) for b in plan.backends.values()}
        backends = {name: tapped[id(backend)] for name, backend in plan.backends.items()}
        judge = plan.judge and cast(Judge, _Tapped(plan.judge, real=True))
        return replace(plan, backends=backends, judge=judge, policy=Switch(plan.policy))

    async def _drive(self, plan: PreparedRun, **how: Any) -> Run:
        if self._zero is not None:
            raise InputError("a harness drives one run at a time. Make another for the second.")
        self._set_switch(plan)
        self._crashed = False
        hear = partial(self._hear, self._audience())
        with virtual_time():
            self._zero = asyncio.get_running_loop().time() - self._elapsed
            try:
                run = await drive(
                    plan, journal=self._journal, subscribers=[hear], watchers=[self._enlist], poll=False, **how
                )
            finally:
                self._elapsed, self._zero, self._drivers = self.now, None, []
        fault, self._fault = self._fault, None
        if fault:
            raise fault
        if self._crashed and self._journal:
            with Journal(self._journal) as journal:
                return journal.read(run.run)
        return run

    async def _enlist(self, driver: Driver) -> None:
        self._drivers = [driver]
        await self._cues.keep()

    def _set_switch(self, plan: PreparedRun) -> None:
        switch = cast(Switch, plan.policy)
        switch.thrown = killed(switch.policy.current(), plan.project) if self._killed else None

    def _note(self, call: Call) -> None:
        if self._crashed:
            raise JournalError("the run crashed")
        self.calls.append(call)

    def _hear(self, subscribers: list[Subscriber], event: Event) -> None:
        if self._crashed:
            return
        self.events.append(event)
        for subscriber in subscribers:
            if type(event) in getattr(subscriber, "kinds", KINDS):
                subscriber(event)
        self._cues.hear(event)

    def _poll(self) -> float:
        """The time, after any commit that a real run's poller would have made by now. A timer would move the clock."""
        now = self.now
        if now - self._polled >= POLL_SECONDS:
            self._polled = now
            for writer in filter(None, (driver.recorder.writer for driver in self._drivers)):
                # The writer keeps its failure, and the run stops on it at the next attempt.
                with suppress(JournalError):
                    writer.commit()
        return now

    def _give_up(self, fault: Exception) -> None:
        """Keep an action's exception for `run` to raise, where the test will see it."""
        self._fault = self._fault or fault
        self.stop(now=True)


class _Tapped:
    """A back end or a judge whose calls are `note`d. One that is `real` may wait on a server."""

    def __init__(self, called: Any, real: bool, note: Callable[[Call], None] | None = None) -> None:
        self._called, self._real, self._note = called, real, note

    def __getattr__(self, name: str) -> Any:
        return getattr(self._called, name)

    async def __call__(self, *args: Any) -> Any:
        if self._note:
            self._note(*args)
        with real_time() if self._real else nullcontext():
            return await self._called(*args)
