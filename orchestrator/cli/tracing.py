"""Sending a command's spans to the collector that the standard `OTEL_*` variables name."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from orchestrator.cli.format import warn
from orchestrator.core.errors import how_to_install


@contextmanager
def tracing() -> Iterator[list[Callable[[Any], None]]]:
    """The subscribers to add: none, and nothing imported, unless an endpoint is set. Traces never fail a run."""
    export = None
    if _wanted():
        try:
            from orchestrator.cli.otlp import Export

            export = Export(_setting("EXPORTER_OTLP_TRACES_PROTOCOL") or _setting("EXPORTER_OTLP_PROTOCOL"))
        except ImportError:
            warn(f"no traces are sent: they need the `otel` extra. {how_to_install('otel')}")
        except (ValueError, OSError, RuntimeError) as error:
            warn(f"no traces are sent: {error}")
    try:
        yield [export.traces] if export else []
    finally:
        if export:
            export.flush_last()


def _wanted() -> bool:
    endpoint = _setting("EXPORTER_OTLP_TRACES_ENDPOINT") or _setting("EXPORTER_OTLP_ENDPOINT")
    return bool(endpoint) and _setting("SDK_DISABLED") != "true" and "otlp" in (_setting("TRACES_EXPORTER") or "otlp")


def _setting(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()
