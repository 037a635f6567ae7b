"""The functional API for the fan-out, with a task for each attempt, and a looping graph for the chain."""

import asyncio
from typing import TypedDict

from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, StateGraph

from benchmarks.contenders.work import AT_ONCE, CHEAP, agent, climb, main

THREAD = {"configurable": {"thread_id": "run"}, "recursion_limit": 10**6}


async def journalled_fan_out(count, path):
    attempt = task(agent)
    async with AsyncSqliteSaver.from_conn_string(str(path)) as saver:

        @entrypoint(checkpointer=saver)
        async def everything(count):
            results, waiting = [None] * count, iter(range(count))

            async def worker():
                for number in waiting:
                    results[number] = await climb(number, attempt)

            await asyncio.gather(*(worker() for _ in range(AT_ONCE)))
            return results

        return await everything.ainvoke(count, THREAD, durability="sync")


class State(TypedDict):
    step: int
    output: str


async def journalled_chain(count, path):
    results = []

    async def step(state):
        results.append(await agent(state["step"], CHEAP))
        return {"step": state["step"] + 1, "output": results[-1]}

    async def onward(state):
        return "step" if state["step"] < count else END

    graph = StateGraph(State).add_node("step", step).add_edge(START, "step").add_conditional_edges("step", onward)
    async with AsyncSqliteSaver.from_conn_string(str(path)) as saver:
        await graph.compile(checkpointer=saver).ainvoke({"step": 0}, THREAD, durability="sync")
    return results


main(journalled_fan_out=journalled_fan_out, journalled_chain=journalled_chain)
