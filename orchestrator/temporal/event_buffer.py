"""Writing events into the workflow's history, where a client can read them even when no worker is left.

Retention deletes a history some days after its end, so the events are also kept outside it until a client has them.
"""

from contextlib import suppress
from datetime import timedelta

import msgspec
from temporalio import activity, workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import FailureError

from orchestrator.core.events import Event
from orchestrator.temporal.messages import Page
from orchestrator.temporal.payloads import store_part

_encode = msgspec.json.Encoder().encode
_KEPT_PAGE_BYTES = 2**20
_LOCAL_TIMEOUT = timedelta(minutes=1)


@activity.defn(name="record")
async def record(page: Page) -> Page:
    """A local activity's result is kept as a marker, which is the cheapest entry that a history has."""
    return page


def kept_page_id(workflow_id: str, number: int) -> str:
    return f"{workflow_id}/events-{number}"


@activity.defn(name="keep")
async def keep(part: str, page: Page) -> str:
    await store_part(activity.client(), part, page)
    return part


class EventBuffer:
    """The `RunStore` of a workflow. What is in it survives a crash already, since a replay makes it again."""

    failure = None

    def __init__(self, position: int, kept_pages: int) -> None:
        self.position, self.kept_pages = position, kept_pages
        self._unkept, self._unkept_bytes = Page(position, []), 0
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
        self._unkept.events += page.events
        self._unkept_bytes += sum(map(len, page.events))
        await workflow.execute_local_activity(record, page, start_to_close_timeout=_LOCAL_TIMEOUT)
        if self._unkept_bytes >= _KEPT_PAGE_BYTES:
            await self.keep()

    async def keep(self) -> None:
        """Store what has been flushed outside the history. The run goes on if that fails, as the history has it."""
        page = self._unkept
        self._unkept, self._unkept_bytes = Page(page.position + len(page.events), []), 0
        if page.events and workflow.patched("keep-events"):
            part = kept_page_id(workflow.info().workflow_id, self.kept_pages)
            self.kept_pages += 1
            with suppress(FailureError):
                await workflow.execute_local_activity(
                    keep,
                    args=[part, page],
                    start_to_close_timeout=_LOCAL_TIMEOUT,
                    retry_policy=RetryPolicy(maximum_attempts=3),
                )
