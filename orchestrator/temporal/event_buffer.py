"""Writing events into the workflow's history, where a client can read them even when no worker is left."""

from datetime import timedelta

import msgspec
from temporalio import activity, workflow

from orchestrator.core.events import Event
from orchestrator.temporal.messages import Page

_encode = msgspec.json.Encoder().encode


@activity.defn(name="record")
async def record(page: Page) -> Page:
    """A local activity's result is kept as a marker, which is the cheapest entry that a history has."""
    return page


class EventBuffer:
    """The `RunStore` of a workflow. What is in it survives a crash already, since a replay makes it again."""

    failure = None

    def __init__(self, position: int) -> None:
        self.position = position
        self.waiting: list[msgspec.Raw] = []

    def append(self, event: Event) -> None:
        self.waiting.append(msgspec.Raw(_encode(event)))
        self.position += 1

    async def sync(self) -> None:
        return

    def finish(self, *totals: object) -> None:
        return

    async def flush(self) -> None:
        page, self.waiting = Page(self.position - len(self.waiting), self.waiting), []
        await workflow.execute_local_activity(record, page, start_to_close_timeout=timedelta(minutes=1))
