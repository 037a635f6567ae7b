"""What users read of a run: read-only copies of the loop's histories, less its working state."""

from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Generic

from msgspec import Struct
from msgspec.structs import asdict, replace

from orchestrator.core.actions import Action
from orchestrator.core.budget import Spend
from orchestrator.core.calls import Role, Usage
from orchestrator.core.errors import did_you_mean
from orchestrator.core.events import Outcome, RunStatus, Status
from orchestrator.core.evidence import Evidence
from orchestrator.core.findings import Edits
from orchestrator.core.history import AttemptRecord, History
from orchestrator.core.judgements import Judgement
from orchestrator.core.outputs import as_json, output_type
from orchestrator.core.samples import MatchSummary
from orchestrator.core.steps import CHECK_FIRST
from orchestrator.core.tasks import Effort, Tier, Verdict, batch_of

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    Value = TypeVar("Value", default=Any, covariant=True)
    Item = TypeVar("Item", default=Any, covariant=True)
else:
    # Its `default` needs Python 3.13, and matters only to a type checker.
    from typing import TypeVar

    Value, Item = TypeVar("Value"), TypeVar("Item")

_LONGEST_SHOWN = 80


class Attempt(Struct, frozen=True, gc=False):
    """One call to a model, and what came of it."""

    attempt: int
    model: str
    effort: Effort | None
    rule: str | None
    tier: Tier | None
    agent: str
    role: Role
    backend: str | None
    prompt: str
    feedback: str | None
    started: float
    reply: str
    verdict: Verdict | None
    outcome: Outcome | None
    reason: str | None
    findings: str
    seconds: float
    cost_usd: float | None
    served_model: str | None
    usage: Usage | None
    denied: tuple[str, ...]
    work: Edits | None
    # Whether its checks have all run.
    finished: bool
    confidence: float | None
    # What a coding agent did. Those that are left out came in the middle.
    actions: tuple[Action, ...]
    actions_left_out: int
    checks: list["CheckResult"] = []

    @property
    def checks_only(self) -> bool:
        """Whether this is the entry of `check_first`, which calls no model and spends no attempt."""
        return self.rule == CHECK_FIRST.rule

    def __repr__(self) -> str:
        return _short(self, "attempt", "model", "outcome", "reason", "cost_usd")


class CheckResult(Attempt, frozen=True):
    """One check of an attempt. The fields about a call mean something only `by_checker`."""

    check: str = ""
    evidence: Evidence | None = None

    @property
    def passed(self) -> bool:
        return self.verdict == "PASS"

    @property
    def by_checker(self) -> bool:
        return self.rule is not None

    def __repr__(self) -> str:
        return _short(self, "check", "passed", "reason")


class TaskResult(Struct, Generic[Value, Item], frozen=True):
    """One task as it stood when this was made. A journal keeps neither its `item` nor the type of its `value`."""

    name: str
    status: Status = "pending"
    # The accepted reply. Rejected ones are in `attempts`.
    output: str | None = None
    verified: bool = False
    # Why it did not succeed, or what it waits for.
    reason: str | None = None
    question: str | None = None
    cost_usd: float | None = 0.0
    attempts: list[Attempt] = []
    judgement: Judgement | None = None
    # The call that has started and has no reply yet, with its actions and its cost so far.
    pending_call: Attempt | None = None
    item: Item = None  # type: ignore[assignment]
    # For a task in a worktree: what its tests showed, why a success is not verified, and where the work is.
    evidence: Evidence | None = None
    unverified: str | None = None
    branch: str | None = None
    commit: str | None = None
    files: Mapping[str, str] | None = None
    # The output as the task's `output` type, or else as text. None unless the task succeeded.
    value: Value | None = None
    # The last call, if it ended with no reply and has not been made again. Its `reason` says why.
    cut_short: Attempt | None = None
    # The part of `cost_usd` that is in no attempt: AUTO's decision, and calls that brought no reply.
    other_cost_usd: float = 0.0
    # Tries whose bill is not known in full. With any, `cost_usd` is a lower bound.
    lost_tries: int = 0

    @property
    def ended(self) -> bool:
        return self.status not in ("pending", "paused")

    @property
    def calls(self) -> list[Attempt]:
        """Every call to a model, checkers' too."""
        return [call for attempt in self.attempts for call in (attempt, *attempt.checks) if call.rule]

    def to_json(self) -> str:
        """Every field. An item that has no JSON form is given as its text."""
        return as_json(self, str)

    def __repr__(self) -> str:
        return _short(self, "name", "status", "value", "verified", "reason", "cost_usd", attempts=len(self.attempts))


