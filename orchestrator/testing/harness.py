"""An `Orchestrator` on virtual time that remembers what happened, and can be steered and crashed at a chosen moment."""

import copy
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, cast

from msgspec.structs import replace

from orchestrator.api import AnyBackend, Orchestrator, Parts
from orchestrator.backends import create_backend
from orchestrator.core.calls import Backend, Call
from orchestrator.core.errors import InputError, JournalError
from orchestrator.core.events import Event
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.engine.protocols import Judge
from orchestrator.engine.retries import Retries
from orchestrator.engine.scheduler import Scheduler
from orchestrator.engine.session import Session, drive, judge_for
from orchestrator.engine.subscribers import Subscribers
from orchestrator.journal.store import Journal
from orchestrator.journal.writer import RunWriter
from orchestrator.results.values import Run
from orchestrator.simulation.kill_switch import Overridden, killed
from orchestrator.testing.assertions import Assertions
from orchestrator.testing.doubles import CrashableStore, Observed, VirtualClock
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
        self._clock = VirtualClock()
        # A copy shares the script's lines, but has a queue of its own, as the back end that it replaces would.
        create = create_backend if backend is not None else lambda spec: create_backend(spec) and copy.copy(self.script)
        Assertions.__init__(self)
        Orchestrator.__init__(
            self, backend or self.script, config, parts=Parts(self._clock, create, self._play), **options
        )
        # Called as each run ends, however it does.
        self.after_run: Callable[[], None] = lambda: None
        self._scripted = backend is None
        self._observed: dict[int, Backend] = {}
        self._triggers = Triggers(self.names, self._clock.now, self._give_up)
        self._fault: Exception | None = None
        self._killed = self._crashed = False
        # Those of the run in progress.
        self._current: tuple[PreparedRun, Overridden] | None = None
        self._scheduler: Scheduler | None = None
        self._store: CrashableStore | None = None

    @property
    def now(self) -> float:
        """Virtual seconds since the first run began. They pass only during a run, and in `advance`."""
        return self._clock.now()

    def advance(self, seconds: float) -> None:
        """Let time pass between runs."""
        self._clock.elapsed += seconds

    def at(self, seconds: float, action: Callable[..., object], *args: Any, **options: Any) -> None:
        """Call `action` at this virtual time, if a run is then in progress, or else as the next one starts."""
        self._triggers.at(seconds, partial(action, *args, **options))

    def on(self, event: str, action: Callable[[], object], **fields: Any) -> None:
        """Call `action` once, at the first event of this name whose fields have these values."""
        check_event(event, fields)
        self._triggers.on(event, fields, action)

    def kill_switch(self, thrown: bool = True) -> None:
        """Act as if `escalate_on_failure` had been set to false, now and in later runs. No file is written."""
        self._killed = thrown
        if self._current:
            prepared, policy = self._current
            policy.router = killed(policy.source.current(), prepared.project) if thrown else None
        if self._scheduler:
            self._scheduler.policy()

    def crash(self) -> None:
        """End the run as a killed process would. `run` returns what the journal holds, with status `interrupted`."""
        if self._store is None:
            raise InputError("only a run in progress with a journal can crash. Use `at` or `on`.")
        self._crashed = True
        self._store.crash()
        self.stop(now=True)

    async def _play(self, prepared: PreparedRun, session: Session) -> Run:
        if self._current:
            raise InputError("a harness drives one run at a time. Make another for the second.")
        self.names.add(prepared)
        self.script.refuse_strangers(self.names)
        self._triggers.check()
        real = set() if self._scripted else {id(prepared.backends[name]) for name in prepared.specs}
        for each in prepared.backends.values():
            self._observed.setdefault(id(each), cast(Backend, Observed(each, id(each) in real, self._note)))
        backends = {name: self._observed[id(each)] for name, each in prepared.backends.items()}
        prepared = replace(prepared, backends=backends, policy=(policy := Overridden(prepared.policy)))
        subscribers = Subscribers(session.run, session.subscribers, prepared.secrets, self._clock.now)
        session.subscribers, session.watchers = [partial(self._hear, subscribers)], [self._watch]
        session.store, session.judge = (
            self._open_store,
            cast(Judge, Observed(judge_for(prepared, session.resources), True)),
        )
        self._current, self._crashed = (prepared, policy), False
        self.kill_switch(self._killed)
        try:
            with self._clock.running():
                run = await drive(prepared, session)
        finally:
            self._current = self._scheduler = self._store = None
            self.after_run()
        fault, self._fault = self._fault, None
        if fault:
            raise fault
        if self._crashed and self.journal:
            with Journal(self.journal) as journal:
                return journal.read(run.run)
        return run

    def _open_store(self, writer: RunWriter) -> CrashableStore:
        self._store = CrashableStore(writer, self._clock.now)
        return self._store

    async def _watch(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        await self._triggers.keep()

    def _note(self, call: Call) -> None:
        if self._crashed:
            raise JournalError("the run crashed")
        self.calls.append(call)

    def _hear(self, subscribers: Subscribers, event: Event) -> None:
        if not self._crashed:
            self.events.append(event)
            subscribers.publish(event)
            self._triggers.hear(event)

    def _give_up(self, fault: Exception) -> None:
        """Keep an action's exception for `run` to raise, where the test will see it."""
        self._fault = self._fault or fault
        self.stop(now=True)
