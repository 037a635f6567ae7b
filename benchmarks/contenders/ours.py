import logging
from functools import partial

import structlog

from benchmarks.contenders.work import AT_ONCE, CHEAP, STRONG, agent, main
from orchestrator import Orchestrator, Task
from orchestrator.engine.log import json_logger

CONFIG = {"dynamic_routing": {"enabled": True, "tier_models": {"light": CHEAP, "standard": STRONG}}}


async def backend(call):
    return await agent(int(call.task), call.model)


async def outputs(tasks, **options):
    run = await Orchestrator(backend, CONFIG, **options).run(tasks)
    return [task.output for task in run.tasks.values()]


async def fan_out(count, path, at_once=AT_ONCE, journalled=False, logger=None):
    tasks = [Task(str(number), prompt="Do it.") for number in range(count)]
    return await outputs(tasks, concurrency=at_once, journal=path if journalled else None, logger=logger)


async def logged_fan_out(count, path):
    with path.open("wb", buffering=0) as file:
        return await fan_out(count, path, logger=json_logger(file))


async def filtered_fan_out(count, path):
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
    return await fan_out(count, path)


async def stdlib_fan_out(count, path):
    logging.basicConfig(level=logging.WARNING)
    structlog.configure(
        [structlog.stdlib.filter_by_level, structlog.processors.JSONRenderer()],
        wrapper_class=structlog.stdlib.BoundLogger,
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    return await fan_out(count, path)


async def chain(count, path, journalled=False):
    tasks = [Task(str(number), prompt="Do it.", needs=[str(number - 1)] if number else []) for number in range(count)]
    return await outputs(tasks, journal=path if journalled else None)


main(
    fan_out=fan_out,
    logged_fan_out=logged_fan_out,
    filtered_fan_out=filtered_fan_out,
    stdlib_fan_out=stdlib_fan_out,
    journalled_fan_out=partial(fan_out, journalled=True),
    chain=chain,
    journalled_chain=partial(chain, journalled=True),
)
