"""Routing that follows the config and the settings while a run is in progress."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from orchestrator.core.errors import InputError
from orchestrator.core.tasks import Agent
from orchestrator.project.gsd_config import load_config
from orchestrator.project.root import Project
from orchestrator.project.routers import build_router
from orchestrator.routing.router import Router, Target

if TYPE_CHECKING:
    from orchestrator.auto.settings import Auto


def auto_overlay(auto: bool | Mapping[str, Any] | None) -> Mapping[str, Any]:
    """An `auto=` argument as keys of `[auto]`. None leaves everything to the project."""
    if isinstance(auto, bool):
        return {"mode": "auto" if auto else "manual"}
    if not isinstance(auto, Mapping | None):
        raise InputError(f"auto must be True, False or a mapping with the keys of [auto], not {auto!r}.")
    return auto or {}


class ConfigWatcher:
    """The router for the config, and for the settings' `[auto]`, as they are now. `auto` is laid over the latter.

    A file that is broken at the start raises `InputError`, and the first warnings are the caller's to show.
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
        auto: Mapping[str, Any] = {},
    ) -> None:
        self._project, self._overlay, self._auto_overlay, self._warn = project, overlay, auto, warn
        self._path = str(project.config_path) if project else ""
        self._settings_path = str(project.settings_path) if project else ""
        self._build = partial(build_router, project, agents=agents, targets=targets, escalate=escalate)
        # Stamped before they are read, so that an edit in between is seen at the next call.
        self._stamp, self._settings_stamp = _stat(self._path), _stat(self._settings_path)
        wanted = auto or (project and (project.settings.auto or project.fixed_auto))
        self._router = self._build(load_config(project, overlay), auto=self._load_auto() if wanted else None)

    def current(self) -> Router:
        """The same object until a file changes."""
        if self._path:
            if (stamp := _stat(self._path)) != self._stamp:
                self._stamp = stamp
                self._reload()
            if (stamp := _stat(self._settings_path)) != self._settings_stamp:
                self._settings_stamp = stamp
                self._reload_auto()
        return self._router

    def _reload(self) -> None:
        last, build = self._router.config, partial(self._build, auto=self._router.auto)
        try:
            config = load_config(self._project, self._overlay)
            # An editor or a checkout that removes the file for a moment must not lift the kill-switch.
            if not last.escalate_on_failure and (self._stamp is None or _stat(self._path) is None):
                raise InputError(f"{self._path} is gone.")
        except InputError as error:
            if last.held is None:
                self._router = build(last.killed(f"escalations are held until {self._path} can be read again"))
                self._warn(f"{error} Keeping the last good config, and holding escalations until it is mended.")
            return
        self._router = build(config)
        for warning in self._router.config.warnings:
            if warning not in last.warnings:
                self._warn(warning)

    def _load_auto(self) -> "Auto":
        from orchestrator.auto.load import load_auto

        return load_auto(self._project, self._auto_overlay)

    def _reload_auto(self) -> None:
        from orchestrator.auto.load import main_lock, unaccepted

        last = self._router.auto
        try:
            auto: Auto | None = self._load_auto()
        except InputError as error:
            # The edit may have been meant to turn AUTO off, and what has been sent cannot be taken back.
            auto = last and replace(last, settings=replace(last.settings, mode="manual"))
            self._warn(f"{error} Routing is MANUAL until it is mended.")
        if auto != last:
            self._router = self._build(self._router.config, auto=auto)
            if auto and auto.settings.mode == "auto" and (why := main_lock(self._project, auto) or unaccepted(auto)):
                self._warn(f"AUTO: {why}.")


def _stat(path: str) -> tuple[int, ...] | None:
    try:
        stat = os.stat(path) if path else None  # noqa: PTH116 (a Path would double the cost)
    except OSError:
        return None
    return stat and (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
