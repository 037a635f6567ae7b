"""The rows and the details of a saved page's tasks."""

from orchestrator.core.history import AttemptRecord, History
from orchestrator.results.timeline import Timeline
from orchestrator.results.values import task_result
from orchestrator.web.details import TaskDetails, details_of
from orchestrator.web.rows import Row, row_of
from orchestrator.web.wire import to_json

TASKS_A_BLOCK = 200
_LET_GO = [AttemptRecord(0)]


class SavedTasks(Timeline):
    """Saves each task as soon as it is read to have succeeded, and then keeps only its cost.

    Holding every attempt until the end would take a third longer. Only the session that began at `last_start` is
    treated so, since a later one may redo or rename the tasks of any other.
    """

    def __init__(self, run: str, last_start: float | None, brief: bool) -> None:
        super().__init__(run)
        # Each row, with the place of its details among all that were saved.
        self.rows: dict[str, tuple[Row, int]] = {}
        self._blocks: list[bytes] = []
        self._block: list[TaskDetails] = []
        self._succeeded: dict[str, History] = {}
        self._last_start, self._brief = last_start, brief

    def ended(self, name: str, history: History) -> None:
        if history.status == "succeeded" and self.starts[-1] == self._last_start and not history.judgement:
            self._succeeded[name] = history
            if len(self._succeeded) == TASKS_A_BLOCK:
                self._save_succeeded()

    def _save_succeeded(self) -> None:
        histories, self._succeeded = self._succeeded, {}
        results = [task_result(name, history) for name, history in histories.items()]
        rows = [row_of(self, result, "succeeded", "") for result in results]
        details = [details_of(self, result, "succeeded", self._brief) for result in results]
        for history, row, own in zip(histories.values(), rows, details, strict=True):
            self.save(row, own)
            history.other_usd, history.attempts = row.known_cost_usd, _LET_GO

    def save(self, row: Row, details: TaskDetails) -> None:
        self.rows[row.name] = row, len(self._blocks) * TASKS_A_BLOCK + len(self._block)
        self._block.append(details)
        if len(self._block) == TASKS_A_BLOCK:
            self._blocks.append(to_json(self._block))
            self._block = []

    def blocks(self) -> list[bytes]:
        """The details as JSON."""
        return [*self._blocks, to_json(self._block)]
