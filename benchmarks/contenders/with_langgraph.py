"""A graph that `Send`s 100 attempts a step for the fan-out, and a looping graph for the chain.

That is the fastest fan-out that we found. Its state holds only the last step's replies, so checkpoints stay small.
"""

from typing import Annotated, TypedDict

from langgraph.channels import Topic
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Send

from benchmarks.contenders.work import AT_ONCE, CHEAP, FLAGGED, STRONG, agent, main

THREAD = {"configurable": {"thread_id": "run"}, "recursion_limit": 10**6}


class Batch(TypedDict):
    started: int
    replies: Annotated[list, Topic(list)]


async def journalled_fan_out(count, path):
    results = [None] * count

    async def attempt(call):
        return {"replies": [[call[0], await agent(*call)]]}

    async def dispatch(state):
        calls = []
        for task, reply in state.get("replies", ()):
            results[task] = reply
            if reply == FLAGGED:
                calls.append((task, STRONG))
        started = min(count, state["started"] + AT_ONCE - len(calls))
        calls += [(task, CHEAP) for task in range(state["started"], started)]
        return Command(update={"started": started}, goto=[Send("attempt", call) for call in calls])

    graph = StateGraph(Batch).add_node("dispatch", dispatch).add_node("attempt", attempt)
    graph.add_edge(START, "dispatch").add_edge("attempt", "dispatch")
    async with AsyncSqliteSaver.from_conn_string(str(path)) as saver:
        await graph.compile(checkpointer=saver).ainvoke({"started": 0}, THREAD, durability="sync")
    return results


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
