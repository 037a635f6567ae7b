"""What the journal keeps beside the events."""

from collections.abc import Mapping

from msgspec import Struct

from orchestrator.core.events import RunStatus, Status


class Summary(Struct):
    """A run in one row, so that listing runs reads no events. The driving process keeps it up to date."""

    run: str
    name: str
    started: float
    updated: float
    status: RunStatus = "running"
    cost_usd: float | None = 0.0
    counts: Mapping[Status, int] = {}


class Stop(Struct, tag=True):
    now: bool = False


class Approve(Struct, tag=True):
    task: str
    note: str = ""


# What another process asks of a run. Only the process that drives a run writes its events.
Request = Stop | Approve


def first_id(number: int) -> int:
    return number << 32
