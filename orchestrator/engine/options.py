"""A run's options: what a caller may give, and how they combine with the `Orchestrator`'s and the journal's."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from msgspec.structs import replace

from orchestrator.core.errors import did_you_mean
from orchestrator.core.events import Options
from orchestrator.core.workflows import Workflow
from orchestrator.engine.prepare import check_limits
from orchestrator.engine.subscribers import Subscriber
from orchestrator.results.values import TaskResult

# The name of the back end that an `Orchestrator` is given as an object.
OWN_BACKEND = "default back end"


class RunOptions(TypedDict, total=False):
    """What one run may set for itself. All but the first are the options of `orchestrate run`."""

    inputs: Mapping[str, Any]
    backend: str | None
    budget_usd: float | None
    deadline: float | None
    escalate: bool
    fail_fast: bool
    wait: bool
    limit: int | None
    out: str | os.PathLike[str] | None
    allow: Sequence[str]


class DriveOptions(RunOptions, total=False):
    """Without `keep`, a batch's items are left out of `Run.tasks`, and are had only as they come."""

    keep: bool
    subscribers: Sequence[Subscriber]
    on_result: Callable[[TaskResult], None]


def split(options: DriveOptions) -> tuple[RunOptions, DriveOptions]:
    own: Any = {name: value for name, value in options.items() if name not in ("keep", "subscribers", "on_result")}
    driving: Any = {name: value for name, value in options.items() if name not in own}
    return own, driving


def options_of(given: RunOptions) -> Options:
    for name in given.keys() - RunOptions.__optional_keys__:
        raise TypeError(f"a run has no option '{name}'.{did_you_mean(name, DriveOptions.__optional_keys__)}")
    fields: dict[str, Any] = {name: value for name, value in given.items() if name != "inputs"}
    if out := given.get("out"):
        fields["out"] = str(Path(out).absolute())
    if allow := fields.pop("allow", None):
        fields["allow"] = (allow,) if isinstance(allow, str) else tuple(allow)
    check_limits(options := Options(**fields))
    return options


def run_options(shared: Options, own: Options, workflow: Workflow) -> Options:
    """A run's own options, laid over its `Orchestrator`'s."""
    return _within_budget(shared.updated(own), own, workflow, shared)


def resumed_options(shared: Options, before: Options, own: Options, workflow: Workflow, no_limit: bool) -> Options:
    """The options that a run had, then its `Orchestrator`'s, then those given to `resume`."""
    kept = replace(before, backend=None) if before.backend == OWN_BACKEND else before
    options = kept.updated(replace(shared, budget_usd=None) if before.tighter_budget else shared).updated(own)
    options = replace(options, allow=(*before.allow, *own.allow), limit=None if no_limit else options.limit)
    return options if own.budget_usd is None else _within_budget(options, own, workflow, shared)


def _within_budget(options: Options, own: Options, workflow: Workflow, shared: Options) -> Options:
    """A run's own budget, or else its workflow's, stands where it is tighter than the `Orchestrator`'s."""
    cap = workflow.budget_usd if own.budget_usd is None else own.budget_usd
    if shared.budget_usd is not None and isinstance(cap, int | float) and cap < shared.budget_usd:
        return replace(options, budget_usd=own.budget_usd, tighter_budget=True)
    return replace(options, tighter_budget=False) if options.tighter_budget else options


def for_trials(options: RunOptions) -> RunOptions:
    """The trials hold their inputs and items already, and `out` is for the table."""
    kept: Any = {name: value for name, value in options.items() if name not in ("inputs", "limit", "out")}
    return kept  # type: ignore[no-any-return]