class Run(Struct, frozen=True):
    """The result of a run. `tasks` are in the workflow's order, with a batch as `name[0]`, `name[1]` and so on."""

    run: str
    name: str
    status: RunStatus
    tasks: Mapping[str, TaskResult]
    spend: Spend
    # Tasks by status. It also counts batch items that a run was told not to keep in `tasks`.
    counts: Mapping[Status, int]
    # Why it stopped early.
    reason: str | None = None
    notes: Sequence[str] = ()
    # What came of each batch with `match_top`.
    matches: Mapping[str, MatchSummary] = {}
    # The number of items in each batch, where that is known.
    batches: Mapping[str, int | None] = {}

    @property
    def cost_usd(self) -> float | None:
        return self.spend.cost_usd

    def batch(self, name: str) -> list[TaskResult]:
        """The results of a batch's items, in their order."""
        found = [result for each, result in self.tasks.items() if batch_of(each) == name]
        if not found and name not in self.batches:
            raise KeyError(f"this run has no batch '{name}'.{did_you_mean(name, self.batches)}")
        return found

    def to_json(self) -> str:
        """Every field, and `cost_usd`. An item that has no JSON form is given as its text."""
        return as_json({**asdict(self), "cost_usd": self.cost_usd}, str)

    def __repr__(self) -> str:
        return _short(self, "run", "status", "reason", "cost_usd", counts=dict(self.counts))


def _short(result: object, *fields: str, **more: object) -> str:
    """The fields that are set, each cut to a glance."""
    values = {**{field: getattr(result, field) for field in fields}, **more}
    texts = ((field, repr(value)) for field, value in values.items() if value is not None)
    shown = (f"{field}={text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + '…'}" for field, text in texts)
    return f"{type(result).__name__}({', '.join(shown)})"


_shared_fields = attrgetter(*Attempt.__struct_fields__[:-1])


def task_result(name: str, history: History | None, item: Any = None, output: Any = None) -> TaskResult:
    """A task with no history has not been reached. `output` is the task's type."""
    if history is None:
        return TaskResult(name, item=item)
    text = history.output
    result: TaskResult = TaskResult(
        name,
        history.status,
        text,
        history.verified,
        history.reason,
        history.question,
        history.cost_usd,
        [*map(_attempt, history.attempts)],
        history.judgement,
        _attempt(history.in_flight) if history.in_flight else None,
        item,
        history.evidence,
        history.unverified,
        history.branch,
        history.commit,
        history.files,
        text,
        _attempt(history.cut_short) if history.cut_short and not history.in_flight else None,
        history.other_usd,
        history.lost_tries,
    )
    if output is None or text is None:
        return result
    try:
        return replace(result, value=output_type(output).value(text))
    # A validator that looks at the world may change its mind, and must not cost the caller the other results.
    except Exception as error:
        reason = f"its output passed, and then could not be read again: {type(error).__name__}"
        return replace(result, status="failed", verified=False, reason=reason, value=None)


def _attempt(record: AttemptRecord) -> Attempt:
    if not record.checks:
        return Attempt(*_shared_fields(record))
    # Keywords after so many positions would take ten times as long.
    checks = [CheckResult(*_shared_fields(c), [], c.check or "", c.evidence) for c in record.checks]  # type: ignore[call-arg]
    return Attempt(*_shared_fields(record), checks)  # type: ignore[call-arg]


class TaskResults(Mapping[str, TaskResult]):
    """Makes each result as it is read, so that a large run is not held twice. `histories` may still change."""

    def __init__(self, histories: dict[str, History | None]) -> None:
        self.histories = histories

    def __getitem__(self, name: str) -> TaskResult:
        return task_result(name, self.histories[name])

    def __contains__(self, name: object) -> bool:
        return name in self.histories

    def __iter__(self) -> Iterator[str]:
        return iter(self.histories)

    def __len__(self) -> int:
        return len(self.histories)
