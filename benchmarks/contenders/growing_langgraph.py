"""A planner's reply is the list of tasks, and each is a `Send`, with no checkpointer. A task escalates within its node.

`at_once` is the form in LangGraph's own guide to map-reduce. `in_waves` sends 100 a step, which keeps each step small.
"""

import json
from typing import Annotated, TypedDict

from langgraph.channels import Topic
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Send

from benchmarks.contenders.work import AT_ONCE, CHEAP, FLAGGED, STRONG, agent, main


class State(TypedDict):
    items: list
    started: int
    replies: Annotated[list, Topic(list, accumulate=True)]


async def work(item):
    reply = await agent(item, CHEAP)
    return {"replies": [(item, await agent(item, STRONG) if reply == FLAGGED else reply)]}


def planned(count):
    async def plan(state):
        return {"items": json.loads(json.dumps(list(range(count)))), "started": 0}

    return StateGraph(State).add_node("plan", plan).add_node("work", work).add_edge(START, "plan")


async def results(graph):
    state = await graph.compile().ainvoke({}, {"recursion_limit": 10**6})
    return [reply for _, reply in sorted(state["replies"])]


async def at_once(count, path):
    async def fan_out(state):
        return [Send("work", item) for item in state["items"]]

    return await results(planned(count).add_conditional_edges("plan", fan_out, ["work"]).add_edge("work", END))


async def in_waves(count, path):
    async def dispatch(state):
        wave = state["items"][state["started"] : state["started"] + AT_ONCE]
        return Command(update={"started": state["started"] + len(wave)}, goto=[Send("work", item) for item in wave])

    graph = planned(count).add_node("dispatch", dispatch).add_edge("plan", "dispatch").add_edge("work", "dispatch")
    return await results(graph)


main(at_once=at_once, in_waves=in_waves)
