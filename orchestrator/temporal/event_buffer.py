"""Writing events into the workflow's history, where a client can read them even when no worker is left."""

from datetime import timedelta

import msgspec
from msgspec.structs import replace
from temporalio import activity, workflow

from orchestrator.core.events import Event
from orchestrator.temporal.messages import Page

_encode = msgspec.json.Encoder().encode


@activity.defn(name="record")
async def record(page: Page) -> Page:
    """A local activity's result is kept as a marker, which is the cheapest entry that a history has."""
    return page


class EventBuffer:
    def __init__(self, position: int) -> None:
        self.position = position
        self.waiting: list[msgspec.Raw] = []

    def add(self, event: Event) -> None:
        self.waiting.append(msgspec.Raw(_encode(replace(event, run=""))))
        self.position += 1

    async def flush(self) -> None:
        page, self.waiting = Page(self.position - len(self.waiting), self.waiting), []
        await workflow.execute_local_activity(record, page, start_to_close_timeout=timedelta(minutes=1))
