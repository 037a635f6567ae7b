"""Noticing a batch that no model can pass. Its check is probably wrong, and every further item would buy the ladder."""

from collections import Counter

from orchestrator.core.history import History

FIRST_ITEMS = 20


class HopelessBatches:
    def __init__(self) -> None:
        # The batches in which an item has succeeded.
        self.cleared: set[str] = set()
        self._exhausted: Counter[str] = Counter()

    def note(self, batch: str, history: History, is_new: bool) -> str | None:
        """Count an item that has ended, and give a reason to pause if it is the last of the first paid ones.

        Items of earlier sessions count and give no reason, so a resume goes on past them.
        """
        if history.status == "succeeded" and not history.attempts[-1].checks_only:
            self.cleared.add(batch)
        elif history.status == "exhausted" and not (is_new and history.cost_usd == 0):
            self._exhausted[batch] += 1
            if is_new and self._exhausted[batch] == FIRST_ITEMS:
                return hopeless_text(batch, history.reason)
        return None


def hopeless_text(batch: str, reason: str | None = None) -> str:
    last = f" The last ended with: {reason.rstrip('.')}." if reason else ""
    return (
        f"the first {FIRST_ITEMS} paid items of '{batch}' were all exhausted, so its check is probably wrong.{last} "
        "Mend it and resume, or resume to go on as it is"
    )
