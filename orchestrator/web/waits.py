"""What runs wait for, other than a person: a provider's batch, a usage limit or the end of an outage."""

from threading import Lock

from orchestrator.core import events as e
from orchestrator.engine.batching.left_batches import uncollected
from orchestrator.journal.records import Summary
from orchestrator.journal.store import Journal
from orchestrator.results.waiting import Waiting

_OUTSIDE_CAUSES = ("login", "quota", "transient")


def outside_pauses(journal: Journal, run: str, since: float) -> list[e.TaskPaused]:
    """The last pause of each kind that an account or a provider has caused since that time."""
    pauses = (event for _, event in journal.events(run, kind=e.TaskPaused) if type(event) is e.TaskPaused)
    return list({one.kind: one for one in pauses if one.time >= since and one.kind in _OUTSIDE_CAUSES}.values())


class ListedWaits:
    """The kinds of wait for the list of runs. A summary does not hold them, so events are read, each only once."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._live: dict[str, tuple[int, Waiting]] = {}
        self._left: dict[tuple[str, float], list[str]] = {}

    def by_run(self, journal: Journal) -> dict[str, list[str]]:
        kinds = {}
        with self._lock:
            for summary in journal.runs():
                if summary.status == "running":
                    kinds[summary.run] = self._of_live(journal, summary.run)
                elif summary.status in ("paused", "interrupted"):
                    kinds[summary.run] = self._of_left(journal, summary)
        return kinds

    def _of_live(self, journal: Journal, run: str) -> list[str]:
        seen, waiting = self._live.get(run) or (0, Waiting())
        for position, event in journal.events(run, seen):
            waiting.add(event)
            seen = position
        self._live[run] = seen, waiting
        return list(dict.fromkeys(wait.kind for wait in waiting.waits()))

    def _of_left(self, journal: Journal, summary: Summary) -> list[str]:
        if self._live.pop(summary.run, None) or (summary.run, summary.updated) not in self._left:
            self._left[summary.run, summary.updated] = ["batch"] if uncollected(journal, summary.run) else []
        return self._left[summary.run, summary.updated]
