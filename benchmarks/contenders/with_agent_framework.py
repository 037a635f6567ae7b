"""Two forms: a workflow run for each task, and one for each of the 100 lanes, fed its share of tasks as messages.

The second is the fastest that we found, though a lane's escalations wait for all its first attempts.
The functional API's `@step` is many times slower than either.
"""

import asyncio
from typing import Never

from agent_framework import Executor, WorkflowBuilder, WorkflowContext, handler

from benchmarks.contenders.work import AT_ONCE, CHEAP, FLAGGED, STRONG, agent, main


class Split(Executor):
    @handler
    async def split(self, tasks: list, ctx: WorkflowContext[int]) -> None:
        for task in tasks:
            await ctx.send_message(task)


class Cheap(Executor):
    @handler
    async def attempt(self, task: int, ctx: WorkflowContext[int, tuple]) -> None:
        reply = await agent(task, CHEAP)
        await (ctx.send_message(task) if reply == FLAGGED else ctx.yield_output((task, reply)))


class Strong(Executor):
    @handler
    async def attempt(self, task: int, ctx: WorkflowContext[Never, tuple]) -> None:
        await ctx.yield_output((task, await agent(task, STRONG)))


async def lane(tasks):
    split, cheap, strong = Split(id="split"), Cheap(id="cheap"), Strong(id="strong")
    workflow = WorkflowBuilder(start_executor=split).add_edge(split, cheap).add_edge(cheap, strong).build()
    return (await workflow.run(tasks)).get_outputs()


async def lanes(count, path):
    shares = await asyncio.gather(*(lane(list(range(first, count, AT_ONCE))) for first in range(min(count, AT_ONCE))))
    return [reply for _, reply in sorted(output for outputs in shares for output in outputs)]


async def run_each(count, path):
    results, waiting = {}, iter(range(count))

    async def worker():
        cheap, strong = Cheap(id="cheap"), Strong(id="strong")
        workflow = WorkflowBuilder(start_executor=cheap).add_edge(cheap, strong).build()
        for task in waiting:
            results.update((await workflow.run(task)).get_outputs())

    await asyncio.gather(*(worker() for _ in range(AT_ONCE)))
    return [results[task] for task in range(count)]


main(run_each=run_each, lanes=lanes)
