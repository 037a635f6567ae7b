"""The main agent: a conversation that keeps its model, while AUTO judges the effort of each turn."""

import os
from collections.abc import Mapping
from typing import Any

import anyio
from msgspec import Struct

from orchestrator.api import AnyBackend, Orchestrator
from orchestrator.auto import decisions
from orchestrator.auto.decisions import Decision, decision_of
from orchestrator.auto.load import load_auto
from orchestrator.auto.ratings import Rating
from orchestrator.auto.settings import MAIN_AGENT, Mode
from orchestrator.chat.transcript import Transcript
from orchestrator.core.calls import Turn
from orchestrator.core.errors import CallError, InputError, did_you_mean
from orchestrator.core.tasks import Effort, Task
from orchestrator.engine.config_watcher import auto_overlay
from orchestrator.journal.store import Journal
from orchestrator.project.catalog import load_catalog
from orchestrator.project.root import Project
from orchestrator.results.values import TaskResult
from orchestrator.routing.efforts import EFFORTS
from orchestrator.routing.keys import merged

# The API back ends have their vendors' names.
_APIS = ("anthropic", "openai")
_ONE_ATTEMPT = {"dynamic_routing": {"max_escalations": 0}}


class Message(Struct, frozen=True):
    """A reply. `model` and `effort` are what the request carried; `decision` is None where nothing was judged."""

    text: str
    model: str
    effort: Effort | None
    decision: Decision | None
    cost_usd: float | None
    # Why the text is not a whole answer.
    incomplete: str | None = None


