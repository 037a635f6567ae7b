"""What `next_step` can answer. A step holds all that performing it needs, so that it can be sent to another machine."""

from msgspec import Struct, field

from orchestrator.core.events import Escalating, PauseKind, TaskEvent
from orchestrator.core.findings import Edits
from orchestrator.core.routes import Route
from orchestrator.core.tasks import Agent, Verdict

# The route of an attempt that calls no model.
CHECK_FIRST = Route("", rule="check_first")
# The name of the merge among an attempt's checks.
MERGE = "merge"
# The rule of a call that repeats an attempt for an `agree` check.
AGREE = "agree"


class Step(Struct, kw_only=True, tag=True, gc=False):
    """`events` are what the decision itself establishes. The engine records them, then performs the step."""

    events: tuple[TaskEvent, ...] = ()


class Note(Step):
    """The decision was all in its events, so there is nothing to perform."""


class Judge(Step):
    """Ask AUTO about the task."""


class Spawn(Step):
    """Call the producer, starting from `work`; or the checker at `checks[checker_index]`, about `output` and `work`.

    Where that check is `agree`, the producer is called again, and its reply is compared with `output`.
    `escalating` is apart from `events` because a run that is stopping closes the last attempt but does not climb.
    """

    agent: Agent
    attempt: int
    route: Route
    feedback: str | None = None
    work: Edits | None = None
    checker_index: int | None = field(default=None, name="index")
    output: str = ""
    escalating: Escalating | None = None
    fallback: bool = False
    rungs: tuple[str, ...] = ()
    # Under a budget, a try that may have been billed ends the step, so that its repeat is reserved.
    budgeted: bool = False
    # How many tries of this call came before.
    tries: int = 0
    wants_confidence: bool = False
    # For a call that works on files: what every try at it shares, and no other call of the run has.
    key: str = ""
    # Whether the call goes in a provider's batch. With a `request` it went at the time `since`, and is only read.
    batched: bool = False
    request: str = ""
    since: float = 0.0

    @property
    def by_checker(self) -> bool:
        return self.checker_index is not None


class Seal(Step):
    """Commit the edits of the call with this `key`, whose reply is stored with its `output` and `verdict`."""

    key: str
    output: str
    verdict: Verdict | None


class RunCheck(Step):
    """`accepted` is the digest of the old failures that a person has accepted."""

    index: int
    output: str
    work: Edits | None
    accepted: str = ""


class Merge(Step):
    output: str
    work: Edits
    accepted: str = ""


class Pause(Step):
    """With `until`, the task goes on by itself at that time."""

    kind: PauseKind
    until: float | None = None


class Finish(Step):
    pass
