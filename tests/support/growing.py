"""A harness whose agents answer from a table, for workflows that grow."""

import json

import anyio
from msgspec.structs import replace

from orchestrator import Reply, Task
from orchestrator.journal.store import Journal
from orchestrator.testing import Harness

PLAN = Task("plan", prompt="List them.")


def listed(name="work", prompt="Do {{ item }}", **keys):
    return Task(name, prompt=prompt, **{"needs": ["plan"], "for_each": "{{ needs.plan | fromjson }}", **keys})


class Answering(Harness):
    """`replies` has a task's text, a value to give as JSON, or a tuple of those by attempt. Others echo the prompt."""

    def __init__(self, replies=None, **options):
        self.replies, self.seconds = replies or {}, {}
        super().__init__(config={}, backend=self._answer, escalate=True, **options)

    async def _answer(self, call):
        await anyio.sleep(self.seconds.get(call.task, 1))
        reply = self.replies.get(call.task, f"<{call.prompt}>")
        reply = reply[min(call.attempt, len(reply) - 1)] if isinstance(reply, tuple) else reply
        return Reply(reply if isinstance(reply, str) else json.dumps(reply), cost_usd=1.0)

    @property
    def called(self):
        return [call.task for call in self.calls]

    @property
    def prompts(self):
        return {call.task: call.prompt for call in self.calls}

    def assert_stored(self, run):
        assert stored(self, run).tasks == without_items(run)

    async def again(self, tasks, **options):
        """Resume, and give the tasks that were called. The journal must tell the same story as the run."""
        before = len(self.calls)
        run = await self.resume(tasks, **options)
        self.assert_stored(run)
        return sorted(self.called[before:]), run


def stored(harness, run):
    with Journal(harness.journal) as journal:
        return journal.read(run.run)


def without_items(run):
    """A journal keeps no items."""
    return {name: replace(result, item=None) for name, result in run.tasks.items()}


def statuses(run):
    return {name: result.status for name, result in run.tasks.items()}
