"""What differs between local, Temporal, simulated and scripted runs. The engine is given one of each."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Protocol

from orchestrator.core import events as e
from orchestrator.core.budget import Quote, Spend
from orchestrator.core.errors import JournalError
from orchestrator.core.graph import Items
from orchestrator.core.history import History
from orchestrator.core.judgements import Judgement
from orchestrator.core.steps import Merge, RunCheck, Seal, Spawn
from orchestrator.core.tasks import Task
from orchestrator.routing.router import Router

# The outputs of the tasks that one task needs, by name.
Needs = Mapping[str, Any]


class WithdrawnError(Exception):
    """The run changed while a call waited its turn, so the step must be decided again."""


class ParkedError(Exception):
    """The call is in a provider's batch, or waits for money that one holds. Its task is taken up again later."""

    def __init__(self, request_bytes: int = 0) -> None:
        self.request_bytes = request_bytes


class WorkerLostError(Exception):
    """The machine that had the step is gone. The step is decided again."""


class WorkerUnfitError(Exception):
    """The machine that was given the step lacks something that the run needs. Nothing was spent."""


class Clock(Protocol):
    def now(self) -> float:
        """Unix seconds, which events are stamped with."""

    def monotonic(self) -> float:
        """Seconds that never go back, which rate limits are kept by."""

    async def sleep_until(self, moment: float) -> None:
        """Return when `now` has passed `moment`."""


class PolicySource(Protocol):
    def current(self) -> Router:
        """The same object until the routing changes."""


class RunStore(Protocol):
    """Where a run's events are kept. After a `failure`, no further call is paid for."""

    @property
    def failure(self) -> JournalError | None: ...

    def append(self, event: e.Event) -> None: ...

    async def sync(self) -> None:
        """Return once all that was appended would survive a crash. Raises `JournalError`."""

    def finish(self, status: e.RunStatus, spend: Spend, counts: Mapping[e.Status, int], waiting: int) -> None:
        """Store what is left, with the run's totals. `waiting` tasks ask for a person. Raises `JournalError`."""


class Host(Protocol):
    """What a step that is being performed needs from its run."""

    def record(self, event: e.Event) -> None: ...

    async def sync(self) -> None:
        """Return once the events so far are stored, so that a crash cannot forget a reservation or a reply."""

    async def wait(self, until: Callable[[], Awaitable[object]]) -> None:
        """Wait without keeping other tasks from running. May raise `WithdrawnError`."""


class Executor(Protocol):
    """Performs steps, here or on other machines. Any of them may raise `MachineError` or an error above."""

    async def quote(self, task: Task, needs: Needs, step: Spawn) -> Quote: ...

    async def spawn(self, task: Task, needs: Needs, step: Spawn, host: Host, reserved: float = 0.0) -> e.CallEnded: ...

    async def seal(self, task: Task, needs: Needs, step: Seal) -> e.Committed: ...

    async def answered(self, task: Task, call: str) -> None:
        """The reply to the call with this key is stored, so what was kept for a further try can go."""

    async def check(self, task: Task, needs: Needs, step: RunCheck) -> e.Checked: ...

    async def merge(self, task: Task, needs: Needs, step: Merge) -> e.Checked: ...

    def quote_judgement(self) -> Quote: ...

    async def judge(self, task: Task, needs: Needs, router: Router) -> Judgement: ...

    async def release(self, task: Task) -> None:
        """The task has gone as far as it can for now, so its worktree can go."""

    def withdraw(self) -> None:
        """Take back the calls that are queued on other machines."""

    def abandon(self) -> bool:
        """Stop waiting for the steps in flight. False leaves it to the scheduler to cancel them."""


class Judge(Protocol):
    """AUTO's decision service. It never raises: a failure is a judgement with no rungs."""

    def quote(self) -> Quote: ...

    async def __call__(self, task: Task, prompt: Callable[[], str], router: Router) -> Judgement: ...


class FlowControl(Protocol):
    """Holds a run back for whoever reads its events."""

    @property
    def is_behind(self) -> bool:
        """Whether `catch_up` must come before another task is taken."""

    def taken(self, history: History) -> None: ...

    async def catch_up(self, host: Host) -> None: ...

    async def offer_question(self, host: Host) -> None:
        """A task has paused for a person. Return when the reader has had its chance to answer."""


class Pace(Protocol):
    """Holds back the items of a run's one batch, for a source or a reader that is slower than the run."""

    # Whether an item is being held back, so that the run must not end.
    is_holding: bool
    # Set by the engine. Call it while holding, when that may no longer be needed.
    on_change: Callable[[], None]

    def paced(self, items: Items) -> Items: ...


class Controls(Protocol):
    """Steering a run in progress."""

    @property
    def is_halted(self) -> bool:
        """Whether it starts no more calls, so that only a resume can go on with it."""

    def stop(self, reason: str, now: bool = False) -> None: ...

    def approve(self, name: str, note: str = "") -> bool:
        """Answer a task's question, and say whether it was waiting for that."""
