"""A run on a back end with `batch: true`, against the mock and without the waits."""

import asyncio
import os
import re
import signal
import time
from dataclasses import dataclass

from orchestrator import Orchestrator, Task
from orchestrator.api import Parts
from orchestrator.backends.batches import anthropic, openai
from orchestrator.backends.model_api import ModelApi
from orchestrator.journal.store import Journal
from orchestrator.journal.writer import RunWriter

LADDERS = {"anthropic": ["claude-haiku-5-5", "claude-sonnet-5-6"], "openai": ["gpt-6-luna", "gpt-6.2-sol"]}


class HurriedClock:
    """Each sleep takes a moment, and puts the clock forward."""

    monotonic = staticmethod(time.monotonic)

    def __init__(self):
        self._ahead = 0.0

    def now(self):
        return time.time() + self._ahead

    async def sleep_until(self, moment):
        await asyncio.sleep(0.005)
        self._ahead += max(moment - self.now(), 0)


def variables(url):
    return {
        "ANTHROPIC_BASE_URL": url,
        "OPENAI_BASE_URL": f"{url}/v1",
        "ANTHROPIC_API_KEY": "dummy-key",
        "OPENAI_API_KEY": "dummy-key",
    }


def item_of(request):
    return int(re.search(r"Item (\d+)", request.text)[1])


def sent(requests):
    return [(item_of(request), request.model) for request in requests]


@dataclass
class Vendor:
    name: str

    @property
    def ladder(self):
        return LADDERS[self.name]

    def orchestrator(self, batch=True, journal="journal.db", **options):
        backend = {"type": self.name, "batch": batch}
        return Orchestrator(backend, journal=journal, parts=Parts(HurriedClock()), **options)

    def task(self, count, **keys):
        usual = {"prompt": "Item {{ item }}", "ladder": self.ladder, "checks": [{"matches": "good"}], "max_tokens": 100}
        return Task("label", **{"for_each": list(range(count))} | usual | keys)

    def every_third_climbs(self, request):
        item = item_of(request)
        return "bad" if item % 3 == 0 and request.model == self.ladder[0] else f"good {item}"

    def expected(self, count):
        """What `every_third_climbs` is sent, in order."""
        small, large = self.ladder
        return sorted([*((item, small) for item in range(count)), *((item, large) for item in range(0, count, 3))])


def run_until_killed(vendor, url, journal, count, kind, number):
    """For a process of its own, which is killed at that moment of that kind. It starts the run or resumes it."""
    os.environ.update(variables(url))
    anthropic.MessageBatches.most_requests = openai.FileBatches.most_requests = 7
    moments = iter(range(number - 1))

    def moment(of):
        if of == kind and next(moments, None) is None:
            os.kill(os.getpid(), signal.SIGKILL)

    async def send(*args, inner=ModelApi.send, **keys):
        moment("request")
        response = await inner(*args, **keys)
        moment("request")
        return response

    def commit(writer, inner=RunWriter.commit):
        inner(writer)
        moment("commit")

    def hear(event):
        # As the run's poller may have, at any event.
        if number % 2 and kind == "event":
            writers[0].commit()
        moment("event")

    def append(writer, event, inner=RunWriter.append):
        writers[:] = [writer]
        inner(writer, event)
        hear(event)

    writers = []
    ModelApi.send, RunWriter.commit, RunWriter.append = send, commit, append
    with Journal(journal, create=True) as stored:
        begun = [each.run for each in stored.runs() if any(stored.events(each.run))]
    orchestrator, task = vendor.orchestrator(journal=journal, budget_usd=1), vendor.task(count)
    asyncio.run(orchestrator.resume(task, begun[0]) if begun else orchestrator.run(task))
