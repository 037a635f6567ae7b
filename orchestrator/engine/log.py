"""The event stream as a structlog log."""

import asyncio
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

import msgspec

from orchestrator.core.events import KINDS, Event
from orchestrator.engine.subscribers import Subscriber

# Prompts, replies and the like are in the journal. A log is for reading, and often goes somewhere less private.
_UNLOGGED = frozenset(
    {"prompt", "feedback", "output", "findings", "work", "needs", "source", "mark", "options", "cwd", "root", "rungs"}
)
_DEBUG = 10


def log_to(logger: Any) -> Subscriber:
    """Log events through a structlog logger. A field that has its default is left out."""
    shapes = {kind: (getattr(logger, kind.level), _UNLOGGED.intersection(kind.__struct_fields__)) for kind in KINDS}

    def log(event: Event) -> None:
        method, unlogged = shapes[type(event)]
        values = msgspec.to_builtins(event)
        for field in unlogged:
            values.pop(field, None)
        method(**values)

    # The generic bound logger answers any method's name by logging through it, so ask the class.
    if hasattr(type(logger), "is_enabled_for") and not logger.is_enabled_for(_DEBUG):
        log.kinds = [kind for kind in KINDS if kind.level != "debug"]  # type: ignore[attr-defined]
    return log


def json_logger(file: IO[bytes]) -> Any:
    """A logger that writes JSON lines from `info` up, whatever the process's structlog configuration."""
    import structlog

    encode = msgspec.json.Encoder().encode

    def render(_: object, level: str, event: Any) -> bytes:
        event["level"] = level
        return encode(event)

    class Logger(structlog.BoundLoggerBase):
        """structlog's own classes copy an event's fields three times on the way to the processors."""

        def __getattr__(self, level: str) -> Callable[..., None]:
            write = self._logger.msg
            return lambda **event: write(*self._process_event(level, None, event)[0])

        def is_enabled_for(self, level: int) -> bool:
            return level > _DEBUG

    return Logger(_Lines(file), [render], {})


class _Lines:
    """Writes once for each turn of the event loop, where structlog's own logger would make a system call a line."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._lines: list[bytes] = []

    def msg(self, line: bytes) -> None:
        if not self._lines:
            asyncio.get_running_loop().call_soon(self._flush)
        self._lines.append(line)

    def _flush(self) -> None:
        lines, self._lines = self._lines, []
        # The journal has it all, so a full disk under the log is no reason to abandon paid work.
        with suppress(OSError):
            self._file.write(b"\n".join(lines) + b"\n")


def default_log() -> Subscriber:
    """The user's structlog configuration if there is one. Unconfigured, structlog would print every event to stdout."""
    structlog = sys.modules.get("structlog")
    return (
        log_to(structlog.get_logger("orchestrator").bind()) if structlog and structlog.is_configured() else _Warnings()
    )


class _Warnings:
    kinds = frozenset(kind for kind in KINDS if kind.level in ("warning", "error"))

    def __call__(self, event: Event) -> None:
        parts = (getattr(event, field, None) for field in ("task", "reason", "advice"))
        line = ": ".join([f"orchestrator: {event.event}", *filter(None, parts)])
        print(line if line.isprintable() else repr(line)[1:-1], file=sys.stderr)
