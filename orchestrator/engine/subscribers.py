"""Telling subscribers of events. One that raises is reported once and keeps its place: paid work goes on."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from orchestrator.core.events import KINDS, Event, Notice
from orchestrator.core.findings import one_line
from orchestrator.core.secrets import Secrets

Subscriber = Callable[[Event], None]
T = TypeVar("T")


class Subscribers:
    """A subscriber with an attribute `kinds` hears only of events of those classes."""

    def __init__(self, run: str, subscribers: Sequence[Subscriber], secrets: Secrets, now: Callable[[], float]) -> None:
        self._run = run
        self._secrets = secrets
        self._now = now
        self._faulty: set[int] = set()
        self.by_kind: dict[type[Event], list[Subscriber]] = {}
        for subscriber in subscribers:
            for kind in getattr(subscriber, "kinds", KINDS):
                self.by_kind.setdefault(kind, []).append(subscriber)

    def publish(self, event: Event) -> None:
        event.run = self._run
        self.give(event, self.by_kind.get(type(event), ()))

    def warn(self, warning: str) -> None:
        """A notice that is not stored."""
        self.publish(Notice(warning, time=self._now()))

    def give(self, value: T, takers: Sequence[Callable[[T], None]]) -> None:
        faults: tuple[str, ...] = ()
        for taker in takers:
            try:
                taker(value)
            except (Exception, SystemExit) as error:
                if id(taker) not in self._faulty:
                    self._faulty.add(id(taker))
                    name = getattr(taker, "__qualname__", type(taker).__qualname__)
                    at = f"'{value.event}'" if isinstance(value, Event) else "a result"
                    said = one_line(self._secrets.redact(f"{type(error).__name__}: {error}"))
                    faults += (f"the subscriber {name} raised at {at}, and the run goes on: {said}",)
        for fault in faults:
            self.warn(fault)
