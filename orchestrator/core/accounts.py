"""Accounts that have refused a call. After the first sight of it, nothing else is sent to find out again."""

from msgspec.structs import replace

from orchestrator.core.events import NoReply
from orchestrator.core.steps import Spawn

# So many calls in a row that used up their tries are an outage, which the rest need not each sit through.
_OUTAGE = 8


class Accounts:
    def __init__(self) -> None:
        self.any_closed = False
        self.failing: dict[tuple[str | None, str | None], int] = {}
        self._closed: dict[tuple[str | None, ...], NoReply] = {}

    def close(self, step: Spawn, refusal: NoReply) -> bool:
        """Note a refusal, and say whether it is news of a problem with the account."""
        account = (step.route.backend, step.route.provider)
        if refusal.cause == "transient":
            self.failing[account] = self.failing.get(account, 0) + 1
            if self.failing[account] < _OUTAGE:
                return False
        elif refusal.cause not in ("login", "quota"):
            return False
        self.any_closed = True
        news = account not in self._closed
        self._closed[(*account, step.route.model)] = refusal
        self._closed.setdefault(account, refusal)
        return news

    def answered(self, step: Spawn) -> None:
        self.failing.pop((step.route.backend, step.route.provider), None)

    def refusal(self, task: str, step: Spawn, now: float) -> NoReply | None:
        """What this call would be told. A limit may be one model's own, so each fallback is tried once."""
        account = (step.route.backend, step.route.provider)
        key = (*account, step.route.model) if step.fallback else account
        known = self._closed.get(key)
        if known and known.resets_at and known.resets_at <= now:
            del self._closed[key]
            return None
        return known and replace(known, task=task, model=step.route.model, cost_usd=0.0, assumed_usd=0.0, lost_tries=0)
