"""`python -m benchmarks.api_callers SIDE API MODEL URL CALLS AT_ONCE`: one side of `bench_api`. Prints what it did."""

import asyncio
import json
import os
import sys
import time
from contextlib import asynccontextmanager

WARM_UP = 100
MAX_TOKENS = 500


def orchestrator_for(api, url, at_once):
    from orchestrator import Orchestrator

    os.environ["OPENAI_BASE_URL"] = f"{url}/v1"
    kind = "anthropic" if api == "messages" else "openai"
    backend = {"type": kind, "base_url": None if api == "responses" else f"{url}/v1"}
    return Orchestrator(backend, config={}, concurrency=at_once)


def in_workers(one, at_once):
    """A function that answers a list of prompts by calling `one` for each, `at_once` at a time."""

    async def ask(prompts):
        waiting, replies = iter(prompts), {}

        async def work():
            for prompt in waiting:
                replies[prompt] = await one(prompt)

        await asyncio.gather(*(work() for _ in range(at_once)))
        return [replies[prompt][0] for prompt in prompts], sum(cost for _, cost in replies.values())

    return ask


@asynccontextmanager
async def one_run(api, model, url, at_once):
    from orchestrator import Task

    async def ask(prompts):
        tasks = [Task(f"t{n}", prompt=p, model=model, max_tokens=MAX_TOKENS) for n, p in enumerate(prompts)]
        run = await orchestrator.run(tasks)
        return [run.tasks[task.name].output for task in tasks], run.cost_usd

    async with orchestrator_for(api, url, at_once) as orchestrator:
        yield ask


@asynccontextmanager
async def run_each(api, model, url, at_once):
    from orchestrator import Task

    async def one(prompt):
        run = await orchestrator.run([Task("t", prompt=prompt, model=model, max_tokens=MAX_TOKENS)])
        return run.tasks["t"].output, run.cost_usd

    async with orchestrator_for(api, url, at_once) as orchestrator:
        yield in_workers(one, at_once)


def reading_type():
    from pydantic import BaseModel

    class Reading(BaseModel):
        text: str
        words: int
        tags: list[str]

    return Reading


@asynccontextmanager
async def ask(api, model, url, at_once):
    output = reading_type()

    async def one(prompt):
        result = await orchestrator.ask(prompt, model=model, max_tokens=MAX_TOKENS, output=output)
        return result.value.text, result.cost_usd

    async with orchestrator_for(api, url, at_once) as orchestrator:
        yield in_workers(one, at_once)


@asynccontextmanager
async def pydantic_ai(api, model, url, at_once):
    """One long-lived agent. As ours does, it puts the schema in the prompt and reads the reply's text."""
    from pydantic_ai import Agent, PromptedOutput

    os.environ.update(OPENAI_BASE_URL=f"{url}/v1", ANTHROPIC_BASE_URL=url, PYDANTIC_AI_NO_BANNER="1")
    provider = {"completions": "openai-chat", "responses": "openai-responses", "messages": "anthropic"}[api]
    settings = {"max_tokens": MAX_TOKENS}
    agent = Agent(f"{provider}:{model}", output_type=PromptedOutput(reading_type()), model_settings=settings)

    async def one(prompt):
        result = await agent.run(prompt)
        return result.output.text, float(result.usage.cost)

    async with agent:
        yield in_workers(one, at_once)


@asynccontextmanager
async def litellm(api, model, url, at_once):
    import litellm

    litellm.telemetry = False
    kind, base = ("anthropic", url) if api == "messages" else ("openai", f"{url}/v1")
    settings = {"model": f"{kind}/{model}", "api_base": base, "max_retries": 0}

    async def one(prompt):
        messages = [{"role": "user", "content": prompt}]
        if api == "responses":
            reply = await litellm.aresponses(input=messages, max_output_tokens=MAX_TOKENS, **settings)
            return reply.output_text, reply._hidden_params["response_cost"]
        reply = await litellm.acompletion(messages=messages, max_tokens=MAX_TOKENS, **settings)
        return reply.choices[0].message.content, reply._hidden_params["response_cost"]

    yield in_workers(one, at_once)


async def main(side, api, model, url, calls, at_once):
    sides = {"one_run": one_run, "run_each": run_each, "ask": ask, "litellm": litellm, "pydantic_ai": pydantic_ai}
    async with sides[side](api, model, url, int(at_once)) as answer:
        # Imports and price lists load here, outside the measurement.
        await answer([f"warm {number}" for number in range(WARM_UP)])
        start = time.process_time()
        texts, cost = await answer([f"item {number}" for number in range(int(calls))])
        spent = time.process_time() - start
    print(json.dumps({"ms": spent / len(texts) * 1000, "texts": texts, "cost": cost}))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
