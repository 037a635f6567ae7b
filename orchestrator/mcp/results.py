"""What the tools answer, cut to a size that a host will put into its context."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import msgspec

from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.core.events import Status
from orchestrator.core.findings import clip
from orchestrator.results.evidence import answer_lines, set_answers
from orchestrator.results.json_views import run_head, task_view
from orchestrator.results.resuming import resuming, way_on
from orchestrator.results.values import Run

MAX_RESULT = 40_000
_MOST_TASKS = 20
_LISTED_ACTIONS = 3
_LEAST_ROOM = 50
# More than any of our own views has, so that only a user's mapping is ever cut.
_LEAST_KEYS = 50

View = dict[str, Any]


def run_result(
    run: Run, from_python: bool, warnings: Sequence[str], task: str | None, status: Status | None, offset: int
) -> View:
    """A page of the run's tasks, or one task in full with a page of its output."""
    if task is not None and task not in run.tasks:
        raise InputError(f"run {run.run} has no task '{task}'.{did_you_mean(task, list(run.tasks)[:1000])}")
    head = {**run_head(run), "counts": run.counts, "warnings": warnings, "next": _next(run, from_python)}
    names = [name for name, history in run.tasks.items() if status in (None, history.status)]

    def many(room: int) -> View:
        end = offset + min(_MOST_TASKS, _entries(room))
        tasks = {name: _with_latest_actions(task_view(run.tasks[name])) for name in names[offset:end]}
        return {**cut({**head, "tasks": tasks}, room), "next_offset": end if end < len(names) else None}

    def one(room: int) -> View:
        assert task is not None
        history, end = run.tasks[task], offset + room
        # The attempts were on the first page. On the rest they would only crowd out the output.
        view = cut(task_view(history, full=True) | ({"attempts": []} if offset else {}), room // 2)
        output = history.output or ""
        view["output"] = history.output and output[offset:end]
        return {**cut(head, room), "tasks": {task: view}, "next_offset": end if end < len(output) else None}

    return fitted(many if task is None else one)


def _with_latest_actions(task: View) -> View:
    """In a list of tasks, whole lists of actions would crowd out the outputs."""
    for call in (
        *task["attempts"],
        *(c for one in task["attempts"] for c in one["checks"]),
        task.get("pending_call", {}),
    ):
        if (extra := len(call.get("actions", ())) - _LISTED_ACTIONS) > 0:
            call |= {"actions": call["actions"][extra:], "actions_left_out": call["actions_left_out"] + extra}
    return task


def fitted(build: Callable[[int], View]) -> View:
    """What `build` makes with as much room for each text as lets the whole fit in `MAX_RESULT` bytes."""
    room = MAX_RESULT * 3 // 4
    while len(msgspec.json.encode(view := build(room))) > MAX_RESULT and room > _LEAST_ROOM:
        room //= 2
    return view


def cut(data: Any, room: int) -> Any:
    """Plain JSON, less the middle of each long text and part of each long list or mapping. It says where."""

    def shorter(value: Any) -> Any:
        if isinstance(value, dict):
            kept = {key: shorter(inner) for key, inner in islice(value.items(), max(_entries(room), _LEAST_KEYS))}
            return kept if len(kept) == len(value) else {**kept, "...": f"{len(value) - len(kept)} entries cut"}
        if isinstance(value, list | tuple):
            extra = max(len(value) - _entries(room), 0)
            return [f"[... {extra} entries cut ...]"] * bool(extra) + [shorter(inner) for inner in value[extra:]]
        return clip(value, room) if isinstance(value, str) else value

    return shorter(msgspec.to_builtins(data))


def _entries(room: int) -> int:
    return max(room // 100, 1)


def _next(run: Run, from_python: bool) -> str | None:
    if run.status == "running":
        return "Call read_run with this `run` and `wait_seconds`."
    if run.status not in ("paused", "interrupted"):
        return None
    asking = [result for result in run.tasks.values() if result.question]
    approving = f"`orchestrate approve {run.run} TASK` for each `question`, then " * bool(asking)
    answers = [line for result in asking[:_MOST_TASKS] if set_answers(result) for line in answer_lines(run.run, result)]
    resume = way_on(run.run, run.reason, from_python, quote="`")
    return "\n".join([*resuming(run).first, f"A person can go on with {approving}{resume}.", *answers])
