"""All that a run's checks printed. Only their events hold it, since it is too long to keep in a result."""

from collections.abc import Iterable

from orchestrator.core.events import Checked, Event
from orchestrator.results.values import CheckResult, Run


class CheckLogs:
    """The logs of the checks in `run`, from its events.

    A resume can give work another task's name, so a check is known by its label and the exact time that it took.
    """

    def __init__(self, run: Run, events: Iterable[Event]) -> None:
        wanted = {(c.check, c.seconds) for task in run.tasks.values() for one in task.attempts for c in one.checks}
        checked = (event for event in events if type(event) is Checked and event.log)
        self._logs = {key: event.log for event in checked if (key := (event.check, event.seconds)) in wanted}

    def of(self, check: CheckResult) -> str:
        """Empty if the check's findings hold it all."""
        return self._logs.get((check.check, check.seconds), "")
