"""Turning what a coding agent reports during one try into events: redacted, cut short, and bounded in number."""

from collections.abc import Callable
from contextlib import suppress
from threading import get_ident

import anyio.from_thread
import anyio.lowlevel

from orchestrator.core.actions import LONGEST_ACTION, Action
from orchestrator.core.calls import Progress, Reply, Usage
from orchestrator.core.events import Acted, Event
from orchestrator.core.secrets import Secrets

# After this many events, a try gets one every few seconds.
_FREE_EVENTS = 1000
_SECONDS_BETWEEN = 5.0
# The least that a request which broke off is taken to have used: a CLI's system prompt and tools, and a file written.
_USUAL_REQUEST = Reply(usage=Usage(30_000, 4_000))


class Reporter:
    """`cost_of` gives the call's cost over all its tries, from what this one has spent."""

    def __init__(
        self,
        task: str,
        record: Callable[[Event], None],
        cost_of: Callable[[Reply | None], float | None],
        secrets: Secrets,
        now: Callable[[], float],
    ) -> None:
        self._task, self._record, self._cost_of, self._secrets, self._now = task, record, cost_of, secrets, now
        self._thread, self._token = get_ident(), anyio.lowlevel.current_token()
        self._cost = cost_of(None)
        self._earlier = self._cost or 0.0
        self._dearest: float | None = None
        self._unrecorded: Acted | None = None
        self._events, self._recorded_at, self._closed = 0, 0.0, False

    def __call__(self, progress: Progress) -> None:
        if self._closed:
            return
        if get_ident() != self._thread:
            with suppress(anyio.RunFinishedError):
                anyio.from_thread.run_sync(self, progress, token=self._token)
            return
        before, self._cost = self._cost, self._cost_of(progress.spent) if progress.spent else self._cost
        if progress.spent:
            self._note_request(before)
        if progress.action is None and self._cost == before:
            return
        event = self._unrecorded = self._unrecorded or Acted(self._task)
        event.cost_usd, event.request_usd = self._cost, self.request_usd
        if progress.action:
            event.left_out += event.action is not None
            event.action = self._shown(progress.action)
        if self._events < _FREE_EVENTS or self._now() - self._recorded_at >= _SECONDS_BETWEEN:
            self._flush()

    @property
    def try_usd(self) -> float:
        """What this try is known to have cost."""
        return (self._cost or 0.0) - self._earlier

    @property
    def request_usd(self) -> float | None:
        """What the next request is taken to cost. None unless the agent's requests are reported and can be priced."""
        return self._dearest or None

    def close(self) -> None:
        """A thread that has timed out may go on reporting."""
        self._flush()
        self._closed = True

    def _note_request(self, before: float | None) -> None:
        if self._dearest is None:
            self._dearest = (self._cost_of(_USUAL_REQUEST) or 0.0) - self._earlier
        self._dearest = max(self._dearest, (self._cost or 0.0) - (before or 0.0))

    def _flush(self) -> None:
        if self._unrecorded:
            self._record(self._unrecorded)
            self._unrecorded, self._events, self._recorded_at = None, self._events + 1, self._now()

    def _shown(self, action: Action) -> Action:
        text = self._secrets.redact(str(action.text)).encode(errors="replace").decode()
        kind = action.kind if action.kind in ("command", "edit", "read", "denied") else "tool"
        return Action(kind, text if len(text) <= LONGEST_ACTION else text[: LONGEST_ACTION - 1] + "…")
