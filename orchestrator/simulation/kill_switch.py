"""The kill-switch, thrown without editing anyone's config file."""

from orchestrator.engine.protocols import PolicySource
from orchestrator.project.root import Project
from orchestrator.project.routers import build_router
from orchestrator.routing.router import Router


def killed(router: Router, project: Project | None) -> Router:
    return build_router(project, router.config.killed(), router.agents, router.targets, router.escalate, router.auto)


class Overridden:
    """A `PolicySource` that answers with `router` while that is set, and else as `source` does."""

    def __init__(self, source: PolicySource, router: Router | None = None) -> None:
        self.source, self.router = source, router

    def current(self) -> Router:
        return self.router or self.source.current()
