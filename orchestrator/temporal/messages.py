"""What the client, the workflow and the workers send each other. It all enters a history, so none is secret."""

from typing import Any

from msgspec import Raw, Struct

from orchestrator.auto.settings import Auto
from orchestrator.core.budget import Quote, Spend
from orchestrator.core.events import AnyEvent, Options, Status
from orchestrator.core.gaps import Gap
from orchestrator.core.history import History
from orchestrator.core.samples import Sample
from orchestrator.core.steps import Judge, Merge, RunCheck, Seal, Spawn
from orchestrator.core.tasks import Agent, Effort
from orchestrator.core.workflows import BackendSpec
from orchestrator.engine.resources import SharedCap
from orchestrator.project.settings import Price
from orchestrator.routing.catalog import Catalog
from orchestrator.routing.config import RoutingConfig
from orchestrator.routing.targets import Target

# The fields of a `Task`, whose own types are wider than JSON's.
SentTask = dict[str, Any]


class Setup(Struct, frozen=True, omit_defaults=True):
    """What a worker needs to know of a run. `cwd` and `folder` are relative to the project's root, if within it.

    `gaps` says where secrets were taken out of each part of the order. It is None in an order that holds no marker,
    and in one from a release that kept no such record.
    """

    run: str
    backends: dict[str, BackendSpec]
    default: str
    prices: dict[str, Price]
    inputs: dict[str, Any]
    cwd: str
    folder: str
    remote: str | None = None
    gaps: dict[str, list[Gap]] | None = None
    # Those given in Python, which stand even at a vendor.
    own_prices: dict[str, Price] = {}
    # The variables that headers read, whose values are secrets.
    header_variables: list[str] = []


class Order(Struct, frozen=True):
    """The work of a session. Batches come with their `items`, since workers need not have the data files.

    `aliases` gives a task's digest as the run first knew it, where an earlier release redacted more of the task.
    `shared` is the budget of several runs, where the budget in `options` is what that has left for this one.
    """

    name: str
    setup: Setup
    options: Options
    tasks: list[SentTask]
    items: dict[str, list[Any]]
    agents: dict[str, Agent]
    overlay: dict[str, Any]
    aliases: dict[str, str] = {}
    shared: SharedCap | None = None
    outlast: float = 0.0


class Routing(Struct, frozen=True):
    """The makings of a `Router`, and what asking its AUTO about a task may cost."""

    config: RoutingConfig
    catalog: Catalog
    agents: dict[str, Agent]
    targets: list[tuple[str | None, Target]]
    escalate: bool
    effort_cap: Effort
    auto: Auto | None
    judge: Quote


class Ended(Struct, array_like=True, gc=False):
    """As much of an ended task's history as the tasks after it need."""

    digest: str
    status: Status
    retries: int
    output: str | None


class Past(Struct):
    """What earlier sessions and executions have done. `names` gives each task's digest.

    `tasks` and `batches` are the workflow as the session before this one knew it.
    """

    tasks: list[str]
    batches: dict[str, int | None]
    spend: Spend
    names: dict[str, str]
    ended: list[Ended]
    unended: list[History]
    samples: dict[str, Sample] = {}


class Stop(Struct, tag=True):
    reason: str
    now: bool = False


class Approve(Struct, tag=True):
    """`attempts` is how many the task had made, so that an answer sent twice cannot settle its next question too."""

    task: str
    note: str
    attempts: int


class Reconfigure(Struct, tag=True):
    routing: Routing
    warnings: list[str] = []


Steering = Stop | Approve | Reconfigure


class Continuation(Struct):
    """Where an execution takes over. `position` is the number of events that the run has had before it."""

    position: int
    routing: Routing
    # The seconds without a heartbeat after which a worker counts as lost.
    lost_after: float
    retry_failed: bool = False
    elapsed: float = 0.0
    # From earlier executions of this session: the tasks reached and paused, the notices given, and what came too late.
    reached: list[str] = []
    paused: list[str] = []
    noticed: list[str] = []
    unread: list[Steering] = []
    # How many pages of events those executions have kept outside their histories.
    kept_pages: int = 0


class Page(Struct):
    """Events in the workflow's history, to follow the run's first `position` events."""

    position: int
    events: list[Raw]


class Job(Struct, omit_defaults=True):
    """One step for a worker. `not_before` is the call's turn under `requests_per_minute`, in Unix seconds."""

    setup: Setup
    task: SentTask
    step: Spawn | Seal | RunCheck | Merge | Judge
    needs: dict[str, Any] = {}
    reserved: float = 0.0
    not_before: float = 0.0
    # For a `Judge`.
    routing: Routing | None = None


class Report(Struct, omit_defaults=True):
    """The events of a job from number `first` on: a signal while it is at work, and its result at the end.

    A result with no `fact` was withdrawn, or else its worker is `unfit` for the run.
    """

    job: str
    first: int = 0
    events: list[AnyEvent] = []
    fact: AnyEvent | None = None
    unfit: str | None = None


def rejoin_queue(execution: str, job: str) -> str:
    """Where a worker that Temporal has given up finds a new activity for the job that it is still doing."""
    return f"orchestrate-rejoin-{execution}-{job}"
