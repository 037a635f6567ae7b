"""The JSON that a hook reads. Every event has every key, so that one script can serve them all."""

import time
from collections.abc import Iterable
from itertools import islice
from typing import Any

import msgspec

from orchestrator.core.findings import one_line
from orchestrator.core.secrets import Secrets
from orchestrator.results.evidence import answer_lines, evidence_of, why_unverified
from orchestrator.results.json_views import evidence_view
from orchestrator.results.markdown import task_markdown
from orchestrator.results.resuming import going_on
from orchestrator.results.values import Run, TaskResult
from orchestrator.results.words import dollars, on_one_line, tally

MOST_TASKS = 100

_KEYS = (
    *("event", "message", "time", "run", "workflow", "cwd", "task", "item", "status", "reason", "question", "verified"),
    *("output", "branch", "commit", "files", "evidence", "cost_usd", "markdown", "counts", "tasks", "notes", "next"),
)


class Payloads:
    def __init__(self, run: str, workflow: str, cwd: str, secrets: Secrets, from_python: bool) -> None:
        self._run, self._from_python = run, from_python
        self._workflow = workflow
        self._secrets = secrets
        self._common = dict.fromkeys(_KEYS) | {"run": run, "workflow": workflow, "cwd": cwd, "next": []}

    def of_task(self, event: str, result: TaskResult) -> bytes:
        state = "verified" if result.verified else "not verified"
        said = f"asks: {result.question}" if result.question else f"was accepted, {state}"
        more = {"item": _as_json(result.item), "output": result.output, "markdown": task_markdown(self._run, result)}
        steps = answer_lines(self._run, result) if result.question else []
        return self._encoded(event, f"{result.name} {said}", _task_fields(result) | more | {"next": steps})

    def of_run(self, event: str, run: Run, reason: str | None, results: Iterable[TaskResult]) -> bytes:
        """`results` are those worth naming. A run of one task also has that task's own fields."""
        tasks = [_task_fields(result) for result in islice(results, MOST_TASKS)]
        fields = dict(tasks[0]) if len(tasks) == sum(run.counts.values()) == 1 else {}
        fields |= {"status": run.status, "reason": reason or fields.get("reason"), "cost_usd": run.cost_usd}
        fields |= {"counts": dict(run.counts), "tasks": tasks, "notes": run.notes}
        fields["question"] = next((task["question"] for task in tasks if task["question"]), None)
        if len(branches := {task["branch"] for task in tasks} - {None}) == 1:
            fields["branch"] = branches.pop()
        if event == "paused":
            fields["next"] = [going_on(self._run, run.reason, self._from_python)]
        said = f"run {run.status} ({tally(run.counts) or 'no tasks'}; cost {dollars(run.cost_usd)})"
        return self._encoded(event, f"{said}: {fields['reason']}" if fields["reason"] else said, fields)

    def _encoded(self, event: str, message: str, fields: dict[str, Any]) -> bytes:
        line = on_one_line(one_line(self._secrets.redact(f"{self._workflow}: {message}")))
        whole = self._common | fields | {"event": event, "message": line, "time": round(time.time(), 3)}
        return msgspec.json.encode(self._secrets.redact_all(whole)) + b"\n"


def _task_fields(result: TaskResult) -> dict[str, Any]:
    return {
        "task": result.name,
        "status": result.status,
        "reason": why_unverified(result) or result.reason,
        "question": result.question,
        "verified": result.verified,
        "branch": result.branch,
        "commit": result.commit,
        "files": result.files,
        "evidence": evidence_view(evidence_of(result)),
        "cost_usd": result.cost_usd,
    }


def _as_json(item: Any) -> Any:
    """An item from Python may be any object."""
    try:
        return msgspec.to_builtins(item, enc_hook=str, str_keys=True)
    except (TypeError, ValueError, RecursionError):
        return str(item)
