"""A workflow that has been checked and is ready to run, with all that running it takes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.core.calls import Backend
from orchestrator.core.events import Options, RunStarted
from orchestrator.core.secrets import Secrets
from orchestrator.core.tasks import DEFAULT_MAX_ITEMS, Task
from orchestrator.core.workflows import BackendSpec, Workflow
from orchestrator.engine.protocols import Clock, Pace, PolicySource
from orchestrator.project.prices import Prices
from orchestrator.project.root import Project
from orchestrator.workflow.links import batch_sizes

if TYPE_CHECKING:
    from orchestrator.attachments.files import AttachedFiles

DEFAULT_CONCURRENCY = 8
# How many of a run's tasks may wait for providers' batches at once.
MOST_PARKED = 200_000


class PreparedRun(Struct, dict=True):
    """`items` opens the stream of a batch. `backends` and `specs` have the default back end under None."""

    workflow: Workflow
    options: Options
    tasks: Sequence[Task]
    sizes: Mapping[str, int | None]
    items: Callable[[Task], Iterator[Any]]
    cwd: str
    policy: PolicySource
    clock: Clock
    secrets: Secrets
    prices: Prices
    warnings: list[str] = []
    project: Project | None = None
    backends: Mapping[str | None, Backend] = {}
    specs: Mapping[str | None, BackendSpec] = {}
    # How many seconds of an outage are waited out.
    outlast: float = 0.0
    worktrees: bool = False
    # The workflow's source as the journal keeps it.
    source: Mapping[str, Any] | None = None
    # The id of the run that this goes on with, and whether its failed tasks get a fresh start.
    resumes: str | None = None
    retry_failed: bool = False
    pace: Pace | None = None
    # Set where a task has `attach`.
    attached: "AttachedFiles | None" = None

    @property
    def has_own_concurrency(self) -> bool:
        return bool(self.options.concurrency or self.workflow.concurrency)

    @property
    def concurrency(self) -> int:
        return self.options.concurrency or self.workflow.concurrency or DEFAULT_CONCURRENCY

    @property
    def budget_usd(self) -> float | None:
        return self.workflow.budget_usd if self.options.budget_usd is None else self.options.budget_usd

    @property
    def deadline(self) -> float | None:
        return self.options.deadline or self.workflow.deadline

    @property
    def is_batched(self) -> bool:
        """Whether any of its back ends has `batch: true`."""
        return any(backend.batched for backend in self.backends.values())

    @cached_property
    def needs(self) -> dict[str, Sequence[str]]:
        return {task.name: task.needs for task in self.tasks}

    @cached_property
    def decided_late(self) -> list[Task]:
        return [task for task in self.tasks if task.is_decided_late]

    @property
    def most_items(self) -> dict[str, int | None]:
        """The size of each batch, with the longest that it may be for one that is made from replies."""
        most = dict(self.sizes)
        for task in self.decided_late:
            if task.items_from:
                longest = task.max_items or max((DEFAULT_MAX_ITEMS, *(most.get(name) or 0 for name in task.listed_by)))
                most[task.name] = longest if self.options.limit is None else min(longest, self.options.limit)
        return batch_sizes(self.tasks, most) if self.decided_late else most

    def started(self, resumed: bool, mark: str) -> RunStarted:
        options = self.options
        if options.allow:
            options = replace(options, allow=tuple(map(self.secrets.redact, options.allow)))
        about = (self.workflow.name, self.needs, self.sizes, self.budget_usd, resumed, options, self.source)
        started = RunStarted(*about, self.cwd, mark, str(self.project.root) if self.project else "")
        started.follows = {task.name: task.follows for task in self.decided_late if task.follows}
        conditional = (task for task in self.decided_late if task.when is not None)
        started.conditions = {task.name: self.secrets.redact(str(task.when)) for task in conditional}
        return started
