"""Telling subscribers of events. One that raises is reported once and keeps its place: paid work goes on."""

from collections.abc import Callable, Sequence

from orchestrator.core.events import KINDS, Event, Notice
from orchestrator.core.findings import one_line
from orchestrator.core.secrets import Secrets

Subscriber = Callable[[Event], None]


class Subscribers:
    """A subscriber with an attribute `kinds` hears only of events of those classes."""

    def __init__(self, run: str, subscribers: Sequence[Subscriber], secrets: Secrets) -> None:
        self._run = run
        self._secrets = secrets
        self._faulty: set[int] = set()
        self.by_kind: dict[type[Event], list[Subscriber]] = {kind: [] for kind in KINDS}
        for subscriber in subscribers:
            for kind in getattr(subscriber, "kinds", KINDS):
                self.by_kind[kind].append(subscriber)

    def publish(self, event: Event) -> None:
        event.run = self._run
        faults: tuple[str, ...] = ()
        for subscriber in self.by_kind[type(event)]:
            try:
                subscriber(event)
            except (Exception, SystemExit) as error:
                if id(subscriber) not in self._faulty:
                    self._faulty.add(id(subscriber))
                    name = getattr(subscriber, "__qualname__", type(subscriber).__qualname__)
                    said = one_line(self._secrets.redact(f"{type(error).__name__}: {error}"))
                    faults += (f"the subscriber {name} raised at '{event.event}', and the run goes on: {said}",)
        for fault in faults:
            self.publish(Notice(fault, time=event.time))