class Conversation:
    """Talks to one model, a turn at a time.

    `backend`, `config`, `cwd` and `journal` are as for `Orchestrator`, and so are any `options`, such as `escalate`.
    With no `backend`, each model is reached at its vendor's API.
    `auto` is True, False, or keys of `[auto]` to lay over the project's. `budget_usd` covers the whole conversation.
    """

    def __init__(
        self,
        backend: AnyBackend | None = None,
        model: str | None = None,
        *,
        system: str = "",
        effort: Effort | None = None,
        auto: bool | Mapping[str, Any] | None = None,
        config: Mapping[str, Any] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        journal: str | os.PathLike[str] | None = None,
        budget_usd: float | None = None,
        **options: Any,
    ) -> None:
        project = Project.find(cwd or ".") if config is None or cwd is not None else None
        self.turns: list[Turn] = []
        self._overlay = auto_overlay(auto)
        self._auto = load_auto(project, self._overlay)
        self._catalog = load_catalog(project.settings if project else None)
        self._transcript = Transcript(journal)
        self._config, self._budget_usd = config or {}, budget_usd
        self._agents = {**options.pop("agents", {}), MAIN_AGENT: {"prompt": system, "verdict": "off"}}
        self._subscribers = options.pop("subscribers", ())
        self._options = {**options, "cwd": project and (cwd or ".")}
        self._turn_taking = anyio.Lock()
        # The task whose decision `rate` means.
        self._rated: str | None = None
        self._mode = self._auto.settings.mode
        self._backend, self._follows_vendor = backend, backend is None
        self.model = model or self._auto.settings.main_model or self._catalog.tiers["standard"]
        self.effort = effort

    @property
    def model(self) -> str:
        """Setting one that is in no family switches to MANUAL, and setting another later does not switch back."""
        return self._model

    @model.setter
    def model(self, model: str) -> None:
        # A project's `[models]` cannot send a conversation with a known model to another vendor.
        vendor = load_catalog().provider(model) or self._catalog.provider(model)
        if self._follows_vendor and vendor in _APIS and "/" not in model:
            self._backend = vendor
        elif self._backend is None:
            raise InputError(f"name the back end that serves '{model}': {', '.join(_APIS)} or one of your own.")
        self._model = model
        if self.locked:
            self._mode = "manual"

    @property
    def locked(self) -> str | None:
        """Why AUTO cannot be turned on."""
        return self._auto.lock(self._catalog.full_id(self._model))

    @property
    def mode(self) -> Mode:
        return self._mode

    @mode.setter
    def mode(self, mode: Mode) -> None:
        if mode not in ("auto", "manual"):
            raise InputError(f"the mode is 'auto' or 'manual', not {mode!r}.")
        if mode == "auto" and self.locked:
            raise InputError(f"{self.locked}.")
        self._mode = mode

    @property
    def effort(self) -> Effort | None:
        """The pinned effort. While there is one, the service is not asked about turns."""
        return self._effort

    @effort.setter
    def effort(self, effort: Effort | None) -> None:
        known = self._catalog.model(self._model)
        if effort is not None and not (effort in EFFORTS and known.accepts(effort)):
            levels = list(filter(known.accepts, EFFORTS))
            hint = did_you_mean(str(effort), levels) or f" It takes {', '.join(levels) or 'none'}."
            raise InputError(f"{self._model} has no effort '{effort}'.{hint}")
        self._effort: Effort | None = effort

    @property
    def run(self) -> str:
        """Its id in the journal."""
        return self._transcript.run

    @property
    def cost_usd(self) -> float | None:
        return self._transcript.spend.cost_usd

    async def send(self, text: str) -> Message:
        """Say something. If no reply comes, this raises `CallError`, and the turn is not part of the conversation."""
        async with self._turn_taking:
            fields = {"agent": MAIN_AGENT, "model": self._model, "effort": self._effort, "extras": self._continued()}
            result = await self._take("turn", text, fields, _ONE_ATTEMPT)
            if not (result.attempts and result.attempts[-1].reply.strip()):
                raise CallError(result.reason or "no reply came")
            attempt = result.attempts[-1]
            self.turns += (Turn("user", text), Turn("assistant", attempt.reply))
        return Message(
            attempt.reply, attempt.model, attempt.effort, decision_of(result), result.cost_usd, result.reason
        )

    async def delegate(self, prompt: str, *, fork: bool = False, **fields: Any) -> TaskResult:
        """Run a sub-task through the loop, with any `fields` of `Task`. Its output joins the conversation.

        It sees only its prompt, unless it is a `fork`, which continues the conversation and is not judged.
        """
        async with self._turn_taking:
            result = await self._take("task", prompt, {"extras": self._continued() if fork else None, **fields}, {})
            if result.output:
                self.turns += (Turn("user", f"A sub-task was delegated:\n{prompt}"), Turn("assistant", result.output))
        return result

    def rate(self, grade: str | None) -> Rating:
        """Rate the last decision `right`, `too-high`, `too-low` or `unsure`. None withdraws its rating."""
        if self._transcript.journal is None:
            raise InputError("ratings are kept in a journal. Give the conversation a `journal=`.")
        if self._rated is None:
            raise InputError("there is no decision to rate yet.")
        with Journal(self._transcript.journal) as journal:
            if grade is None:
                return decisions.withdraw(journal, self.run, self._rated)
            return decisions.rate(journal, grade, self.run, self._rated)

    def _continued(self) -> dict[str, Any] | None:
        return {"conversation": (*self.turns,)} if self.turns else None

    async def _take(self, kind: str, text: str, fields: Mapping[str, Any], config: Mapping[str, Any]) -> TaskResult:
        if not text.strip():
            raise InputError("there is nothing to send.")
        name, spend = f"{kind}-{len(self._transcript.statuses) + 1}", self._transcript.spend
        left = None if self._budget_usd is None else max(self._budget_usd - spend.known_usd - spend.assumed_usd, 0)
        with self._transcript.recording() as record:
            orchestrator = Orchestrator(
                self._backend,
                merged(self._config, config),
                agents=self._agents,
                auto={**self._overlay, "mode": self._mode, "main_model": self._model},
                budget_usd=left,
                subscribers=[record, *self._subscribers],
                **self._options,
            )
            async with orchestrator:
                prepared = orchestrator.prepare([Task(name, prompt=text, template=False, **fields)])
                if prepared.is_batched:
                    raise InputError("with `batch: true` a reply can take a day. Chat on a back end without it.")
                result = (await orchestrator.run(prepared)).tasks[name]
        if result.judgement:
            self._rated = name
        return result
