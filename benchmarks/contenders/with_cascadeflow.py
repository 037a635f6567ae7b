"""`CascadeAgent`, with a provider that calls our agent. It picks its own models, so only its memory is compared."""

import asyncio
import logging

from cascadeflow import CascadeAgent, ModelConfig
from cascadeflow.providers.base import ModelResponse

from benchmarks.contenders.work import CHEAP, STRONG, agent, main

logging.disable()


class Provider:
    async def complete(self, prompt, model, **_):
        text = await agent(int(prompt), model)
        return ModelResponse(content=text, model=model, provider="openai", cost=0.0, tokens_used=2, confidence=0.9)


class Scripted(CascadeAgent):
    def _init_providers(self):
        self.model_providers = {}
        return {"openai": Provider()}


async def fan_out(count, path, at_once):
    models = [ModelConfig(name=name, provider="openai", cost=cost) for name, cost in ((CHEAP, 0.1), (STRONG, 2))]
    cascade = Scripted(models)
    return await asyncio.gather(*(cascade.run(str(task)) for task in range(count)))


main(fan_out=fan_out)
