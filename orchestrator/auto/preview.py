"""Asking the decision service outside a run. Nothing is bound or recorded."""

import os
from collections.abc import Mapping
from contextlib import aclosing
from typing import Any

from msgspec import Struct

from orchestrator.auto.decisions import Decision, describe
from orchestrator.auto.judge import AutoJudge
from orchestrator.auto.load import load_auto
from orchestrator.auto.rules import Unjudged
from orchestrator.auto.service import Clients, DecisionService
from orchestrator.auto.states import state_of
from orchestrator.core.errors import InputError
from orchestrator.core.judgements import LABELS
from orchestrator.core.secrets import Secrets
from orchestrator.core.tasks import DEFAULT_AGENT, Agent, Task
from orchestrator.project.agents import Agents
from orchestrator.project.gsd_config import load_config
from orchestrator.project.prices import Prices
from orchestrator.project.root import Project
from orchestrator.project.routers import build_router

SAMPLE = "Put these words in alphabetical order: pear, apple, fig."


class Connection(Struct, frozen=True):
    """`reason` says why the service gave no valid answer."""

    ok: bool
    reason: str | None
    service: str
    endpoint: str
    model: str
    seconds: float
    cost_usd: float | None


async def preview(project: Project, task: Task, overlay: Mapping[str, Any] = {}) -> Decision:
    """The route that a task would get. Its prompt is not a template. `overlay` is laid over `[auto]`."""
    if not task.prompt.strip():
        raise InputError("there is no text to judge. Give the task's prompt.")
    router = build_router(project, load_config(project), Agents(project), auto=load_auto(project, overlay))
    if router.auto and isinstance(case := router.case(task), Unjudged) and case.fault:
        raise InputError(f"{case.reason}.")
    prices, secrets, clients = Prices(project.settings.prices), Secrets(os.environ), Clients()
    async with aclosing(DecisionService(prices, secrets, clients)):
        judgement = await AutoJudge(lambda: router, prices, secrets, clients)(task, lambda: task.prompt, router)
    return describe(judgement, router.ladder(task, judgement).route(0))


async def check_connection(project: Project, overlay: Mapping[str, Any] = {}) -> Connection:
    """Send a fixed sample, whatever the mode, and nothing of the project's. `overlay` is laid over `[auto]`."""
    auto, secrets = load_auto(project, overlay), Secrets(os.environ)
    async with aclosing(DecisionService(Prices(project.settings.prices), secrets)) as service:
        asked = await service.ask(auto, state_of(SAMPLE, Agent(DEFAULT_AGENT), auto.preset, secrets), tuple(LABELS))
    where = (auto.settings.service, auto.service.endpoint, auto.service.model)
    return Connection(bool(asked.answers), asked.reason, *where, asked.seconds, asked.cost_usd)
