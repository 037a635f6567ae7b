"""A run as a resume looks at it: each task of the new session claims its earlier history by digest."""

from orchestrator.core.history import History
from orchestrator.results.run_state import RunState


class EarlierRun(RunState):
    """`histories` has at least every task that has not ended."""

    @property
    def has_unclaimed(self) -> bool:
        return bool(self.by_digest)

    @property
    def has_batched_calls(self) -> bool:
        return bool(self.provider_batches) or any(history.request for history in self.by_digest.values())

    def claim(self, digest: str) -> History | None:
        return self.by_digest.pop(digest, None)

    def binding(self, name: str) -> tuple[str, int] | None:
        """The digest that a name last stood for, and how many fresh starts that work had had."""
        history = self.histories.get(name)
        return None if history is None else (history.digest, history.retries)
