"""A planner's reply is the list of tasks."""

import json

from benchmarks.contenders.work import AT_ONCE, CHEAP, STRONG, agent, main
from orchestrator import Orchestrator, Task

CONFIG = {"dynamic_routing": {"enabled": True, "tier_models": {"light": CHEAP, "standard": STRONG}}}


async def planned(count, path):
    async def backend(call):
        return json.dumps(list(range(count))) if call.task == "plan" else await agent(call.item, call.model)

    tasks = [
        Task("plan", prompt="List them."),
        Task("work", needs=["plan"], for_each="{{ needs.plan | fromjson }}", max_items=count, prompt="Do {{ item }}."),
    ]
    run = await Orchestrator(backend, CONFIG, concurrency=AT_ONCE).run(tasks)
    return [task.output for task in run.tasks.values()][1:]


main(planned=planned)
