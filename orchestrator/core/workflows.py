"""A workflow as a value: the tasks, and what they run on."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from orchestrator.core.tasks import Agent, Task


class BackendSpec(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A back end as users write it. `type` names a module of `orchestrator.backends`."""

    type: str
    concurrency: Annotated[int, Meta(ge=1)] | None = None
    requests_per_minute: Annotated[float, Meta(gt=0)] | None = None
    # Models that `provider_escalation` should send to this back end.
    models: Sequence[str] = ()
    # The program of `command`, or what starts a coding agent in place of its usual name.
    argv: Sequence[str] = ()
    reply: Literal["text", "json"] = "text"
    base_url: str | None = None
    api_key_env: str | None = None
    temperature: Annotated[float, Meta(ge=0)] | None = None
    max_turns: Annotated[int, Meta(ge=1)] | None = None
    prompt_cache: bool = True
    # Added to each request of an API back end. `${NAME}` in a header is that environment variable.
    params: Mapping[str, Any] = {}
    headers: Mapping[str, str] = {}
    # Whether calls go through the vendor's batch API: at half the price, and within a day.
    batch: bool = False


class Workflow(Struct, frozen=True):
    """Everything that a run needs from its author.

    `backend` and each task's `backend` name a key of `backends`, a back end of the project's settings, or a type.
    `source` is JSON from which `sources.load` builds this workflow again, for `resume`.
    `locate` turns an `InputError.at` into `FILE:LINE`.
    `after_session` is given the `Run` and its `Options` as each session ends. It returns the run's closing notes,
    and a longer workflow if the run has more to do.
    """

    tasks: Sequence[Task]
    name: str = "run"
    backend: str | None = None
    backends: Mapping[str, BackendSpec] = {}
    agents: Mapping[str, Agent] = {}
    config: Mapping[str, Any] = {}
    inputs: Mapping[str, Any] = {}
    concurrency: int | None = None
    budget_usd: float | None = None
    deadline: float | None = None
    # The folder of the workflow's file, which templates know as `workflow_dir`.
    folder: str | None = None
    source: Mapping[str, Any] | None = None
    warnings: Sequence[str] = ()
    locate: Callable[[tuple[str | int, ...]], str] | None = None
    after_session: Callable[[Any, Any], tuple[Sequence[str], Any]] | None = None
