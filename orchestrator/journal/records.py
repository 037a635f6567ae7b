"""What the journal keeps beside the events."""

from collections import Counter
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
    # With calls of unknown cost, `known_cost_usd` is a lower bound.
    known_cost_usd: float = 0.0
    unpriced_calls: int = 0
    # How many of the paused tasks wait for a person.
    waiting: int = 0
    # Whether the run has heard a stop, and has yet to end.
    stopping: bool = False


class Stop(Struct, tag=True):
    now: bool = False


class Approve(Struct, tag=True):
    task: str
    note: str = ""


# What another process asks of a run. Only the process that drives a run writes its events.
Request = Stop | Approve


def with_pending(counts: Counter[Status], declared: int, batches: Mapping[str, int | None]) -> Counter[Status]:
    """The tasks that have ended or paused, and the rest. A batch of unknown size counts as one task."""
    total = declared + sum(size - 1 for size in batches.values() if size is not None)
    return +Counter[Status]({**counts, "pending": total - counts.total()})


def first_id(number: int) -> int:
    return number << 32
