"""Routing that follows the config file while a run is in progress."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from orchestrator.core.errors import InputError
from orchestrator.core.tasks import Agent, Effort
from orchestrator.project.catalog import load_catalog
from orchestrator.project.config import load_config
from orchestrator.project.root import Project
from orchestrator.routing.config import Config
from orchestrator.routing.efforts import EFFORTS, HIGHEST_AUTOMATIC
from orchestrator.routing.router import Router, Target


def build_router(
    project: Project | None,
    config: Config,
    agents: Mapping[str, Agent],
    targets: Mapping[str | None, Target] = {},
    escalate: bool = False,
) -> Router:
    """A router with the project's own models and effort cap."""
    catalog = load_catalog(project.settings if project else None)
    return Router(config, catalog, agents, targets, escalate, _effort_cap(project) if project else HIGHEST_AUTOMATIC)


def _effort_cap(project: Project) -> Effort:
    cap: Effort = project.settings.auto.get("effort_cap", HIGHEST_AUTOMATIC)
    if cap not in EFFORTS:
        raise InputError(f"{project.settings_path}: [auto]: effort_cap must be one of {', '.join(EFFORTS)}.")
    return cap


class LivePolicy:
    """The router for the config as it is now.

    A config that is broken at the start raises `InputError`, and its warnings are the caller's to show.
    `warn` hears only of what later edits bring.
    """

    def __init__(
        self,
        project: Project | None,
        overlay: Mapping[str, Any],
        agents: Mapping[str, Agent],
        targets: Mapping[str | None, Target],
        escalate: bool,
        warn: Callable[[str], None],
    ) -> None:
        self._project, self._overlay, self._warn = project, overlay, warn
        self._path = str(project.config_path) if project else None
        self._build = partial(build_router, project, agents=agents, targets=targets, escalate=escalate)
        # Stamped before it is read, so that an edit in between is seen at the next call.
        self._stamp = self._stat()
        self._router = self._build(load_config(project, overlay))

    def current(self) -> Router:
        """The same object until the file changes."""
        if self._path and (stamp := self._stat()) != self._stamp:
            self._stamp = stamp
            self._reload()
        return self._router

    def _stat(self) -> tuple[int, ...] | None:
        try:
            stat = os.stat(self._path) if self._path else None  # noqa: PTH116 (a Path would double the cost)
        except OSError:
            return None
        return stat and (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)

    def _reload(self) -> None:
        last = self._router.config
        try:
            config = load_config(self._project, self._overlay)
            # An editor or a checkout that removes the file for a moment must not lift the kill-switch.
            if not last.escalate_on_failure and (self._stamp is None or self._stat() is None):
                raise InputError(f"{self._path} is gone.")
        except InputError as error:
            if last.held is None:
                self._router = self._build(last.killed(f"escalations are held until {self._path} can be read again"))
                self._warn(f"{error} Keeping the last good config, and holding escalations until it is mended.")
            return
        self._router = self._build(config)
        for warning in self._router.config.warnings:
            if warning not in last.warnings:
                self._warn(warning)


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
