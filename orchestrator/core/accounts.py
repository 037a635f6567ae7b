"""A circuit breaker: after a login or quota error, or an outage, calls on that account pause without being sent."""

from collections.abc import Hashable

from msgspec.structs import replace

from orchestrator.core.events import NoReply
from orchestrator.core.steps import Spawn

# This many calls in a row that use up their tries count as an outage.
_OUTAGE = 8
# How long an account stays closed when the provider does not say.
CLOSED_SECONDS = 60.0
# A call that fails this long after the last one begins a new outage.
_SAME_OUTAGE = 900.0


class Accounts:
    """An account is a provider on one back end. `backend` is whatever tells that back end from the others."""

    def __init__(self) -> None:
        self.failing: dict[tuple[Hashable, ...], int] = {}
        # When the first and the latest of the `failing` calls gave up.
        self._down: dict[tuple[Hashable, ...], tuple[float, float]] = {}
        # Each refusal, with the time until which it stands.
        self.closed: dict[tuple[Hashable, ...], tuple[NoReply, float]] = {}

    def close(self, backend: Hashable, step: Spawn, refusal: NoReply, now: float) -> bool:
        """Note a refusal, and say whether it has closed an account that was open."""
        account = (backend, step.route.provider)
        if refusal.cause == "transient":
            self.failing[account] = self.failing.get(account, 0) + 1
            if self.failing[account] < _OUTAGE:
                return False
        elif refusal.cause not in ("login", "quota"):
            return False
        was_open = self._standing(account, now) is None
        entry = self.closed[(*account, step.route.model)] = (refusal, refusal.resets_at or now + CLOSED_SECONDS)
        self.closed.setdefault(account, entry)
        return was_open

    def down_since(self, backend: Hashable, step: Spawn, now: float) -> float:
        """When the account began to fail, given that a call has just failed on it."""
        account = (backend, step.route.provider)
        first, latest = self._down.get(account, (now, now))
        self._down[account] = (first if account in self.failing and now - latest < _SAME_OUTAGE else now, now)
        return self._down[account][0]

    def answered(self, backend: Hashable, step: Spawn) -> None:
        self.failing.pop((backend, step.route.provider), None)

    def refusal(self, backend: Hashable, task: str, step: Spawn, now: float) -> NoReply | None:
        """What this call would be told. A limit may be one model's own, so each fallback is tried once."""
        account = (backend, step.route.provider)
        known = self._standing((*account, step.route.model) if step.fallback else account, now)
        unbilled = {"cost_usd": 0.0, "assumed_usd": 0.0, "lost_tries": 0, "advanced": False}
        return known and replace(known, task=task, model=step.route.model, time=0.0, run="", **unbilled)

    def reopen(self) -> None:
        self.failing.clear()
        self.closed.clear()

    def _standing(self, key: tuple[Hashable, ...], now: float) -> NoReply | None:
        if key in self.closed and self.closed[key][1] <= now:
            del self.closed[key]
        return self.closed[key][0] if key in self.closed else None
