"""`python -m benchmarks.api_callers SIDE API MODEL URL CALLS`: one side of `bench_api`, which prints what it did."""

import asyncio
import json
import os
import sys
import time

AT_ONCE = 100
MAX_TOKENS = 500


def ours(api, model, url):
    from orchestrator import Orchestrator, Task

    os.environ["OPENAI_BASE_URL"] = f"{url}/v1"
    kind = "anthropic" if api == "messages" else "openai"
    backend = {"type": kind, "base_url": None if api == "responses" else f"{url}/v1"}
    orchestrator = Orchestrator(backend, config={}, concurrency=AT_ONCE)

    async def ask(prompts):
        tasks = [Task(f"t{n}", prompt=p, model=model, max_tokens=MAX_TOKENS) for n, p in enumerate(prompts)]
        run = await orchestrator.run(tasks)
        return [run.tasks[task.name].output for task in tasks], run.cost_usd

    return ask


def litellm(api, model, url):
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

    async def ask(prompts):
        waiting, replies = iter(prompts), {}

        async def work():
            for prompt in waiting:
                replies[prompt] = await one(prompt)

        await asyncio.gather(*(work() for _ in range(AT_ONCE)))
        return [replies[prompt][0] for prompt in prompts], sum(cost for _, cost in replies.values())

    return ask


async def main(side, api, model, url, calls):
    ask = {"ours": ours, "litellm": litellm}[side](api, model, url)
    # Imports and price lists load here, outside the measurement.
    await ask([f"warm {number}" for number in range(AT_ONCE)])
    start = time.process_time()
    texts, cost = await ask([f"item {number}" for number in range(int(calls))])
    print(json.dumps({"ms": (time.process_time() - start) / len(texts) * 1000, "texts": texts, "cost": cost}))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
