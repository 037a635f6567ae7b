"""The event stream as a structlog log."""

import sys
from collections.abc import Callable
from typing import IO, Any

import msgspec

from orchestrator.core.events import Event

Subscriber = Callable[[Event], None]

# Prompts, replies and the like are in the journal. A log is for reading, and often goes somewhere less private.
_UNLOGGED = frozenset(
    {"prompt", "feedback", "output", "findings", "work", "needs", "source", "mark", "options", "cwd", "rungs"}
)


def log_to(logger: Any) -> Subscriber:
    """Log every event through a structlog logger, leaving out the fields that are empty."""
    shapes: dict[type[Event], tuple[Any, str, tuple[str, ...]]] = {}

    def log(event: Event) -> None:
        shape = shapes.get(type(event))
        if shape is None:
            fields = tuple(name for name in event.__struct_fields__ if name not in _UNLOGGED)
            shape = shapes[type(event)] = (getattr(logger, event.level), event.event, fields)
        method, name, fields = shape
        values = {field: value for field in fields if (value := getattr(event, field)) is not None}
        for field in ("usage", "judgement"):
            if field in values:
                values[field] = msgspec.to_builtins(values[field])
        method(name, **values)

    return log


def json_logger(file: IO[bytes]) -> Any:
    """A logger that writes JSON lines, whatever the process's structlog configuration."""
    import structlog

    encode = msgspec.json.Encoder().encode

    def render(_: object, level: str, event: Any) -> bytes:
        event["level"] = level
        return encode(event)

    plain = structlog.make_filtering_bound_logger(0)
    return structlog.wrap_logger(structlog.BytesLogger(file), [render], plain, dict).bind()  # type: ignore[arg-type]


def default_log() -> Subscriber:
    """The user's structlog configuration if there is one. Unconfigured, structlog would print every event to stdout."""
    structlog = sys.modules.get("structlog")
    return log_to(structlog.get_logger("orchestrator").bind()) if structlog and structlog.is_configured() else _warn


def _warn(event: Event) -> None:
    if event.level in ("warning", "error"):
        parts = (getattr(event, field, None) for field in ("task", "reason", "advice"))
        print(_printable(": ".join([f"orchestrator: {event.event}", *filter(None, parts)])), file=sys.stderr)


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)[1:-1]
