"""The one stream that feeds the loop, the log, the journal and every view.

These structs are the journal's format. A new field needs a default; any other change needs a migration.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, get_args

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from orchestrator.core.actions import Action
from orchestrator.core.calls import ReportedUsage, Role
from orchestrator.core.evidence import Evidence
from orchestrator.core.findings import Edits
from orchestrator.core.judgements import Judgement
from orchestrator.core.samples import Answer, MatchSummary, Plan
from orchestrator.core.tasks import Effort, Tier, Verdict

Outcome = Literal["success", "soft", "hard"]
Status = Literal["succeeded", "exhausted", "failed", "skipped", "paused", "pending"]
RunStatus = Literal["succeeded", "failed", "paused", "running", "interrupted", "detached"]

# Why a call brought no reply. It was `withdrawn` between tries, or `lost` in flight to a crash or an abort.
# `machine` is trouble on our side, such as a full disk.
Cause = Literal["transient", "quota", "login", "budget", "withdrawn", "lost", "machine"]
Redo = Literal["changed", "new", "dependency", "files", "condition", "retry"]
PauseKind = Literal["person", "stopped"] | Cause
# A provider's batch is `collected` once what came of its calls is recorded, and `removed` once its files are deleted.
BatchState = Literal["sending", "sent", "ended", "collected", "removed"]


class Event(Struct, kw_only=True, tag_field="event", omit_defaults=True, gc=False):
    """The recorder fills in `time` (Unix seconds) and `run` as it records the event."""

    level: ClassVar[str] = "info"
    time: float = 0.0
    run: str = ""

    @property
    def event(self) -> str:
        return str(self.__struct_config__.tag)


class Options(Struct, frozen=True, omit_defaults=True):
    """How a run was asked for. `resume` starts from these. None leaves a value to the workflow."""

    backend: str | None = None
    concurrency: int | None = None
    budget_usd: float | None = None
    deadline: float | None = None
    escalate: bool = False
    fail_fast: bool = False
    wait: bool = False
    limit: int | None = None
    out: str | None = None
    # The HOST:PORT of the Temporal server that drives the run, and the git remote that its workers share.
    temporal: str | None = None
    remote: str | None = None
    # Added to what every task allows.
    allow: tuple[str, ...] = ()
    # Whether the run's budget was made tighter than its `Orchestrator`'s, and so is not replaced by that on resume.
    tighter_budget: bool = False

    def updated(self, other: "Options") -> "Options":
        """These options, with those that `other` sets laid over them."""
        return replace(self, **to_builtins(other))


class RunStarted(Event, tag="run started"):
    """Also opens each resume. `needs` has every task as declared, and `batches` the size of those with `for_each`."""

    name: str
    needs: Mapping[str, Sequence[str]]
    batches: Mapping[str, int | None] = {}
    budget_usd: float | None = None
    resumed: bool = False
    options: Options = Options()
    source: Mapping[str, Any] | None = None
    cwd: str = ""
    # What the processes of this session of the run carry in their environment.
    mark: str = ""
    # The project's folder, by which `resume` knows one that has since been moved or copied.
    root: str = ""
    # The batch that each task with `follows` follows, and the condition of each task with `when`.
    follows: Mapping[str, str] = {}
    conditions: Mapping[str, str] = {}


class RunFinished(Event, tag="run finished"):
    status: RunStatus
    cost_usd: float | None
    batches: Mapping[str, int | None] = {}
    reason: str | None = None
    notes: Sequence[str] = ()
    matches: Mapping[str, MatchSummary] = {}


class Notice(Event, tag="notice"):
    """Something that the user should hear once."""

    level = "warning"
    reason: str


class PolicyChanged(Event, tag="policy changed"):
    """The config was edited under the run. `routing` is its `dynamic_routing` as it now acts."""

    routing: Mapping[str, Any]


class BatchOpened(Event, tag="batch opened"):
    """A batch that is made from a reply, follows another or has a condition is to run. Each session says so anew."""

    level = "debug"
    batch: str
    size: int | None


class SamplePlanned(Event, tag="sample planned"):
    """A `match_top` batch has entered a stage."""

    level = "debug"
    batch: str
    plan: Plan


class ItemCounted(Event, tag="item counted"):
    """An item of a `match_top` batch has ended, with the output of `model`. A sampled one has a `place`."""

    level = "debug"
    batch: str
    cost_usd: float | None
    model: str | None = None
    trusted: bool = False
    place: int | None = None
    answers: tuple[Answer, ...] = ()


class ProviderBatch(Event, tag="provider batch"):
    """All that is known of a batch of calls at a provider. `key` is our name for it, and `id` is the provider's."""

    key: str
    state: BatchState
    vendor: str
    model: str
    backend: str | None = None
    calls: int = 0
    done: int = 0
    id: str = ""
    sent_at: float = 0.0
    # The account's newest batch before this one, and when it was made by the provider's clock.
    after: str = ""
    after_created: float = 0.0
    # As it is collected: what was paid for calls whose tasks had changed meanwhile.
    unclaimed_usd: float = 0.0
    # Whether an earlier sending, which got no clear answer, may yet show up as a second copy.
    is_resent: bool = False
    # Whether the provider has agreed to start no more of its calls.
    cancelled: bool = False


class TaskEvent(Event):
    task: str


class TaskStarted(TaskEvent, tag="task started"):
    """Ties a name to the history of the work with this digest. `redo` says why earlier work does not stand."""

    level = "debug"
    digest: str
    redo: Redo | None = None
    # A batch's item, cut to one line.
    item: str = ""


class Judged(TaskEvent, tag="task judged"):
    judgement: Judgement


