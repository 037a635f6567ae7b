"""The kill-switch, thrown without editing anyone's config file."""

from orchestrator.engine.config_watcher import ConfigWatcher
from orchestrator.project.root import Project
from orchestrator.project.routers import build_router
from orchestrator.routing.router import Router


def killed(router: Router, project: Project | None) -> Router:
    return build_router(project, router.config.killed(), router.agents, router.targets, router.escalate, router.auto)


class Switch(ConfigWatcher):
    """Answers as `policy` does, or with `thrown` while that is set."""

    def __init__(self, policy: ConfigWatcher, thrown: Router | None = None) -> None:
        self.policy, self.thrown = policy, thrown

    def current(self) -> Router:
        return self.thrown or self.policy.current()
