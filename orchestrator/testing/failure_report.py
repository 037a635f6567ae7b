"""Each task's whole path as text, for the message of a failed test."""

from collections.abc import Iterable

from orchestrator.core import events as e

_MOST_TASKS = 30
_RUN = "(run)"


def paths(events: Iterable[e.Event], first: str | None = None) -> str:
    """The task named `first` leads, and is shown however many others there are."""
    by_task: dict[str, list[e.Event]] = {first: []} if first else {}
    for event in events:
        if not isinstance(event, e.TaskStarted):
            by_task.setdefault(getattr(event, "task", _RUN), []).append(event)
    lines = []
    for task in list(by_task)[:_MOST_TASKS]:
        lines.append(task)
        lines += (f"  {f'{event.time:g}s':>8}  {event.event:<23}  {_detail(event)}".rstrip() for event in by_task[task])
    if len(by_task) > _MOST_TASKS:
        lines.append(f"and {len(by_task) - _MOST_TASKS:,} more tasks")
    return "\n".join(lines)


def _detail(event: e.Event) -> str:
    parts: list[object] = []
    if isinstance(event, e.AttemptEvent):
        parts += [event.role == "checker" and event.agent, f"#{event.attempt}", event.model, event.effort]
    parts += [getattr(event, field, None) for field in ("check", "outcome", "status", "kind", "cause")]
    match event:
        case e.AttemptStarted():
            parts.append(f"({event.rule})")
        case e.Retrying():
            parts.append(f"in {event.wait:g}s")
        case e.Replied() | e.Checked():
            cost = getattr(event, "cost_usd", None)
            parts += [event.verdict, cost and f"${cost:g}"]
        case e.RunStarted():
            parts.append(event.resumed and "resumed")
    said = " ".join(str(part) for part in parts if part)
    reason = None if isinstance(event, e.Replied) else getattr(event, "reason", None)
    return ": ".join(filter(None, (said, reason)))
