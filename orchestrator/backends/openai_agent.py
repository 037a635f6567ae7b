"""An agent of OpenAI's Agents SDK as a back end."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import openai
from msgspec.structs import replace

import agents
from agents import MaxTurnsExceeded, ModelBehaviorError, ModelRefusalError, OutputGuardrailTripwireTriggered
from orchestrator.backends import file_limits
from orchestrator.backends.agent_failures import RunKeywords, with_cost
from orchestrator.backends.agent_prompt import user_turn
from orchestrator.backends.failures import failure, read_error, retry_after
from orchestrator.backends.prompt_parts import Block, Part, data_url
from orchestrator.backends.typed_json import agents_answer
from orchestrator.core.attachments import Attachment
from orchestrator.core.calls import NO_MODEL, Backend, Call, Reply, ReportedUsage
from orchestrator.core.errors import NotReadyError, TransientError
from orchestrator.core.routes import Route

_THE_MODELS_FAULT = (MaxTurnsExceeded, ModelBehaviorError, ModelRefusalError, OutputGuardrailTripwireTriggered)


class OpenAIAgentsBackend(Backend):
    """The rung's model also serves the agents that this one hands off to.

    `keywords` gives more of `Runner.run`'s for each call. Without a `run_config` among them, tracing is off, since it
    would send every prompt to OpenAI's trace store.
    """

    runtime = "codex"
    reports_usage = keeps_connections = sends_files = True

    def __init__(
        self, agent: agents.Agent[Any], keywords: RunKeywords | None = None, client: openai.AsyncOpenAI | None = None
    ) -> None:
        self._agent, self._keywords, self._given = agent, keywords, client
        self._client: openai.AsyncOpenAI | None = None

    def check(self, routes: Sequence[Route], cwd: str) -> None:
        if not (self._given or os.environ.get("OPENAI_API_KEY")):
            raise NotReadyError("the Agents SDK has no key: set OPENAI_API_KEY, or give a `client`.")

    def check_files(self, files: Sequence[Attachment], model: str) -> None:
        file_limits.check_files(files, model)

    async def aopen(self) -> None:
        self._client = self._given.with_options(max_retries=0) if self._given else openai.AsyncOpenAI(max_retries=0)

    async def __call__(self, call: Call, /) -> Reply:
        given = dict(self._keywords(call)) if self._keywords else {}
        context = agents.RunContextWrapper(given.pop("context", None))
        config = self._config(call, given.pop("run_config", None) or agents.RunConfig(tracing_disabled=True))
        try:
            result = await agents.Runner.run(
                self._agent, self._input(call), context=context, run_config=config, **given
            )
        except openai.APIStatusError as error:
            (said, code), wait = read_error(error.body or error.message), retry_after(error.response.headers)
            raise failure(said, status=error.status_code, code=code, retry_after=wait, spent=_bill(context)) from error
        except (openai.APIConnectionError, agents.ModelTimeoutError) as error:
            raise TransientError(str(error), spent=_bill(context)) from error
        except _THE_MODELS_FAULT as error:
            return replace(_bill(context), incomplete=str(error))
        except Exception as error:
            raise with_cost(error, _bill(context)) from error
        written = agents.ItemHelpers.text_message_outputs(result.new_items[-1:])
        return replace(_bill(context), text=agents_answer(result.final_output, [written], call))

    def describe(self) -> str:
        return f"Agents SDK agent {self._agent.name}"

    async def aclose(self) -> None:
        client, self._client = self._client, None
        if client and not self._given:
            await client.close()

    def _config(self, call: Call, config: agents.RunConfig) -> agents.RunConfig:
        reasoning: Any = {"effort": call.effort} if call.effort else None
        settings = agents.ModelSettings(reasoning=reasoning, max_tokens=call.max_tokens)
        return dataclasses.replace(
            config,
            model=config.model if call.model in NO_MODEL else call.model,
            model_provider=agents.OpenAIProvider(openai_client=self._client),
            model_settings=settings.resolve(config.model_settings),
        )

    def _input(self, call: Call) -> Any:
        own = user_turn(call, self._agent.output_type not in (None, str))
        message = own if isinstance(own, str) else [*map(_content, own)]
        turns = [("system", call.system), *((turn.role, turn.text) for turn in call.conversation), ("user", message)]
        return [{"role": role, "content": text} for role, text in turns if text or role == "user"]


def _content(part: Part) -> Block:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if part.kind == "image":
        return {"type": "input_image", "image_url": data_url(part), "detail": "auto"}
    return {"type": "input_file", "filename": f"{PurePath(part.name).stem}.pdf", "file_data": data_url(part)}


def _bill(context: agents.RunContextWrapper[Any]) -> Reply:
    used = context.usage
    if not used.total_tokens:
        return Reply(cost_usd=None if used.requests else 0.0)
    counts: list[Any] = [used, *used.request_usage_entries]
    total, *requests = (
        ReportedUsage(one.input_tokens, one.output_tokens, one.input_tokens_details.cached_tokens) for one in counts
    )
    return Reply(usage=total, requests=tuple(requests))
