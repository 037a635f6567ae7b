"""A project's router, and the back end that its config picks."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from orchestrator.core.errors import InputError
from orchestrator.core.tasks import Agent, Effort
from orchestrator.project.catalog import load_catalog
from orchestrator.project.gsd_config import load_config
from orchestrator.project.root import Project
from orchestrator.project.settings import convert_table
from orchestrator.routing.config import RoutingConfig
from orchestrator.routing.efforts import HIGHEST_AUTOMATIC
from orchestrator.routing.router import Router, Target

if TYPE_CHECKING:
    from orchestrator.auto.settings import Auto


def build_router(
    project: Project | None,
    config: RoutingConfig,
    agents: Mapping[str, Agent],
    targets: Mapping[str | None, Target] = {},
    escalate: bool = False,
    auto: "Auto | None" = None,
) -> Router:
    """A router with the project's own models and effort cap. Without `auto` it judges nothing."""
    catalog = load_catalog(project.settings if project else None)
    cap = auto.settings.effort_cap if auto else _effort_cap(project)
    return Router(config, catalog, agents, targets, escalate, cap, auto)


class _EffortCap(Struct):
    """The one key of `[auto]` that `resolve` needs, so that it does not load the rest of AUTO."""

    effort_cap: Effort = HIGHEST_AUTOMATIC


def _effort_cap(project: Project | None) -> Effort:
    if not (project and project.settings.auto):
        return HIGHEST_AUTOMATIC
    return convert_table(project.settings.auto, _EffortCap, f"{project.settings_path}: [auto]").effort_cap


def default_backend(project: Project | None, overlay: Mapping[str, Any]) -> str:
    """The back end type that the config's `runtime` picks. Ask only when a task names none: it may be an error."""
    catalog = load_catalog()
    runtime = load_config(project, overlay).runtime or catalog.home
    backend = catalog.runtime(runtime).backend
    if backend is None:
        served = ", ".join(name for name, known in catalog.runtimes.items() if known.backend)
        raise InputError(
            f"the config's runtime '{runtime}' has no back end of its own. "
            f"Name a `backend` in the workflow, or set `runtime` to one of {served}."
        )
    return backend
