"""The tools' arguments. A class's docstring is what the host reads about its tool."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar

from msgspec import Meta, Struct

from orchestrator.core.events import Status
from orchestrator.core.tasks import DEFAULT_AGENT, Tier

MAX_PROMPT = 1_000_000
# Some hosts give up on a call after a minute.
USUAL_WAIT = 50

_Name = Annotated[str, Meta(max_length=1000)]
_RunId = Annotated[str, Meta(max_length=100, description="The `run` of an earlier result.")]
_Wait = Annotated[
    float, Meta(ge=0, le=3600, description="How long to wait for the run to end. The run goes on after that.")
]


class Request(Struct, kw_only=True, forbid_unknown_fields=True):
    tool: ClassVar[str]
    read_only: ClassVar[bool] = False


class ListChoices(Request):
    """List the checks, workflows and agents that you may name in the other tools, and the latest runs."""

    tool = "list_choices"
    read_only = True


class Delegation(Request, kw_only=True):
    prompt: Annotated[
        str, Meta(max_length=MAX_PROMPT, description="The whole task. The agent sees nothing of your conversation.")
    ]
    checks: Annotated[
        Annotated[Sequence[_Name], Meta(max_length=100)] | None,
        Meta(description="Leave out to apply every check in list_choices. Or some of their names; [] for none."),
    ] = None
    checker: Annotated[_Name | None, Meta(description="An agent that reviews the work after the checks.")] = None
    agent: Annotated[_Name, Meta(description="Who does the task, which decides its first model.")] = DEFAULT_AGENT
    tier: Annotated[Tier | None, Meta(description="Start on this tier instead of the agent's own.")] = None

    def __post_init__(self) -> None:
        if not self.prompt.strip():
            raise ValueError("The prompt is empty")


class PreviewRoute(Delegation):
    """Show which model and effort each attempt of a delegated task would get, and the rule that chose it.

    No agent is run. With AUTO on, the project's decision service is asked about the prompt.
    """

    tool = "preview_route"
    read_only = True


class DelegateTask(Delegation, kw_only=True):
    """Hand a task to an agent on a cheap model. Each time a check fails, it is redone a tier up with the findings.

    The server's checks all apply unless you pass `checks`. Where `verified` is false, `unverified` says why.
    In a git repository a coding agent starts from the last commit. Its `files` land in `commit`, on `branch`.
    If `status` is `running`, call read_run with `wait_seconds`; delegating again would pay twice.
    """

    tool = "delegate_task"
    wait_seconds: _Wait = USUAL_WAIT


class StartWorkflow(Request, kw_only=True):
    """Start one of the workflows in list_choices. If `status` is `running`, call read_run with `wait_seconds`."""

    tool = "start_workflow"
    workflow: _Name
    inputs: Annotated[Mapping[_Name, Any], Meta(max_length=1000, description="Values for its inputs, by name.")] = {}
    wait_seconds: _Wait = USUAL_WAIT


class ReadRun(Request, kw_only=True):
    """Read a run: its status and cost, and each task's output and attempts. Long texts are cut; `task` gives more.

    A task with a `question` waits for a person. Pass the question on: you cannot approve it.
    """

    tool = "read_run"
    read_only = True
    run: Annotated[_RunId | None, Meta(description="The project's latest run by default.")] = None
    task: Annotated[
        _Name | None, Meta(description="Only this task, with its prompts, replies, findings and diffs.")
    ] = None
    status: Annotated[Status | None, Meta(description="Only the tasks with this status.")] = None
    offset: Annotated[
        int, Meta(ge=0, description="The last result's `next_offset`: for more tasks, or more of one task's output.")
    ] = 0
    wait_seconds: _Wait = 0


class StopRun(Request, kw_only=True):
    """Pause a run that you started. A person can resume it, and finished work is not paid for again."""

    tool = "stop_run"
    run: _RunId
    now: Annotated[bool, Meta(description="End the attempts in flight instead of letting them finish.")] = False
    wait_seconds: _Wait = USUAL_WAIT


REQUESTS: dict[str, type[Request]] = {
    kind.tool: kind for kind in (ListChoices, PreviewRoute, DelegateTask, StartWorkflow, ReadRun, StopRun)
}
