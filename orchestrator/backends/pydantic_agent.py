"""A pydantic-ai agent as a back end."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import Any

from msgspec.structs import replace
from pydantic_ai import Agent, RunUsage, exceptions, messages
from pydantic_ai.models import Model, infer_model

from orchestrator.backends import file_limits
from orchestrator.backends.agent_failures import RunKeywords, with_cost
from orchestrator.backends.agent_prompt import user_turn
from orchestrator.backends.failures import failure
from orchestrator.backends.prompt_parts import Part
from orchestrator.backends.typed_json import agents_answer
from orchestrator.core.attachments import Attachment
from orchestrator.core.calls import NO_MODEL, Backend, Call, Reply, ReportedUsage, Turn
from orchestrator.core.errors import CallError, InputError, NotReadyError, TransientError
from orchestrator.core.routes import Route

_PASSING = (exceptions.ModelConnectionError, exceptions.ModelRequestTimeout, exceptions.ModelEmptyResponseError)
_THE_MODELS_FAULT = (exceptions.UnexpectedModelBehavior, exceptions.UsageLimitExceeded)


class PydanticAIBackend(Backend):
    """Rungs are pydantic-ai's names, as in `provider:model`. `keywords` gives more of `agent.run`'s for each call."""

    reports_cost = reports_usage = keeps_connections = sends_files = True

    def __init__(self, agent: Agent[Any, Any], keywords: RunKeywords | None = None) -> None:
        self._agent, self._keywords = agent, keywords
        self._models: dict[str, Model] = {}
        self._open = AsyncExitStack()
        self._checked: set[str] = set(NO_MODEL)

    def check(self, routes: Sequence[Route], cwd: str) -> None:
        # The user's keywords may turn any name into a model.
        for name in () if self._keywords else sorted({route.model for route in routes} - self._checked):
            if ":" not in name:
                raise InputError(
                    f"pydantic-ai needs the provider of '{name}', as in `provider:{name}`. "
                    "For the agent's own model, give `model='inherit'`."
                )
            try:
                infer_model(name)
            except (exceptions.UserError, ImportError, ValueError) as error:
                raise NotReadyError(f"pydantic-ai cannot use '{name}': {error}") from None
            self._checked.add(name)

    def check_files(self, files: Sequence[Attachment], model: str) -> None:
        file_limits.check_files(files, model.partition(":")[2] or model)

    async def __call__(self, call: Call, /) -> Reply:
        used = RunUsage()
        turn = user_turn(call, self._agent.output_type is not str)
        message = turn if isinstance(turn, str) else [*map(_content, turn)]
        try:
            result = await self._agent.run(message, **await self._keywords_for(call), usage=used)
        except _PASSING as error:
            raise TransientError(str(error), spent=_bill(used)) from error
        except _THE_MODELS_FAULT as error:
            return replace(_bill(used), incomplete=str(error))
        except exceptions.ModelAPIError as error:
            raise _refusal(error, _bill(used)) from error
        except Exception as error:
            raise with_cost(error, _bill(used)) from error
        # Text that was cut off or filtered comes back as an ordinary result.
        stop = result.response.finish_reason
        incomplete = None if stop in (None, "stop", "tool_call") else f"the reply stopped early: {stop}"
        written = [*(part.args_as_json_str() for part in result.response.tool_calls), result.response.text or ""]
        answer = agents_answer(result.output, written, call)
        return replace(_bill(used), text=answer, served_model=result.response.model_name, incomplete=incomplete)

    def describe(self) -> str:
        return "pydantic-ai"

    async def aclose(self) -> None:
        self._models.clear()
        await self._open.aclose()

    async def _keywords_for(self, call: Call) -> dict[str, Any]:
        given = dict(self._keywords(call)) if self._keywords else {}
        settings = {"max_retries": 0, "thinking": call.effort, "max_tokens": call.max_tokens}
        given["model_settings"] = {
            **{name: value for name, value in settings.items() if value is not None},
            **given.get("model_settings", {}),
        }
        if "model" not in given and call.model not in NO_MODEL:
            given["model"] = await self._model(call.model)
        return {"instructions": call.system or None, "message_history": [*map(_message, call.conversation)], **given}

    async def _model(self, name: str) -> Model:
        """Given only a name, pydantic-ai would make a client and a connection for each call."""
        if name not in self._models:
            self._models[name] = infer_model(name)
            await self._open.enter_async_context(self._models[name])
        return self._models[name]


def _message(turn: Turn) -> messages.ModelMessage:
    if turn.role == "user":
        return messages.ModelRequest([messages.UserPromptPart(turn.text)])
    return messages.ModelResponse([messages.TextPart(turn.text)])


def _content(part: Part) -> str | messages.BinaryContent:
    return part if isinstance(part, str) else messages.BinaryContent(part.data, media_type=part.media_type)


def _bill(used: RunUsage) -> Reply:
    """Where pydantic-ai knows no price, the tokens are priced by ours."""
    usage = ReportedUsage(used.input_tokens, used.output_tokens, used.cache_read_tokens, used.cache_write_tokens)
    if used.cost is not None:
        return Reply(cost_usd=float(used.cost), usage=usage)
    return Reply(usage=usage) if used.total_tokens else Reply(cost_usd=None if used.requests else 0.0)


def _refusal(error: exceptions.ModelAPIError, spent: Reply) -> CallError:
    status = error.status_code if isinstance(error, exceptions.ModelHTTPError) else None
    code = f"{error.provider_error_code or ''} {error.provider_error_type or ''}"
    return failure(str(error), status=status, code=code, retry_after=error.retry_after, spent=spent)
