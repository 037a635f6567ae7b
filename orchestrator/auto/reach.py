"""Whether AUTO would choose a task's route, for the views that show the routes of the config."""

import os

from orchestrator.auto.load import load_auto, unaccepted
from orchestrator.auto.rules import Case
from orchestrator.auto.settings import Auto
from orchestrator.core.tasks import Task
from orchestrator.project.root import Project
from orchestrator.routing.router import Router


def auto_of(project: Project) -> Auto | None:
    """Raises `InputError` for settings that a run would refuse."""
    return load_auto(project) if project.settings.auto else None


def auto_models(router: Router, task: Task) -> list[str]:
    """The models that AUTO may start this task on. There are none if it would not judge the task."""
    if not router.judges(task) or not isinstance(case := router.case(task), Case):
        return []
    return list(dict.fromkeys(one.rungs[0].model for one in case.outcomes() if one.rungs))


def auto_note(router: Router) -> str | None:
    """None in MANUAL."""
    auto = router.auto
    if auto is None or auto.settings.mode == "manual":
        return None
    note = "AUTO is on. It picks the route of each task that it judges, and the config's applies without a decision"
    if why := unaccepted(auto):
        return f"{note}. None is made now: {why}"
    if not os.environ.get(auto.service.key, "").strip():
        return f"{note}. None is made where `{auto.service.key}` is not set, as here"
    return note