class TaskPaused(TaskEvent, tag="task paused"):
    """A task that `waits` goes on by itself at `resets_at`."""

    level = "warning"
    kind: PauseKind
    reason: str
    question: str | None = None
    resets_at: float | None = None
    waits: bool = False


class Approved(TaskEvent, tag="task approved"):
    note: str = ""


class TaskFinished(TaskEvent, tag="task finished"):
    """The fields from `evidence` on are for a task in a worktree. `unverified` says why a success is not verified."""

    status: Status
    reason: str | None = None
    verified: bool = False
    evidence: Evidence | None = None
    unverified: str | None = None
    # Each changed path, with "added", "changed" or "deleted".
    files: Mapping[str, str] | None = None
    branch: str | None = None
    commit: str | None = None


class Checked(TaskEvent, tag="check finished"):
    """The result of `checks[index]`, or of the merge, which follows the last check and gives `branch` and `commit`.

    `log` is all that a command printed. It is only stored: no history holds it.
    """

    level = "debug"
    index: int
    check: str
    verdict: Verdict | None
    reason: str | None = None
    findings: str = ""
    seconds: float = 0.0
    evidence: Evidence | None = None
    log: str = ""
    branch: str | None = None
    commit: str | None = None


class Acted(TaskEvent, tag="agent acted"):
    """News of the call in flight: its latest action, how many went unrecorded before that, and its cost so far."""

    level = "debug"
    action: Action | None = None
    left_out: int = 0
    cost_usd: float | None = None
    # What its next request is taken to cost. That alone is unknown if the call breaks off.
    request_usd: float | None = None


class CallEnded(TaskEvent):
    """The end of a call. `lost_tries` broke off with no bill, and are not in `cost_usd`.

    For whatever is of unknown cost, the budget is charged `assumed_usd`.
    """

    model: str
    cost_usd: float | None = None
    assumed_usd: float = 0.0
    lost_tries: int = 0


class Replied(CallEnded, tag="reply received"):
    """`answered` is false when a timeout or an error stands in for the reply."""

    level = "debug"
    output: str = ""
    verdict: Verdict | None = None
    reason: str | None = None
    findings: str = ""
    seconds: float = 0.0
    served_model: str | None = None
    usage: ReportedUsage | None = None
    denied: tuple[str, ...] = ()
    # With `denied`, what the task allowed at the time.
    allowed: tuple[str, ...] = ()
    work: Edits | None = None
    answered: bool = True
    confidence: float | None = None
    # Whether the agent met trouble on this machine, so that poor work says nothing of the model.
    hindered: bool = False
    # The call's key, if such trouble kept its edits from being committed. A `Committed` then gives the work.
    held: str = ""
    # What the same tokens would have cost with no prompt cache, less what they did. A write makes it negative.
    cache_saved_usd: float = 0.0


class Committed(TaskEvent, tag="edits committed"):
    """The work of a reply that was `held`. A verdict replaces the reply's own."""

    level = "debug"
    work: Edits | None
    verdict: Verdict | None = None
    reason: str | None = None
    findings: str = ""
    hindered: bool = False


class NoReply(CallEnded, tag="no reply"):
    """A call that is not an attempt, since no model had its say."""

    cause: Cause = "lost"
    reason: str = ""
    resets_at: float | None = None
    # How many tries the call has had, where it is to be repeated under a new reservation.
    tries: int = 0
    # Whether the run sleeps until `resets_at`, and then makes the call again.
    waits: bool = False
    # Whether some of its requests were answered, in a conversation that the next try goes on with.
    advanced: bool = False


class AttemptEvent(TaskEvent):
    agent: str
    role: Role
    attempt: int
    tier: Tier | None
    model: str
    effort: Effort | None


class AttemptStarted(AttemptEvent, tag="attempt started"):
    """`index` is the check's, for a checker. `rungs` lists the ladder's models, on a producer's first attempt."""

    rule: str
    prompt: str
    feedback: str | None = None
    backend: str | None = None
    index: int | None = None
    reserved_usd: float = 0.0
    rungs: tuple[str, ...] = ()
    # For a call that goes in a provider's batch, the id of its request. Such a call outlasts the process.
    request: str = ""


class AttemptFinished(AttemptEvent, tag="attempt finished"):
    """No outcome means that the attempt is not spent: it paused for a person, or met a merge conflict."""

    outcome: Outcome | None
    reason: str | None = None
    cost_usd: float | None = None
    served_model: str | None = None
    usage: ReportedUsage | None = None


class Retrying(AttemptEvent, tag="retrying"):
    reason: str
    tries: int
    wait: float


class Escalating(AttemptEvent, tag="escalating"):
    """The route is that of the attempt to come."""

    reason: str | None
    from_model: str
    max_escalations: int


class MaxEscalationsReached(AttemptEvent, tag="max escalations reached"):
    level = "warning"
    reason: str | None
    max_escalations: int


class EscalationDisabled(AttemptEvent, tag="escalation disabled"):
    """`advice` says what switched it off, and how to turn it on."""

    level = "warning"
    reason: str | None
    advice: str


class HardFailure(AttemptEvent, tag="hard failure"):
    level = "error"
    reason: str | None


AnyEvent = (
    RunStarted
    | RunFinished
    | Notice
    | PolicyChanged
    | BatchOpened
    | SamplePlanned
    | ItemCounted
    | ProviderBatch
    | Acted
    | TaskStarted
    | Judged
    | TaskPaused
    | Approved
    | TaskFinished
    | Checked
    | Replied
    | Committed
    | NoReply
    | AttemptStarted
    | AttemptFinished
    | Retrying
    | Escalating
    | MaxEscalationsReached
    | EscalationDisabled
    | HardFailure
)
KINDS: tuple[type[Event], ...] = get_args(AnyEvent)
