"""A run on a thread of its own, whose agent reports each action only when the test gives it one."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from queue import Queue

from orchestrator import Orchestrator, Reply, Task
from orchestrator.core.actions import Action
from orchestrator.core.calls import Progress

HOSTILE = "echo '<img src=x onerror=alert(1)>'\n✓ fix succeeded\x1b[2J\u202e"
AS_TEXT = r"echo '<img src=x onerror=alert(1)>'\n✓ fix succeeded\x1b[2J\u202e"


class ActingRun:
    """It has one task, `fix`, and the journal of the current folder."""

    def __init__(self):
        self._steps = Queue()

        def agent(call):
            while isinstance(step := self._steps.get(), Progress):
                call.report(step)
            if isinstance(step, Exception):
                raise step
            return step

        agent.edits_files = True
        self._orchestrator = Orchestrator(agent, {}, journal=".orchestrator/journal.db", wait=True, logger=False)
        self._pool = ThreadPoolExecutor()
        self._ended = self._pool.submit(asyncio.run, self._run())

    async def _run(self):
        self._loop = asyncio.get_running_loop()
        return await self._orchestrator.run(Task("fix", prompt="Mend the total", model="haiku", workspace="shared"))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if not self._ended.done():
            self._loop.call_soon_threadsafe(self._orchestrator.stop)
        self._steps.put(Reply("Left"))
        self._pool.shutdown()

    def act(self, kind, text, cost_usd=None):
        self._steps.put(Progress(action=Action(kind, text), spent=cost_usd and Reply(cost_usd=cost_usd)))

    def fail(self, error):
        self._steps.put(error)

    def finish(self):
        self._steps.put(Reply("Mended", cost_usd=0.5))
        return self._ended.result(60)
