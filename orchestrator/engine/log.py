"""The event stream as a structlog log."""

import logging
import sys
from contextlib import suppress
from typing import Any, BinaryIO

import msgspec

from orchestrator.core.events import KINDS, Event, TaskPaused
from orchestrator.engine.subscribers import Subscriber

# Prompts, replies and the like are in the journal. A log is for reading, and often goes somewhere less private.
_UNLOGGED = frozenset(
    {"prompt", "feedback", "output", "findings", "work", "needs", "source", "mark", "options", "cwd", "root", "rungs"}
    | {"log", "files", "plan", "answers", "action"}
)
_LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "warning": logging.WARNING, "error": logging.ERROR}
_KINDS_FROM = {least: [kind for kind in KINDS if _LEVELS[kind.level] >= least] for least in _LEVELS.values()}
_UNLOGGED_IN = {kind: _UNLOGGED.intersection(kind.__struct_fields__) for kind in KINDS}


def default_log() -> Subscriber:
    """The user's structlog configuration if there is one. Unconfigured, structlog would print every event to stdout."""
    structlog = sys.modules.get("structlog")
    if not structlog or not structlog.is_configured():
        return _Warnings()
    uses_stdlib = isinstance(structlog.get_config()["logger_factory"], structlog.stdlib.LoggerFactory)
    least = logging.getLogger("orchestrator").getEffectiveLevel() if uses_stdlib else logging.NOTSET
    return log_to(structlog.get_logger("orchestrator"), least)


def log_to(logger: Any, least: int = logging.NOTSET) -> Subscriber:
    """Log the events that a structlog logger would show, from level `least` up. Fields at their default are omitted."""
    import structlog

    logger = logger.bind()

    def log(event: Event) -> None:
        fields = msgspec.to_builtins(event)
        for name in _UNLOGGED_IN[type(event)]:
            fields.pop(name, None)
        # The journal has every event, so a full disk under the log need not disturb the run.
        try:
            getattr(logger, event.level)(**fields)
        except OSError:
            return

    # `capture_logs` takes events before the standard library's level applies, so it must be sent them all.
    if structlog.testing.LogCapture not in map(type, structlog.get_config()["processors"]):
        shown = (kinds for level, kinds in _KINDS_FROM.items() if level >= least and _is_enabled(logger, level))
        log.kinds = next(shown, [])  # type: ignore[attr-defined]
    return log


def _is_enabled(logger: Any, level: int) -> bool:
    # The method is looked up on the class, because structlog's generic logger treats any name as a level to log at.
    with suppress(AttributeError):
        return bool(type(logger).is_enabled_for(logger, level))
    return True


def json_logger(file: BinaryIO) -> Any:
    """A logger that writes JSON lines from `info` up, whatever the process's structlog configuration."""
    import structlog

    processors: list[Any] = [
        lambda _, level, fields: {"event": fields["event"], **fields, "level": level},
        structlog.processors.JSONRenderer(lambda fields, **_: msgspec.json.encode(fields)),
    ]
    output = structlog.BytesLoggerFactory(file)()
    return structlog.wrap_logger(output, processors, structlog.make_filtering_bound_logger(logging.INFO), dict)


class _Warnings:
    kinds = _KINDS_FROM[logging.WARNING]

    _quiet_until = 0.0

    def __call__(self, event: Event) -> None:
        if type(event) is TaskPaused and event.waits:
            # One line every five minutes does for all the tasks that sleep.
            if event.time < self._quiet_until:
                return
            self._quiet_until = event.time + 300
        parts = (getattr(event, field, None) for field in ("task", "reason", "advice"))
        line = ": ".join([f"orchestrator: {event.event}", *filter(None, parts)])
        print(line if line.isprintable() else repr(line)[1:-1], file=sys.stderr)
