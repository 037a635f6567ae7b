"""The keywords of `ask` and `map`: a task's keys, and the options of the run that holds it."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from orchestrator.core.errors import did_you_mean
from orchestrator.core.tasks import Effort, Task, Tier, VerdictMode
from orchestrator.engine.options import RunOptions

# The keys that relate a task to others, wait for a person, or are set by `ask` and `map` themselves.
_NOT_FOR_ONE_TASK = (
    "prompt",
    "for_each",
    "needs",
    "after",
    "follows",
    "when",
    "approval",
    "template",
    "batch",
    "index",
    "item",
)
_OF_THE_RUN = ("inputs", "budget_usd", "deadline", "escalate", "fail_fast", "wait", "out")

# What other libraries call these.
_ELSEWHERE = {
    **dict.fromkeys(("response_model", "response_format", "result_type", "schema"), " Give the type as `output`."),
    **dict.fromkeys(("system", "system_prompt", "instructions"), " That is the `prompt` of an `agent`, from `agents`."),
    **dict.fromkeys(("retries", "max_retries"), " Each rung of the `ladder` is one attempt, and may be given twice."),
    **dict.fromkeys(("temperature", "top_p", "seed", "model_settings"), " Put it in a rung's or back end's `params`."),
    "concurrency": " Give it to the `Orchestrator`.",
}


class Keys(TypedDict, total=False):
    """`budget_usd` covers the whole of a `map`, not each item."""

    name: str
    agent: str
    checks: Sequence[Any]
    backend: str | None
    tier: Tier | None
    ladder: Sequence[Any] | None
    model: str | None
    effort: Effort | None
    max_tokens: int | None
    attach: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None
    verdict: VerdictMode | None
    timeout: float
    on_timeout: Literal["fail", "escalate"]
    env: Sequence[str] | Mapping[str, str]
    check_first: bool
    workspace: Literal["worktree", "shared"] | None
    setup: str | Sequence[str] | None
    keep_edits: bool
    protected: Sequence[str]
    allow: Sequence[str]
    repo_settings: bool
    borrow: Sequence[str]
    branch: str | None
    removable_tests: Sequence[str]
    ignore_failures: Sequence[str]
    compare: Callable[[Any, Any], Any] | None
    budget_usd: float | None
    deadline: float | None
    escalate: bool
    wait: bool


class MapKeys(Keys, total=False):
    match_top: float | None
    choose_from: Sequence[str]
    inputs: Mapping[str, Any]
    fail_fast: bool
    out: str | os.PathLike[str] | None


def task_and_options(method: str, keys: Mapping[str, Any], **own: Any) -> tuple[Task, RunOptions]:
    """`own` are the task's fields that the method sets. The task is named after the method, unless `keys` name it."""
    options: Any = {}
    fields: dict[str, Any] = {"name": method, **own}
    for key, value in keys.items():
        if key in _OF_THE_RUN:
            options[key] = value
        elif key in Task.__struct_fields__ and key not in _NOT_FOR_ONE_TASK:
            fields[key] = value
        else:
            hint = _ELSEWHERE.get(key) or did_you_mean(key, (*MapKeys.__optional_keys__, "output"))
            raise TypeError(
                f"`{method}` has no key '{key}'.{' Give `run` a `Task`.' if key in _NOT_FOR_ONE_TASK else hint}"
            )
    return Task(**fields), options
