"""Asking the resolver about one agent, outside a run."""

import os
import warnings
from typing import TYPE_CHECKING

from orchestrator.core.routes import Ladder
from orchestrator.core.tasks import Agent, Task
from orchestrator.project.agents import Agents
from orchestrator.project.gsd_config import load_config
from orchestrator.project.root import Project
from orchestrator.project.routers import build_router
from orchestrator.routing.router import Router

if TYPE_CHECKING:
    from orchestrator.auto.settings import Auto


def resolve_agent(
    project: Project, agent: str, escalate: bool = False, auto: "Auto | None" = None
) -> tuple[Router, Ladder]:
    """The ladder of an agent, which need not exist: GSD answers for any name."""
    agents = Agents(project)
    if agent not in agents:
        agents = Agents(project, {agent: Agent(agent)})
    router = build_router(project, load_config(project), agents, escalate=escalate, auto=auto)
    return router, router.ladder(Task(agent, agent))


def resolve_model_for_tier(cwd: str | os.PathLike[str], agent: str, attempt: int | None = 0) -> str:
    """The model for an agent's attempt, by the config of the project that holds `cwd`.

    A broken config raises `InputError`, and a doubtful one gives a `UserWarning`.
    """
    router, ladder = resolve_agent(Project.find(cwd), agent)
    for warning in router.config.warnings:
        warnings.warn(warning, stacklevel=2)
    return ladder.route(max(attempt or 0, 0)).model
