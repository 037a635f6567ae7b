"""Refusing a `match_top`, `confidence` or `agree` that could not work on the task's routes and back ends."""

from collections.abc import Mapping
from typing import Any

from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.core.routes import Route
from orchestrator.core.tasks import SIGNALS, Task
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.routing.router import Router
from orchestrator.sampling.item_policy import rungs_of


def check_signal_routes(prepared: PreparedRun, task: Task) -> None:
    router, at = prepared.policy.current(), ("tasks", task.name)
    ladder = router.ladder(task)
    backends = {route.backend for route in (*ladder.routes, *ladder.fallbacks)}
    if task.workspace == "worktree" or any(prepared.backends[name].edits_files for name in backends):
        key = "match_top" if task.match_top else next(check.kind for check in task.checks if check.kind in SIGNALS)
        why = f"`{key}` judges replies, and this task's agent edits files. Check its work with tests, or use an API"
        raise InputError(f"task '{task.name}': {why}.", at=(*at, "match_top" if task.match_top else "checks"))
    models = [*(rung.model for rung in task.ladder or ()), *ladder.models]
    for index, check in enumerate(task.checks):
        for route in (*ladder.routes, *ladder.fallbacks) if check.agree else ():
            params = _params(prepared, task, route)
            if key := "temperature" if params.get("temperature") == 0 else params.get("seed") is not None and "seed":
                why = f"at `{key}: {params[key]}` a model agrees with itself, so `agree` would pass any answer"
                raise InputError(f"task '{task.name}': {why}. Remove the {key}.", at=(*at, "checks", index))
        for model in check.confidence if isinstance(check.confidence, Mapping) and not ladder.disabled else ():
            if model not in models:
                hint = did_you_mean(model, models)
                raise InputError(f"task '{task.name}' has no rung '{model}'.{hint}", at=(*at, "checks", index))
    if task.match_top and (lack := _why_no_ladder(router, task)):
        raise InputError(f"task '{task.name}': `match_top` {lack}.", at=(*at, "match_top"))


def _params(prepared: PreparedRun, task: Task, route: Route) -> dict[str, Any]:
    spec = prepared.specs.get(route.backend)
    own = task.ladder[route.rung].params if task.ladder and route.rung is not None else None
    return ({"temperature": spec.temperature, **spec.params} if spec else {}) | dict(own or {})


def _why_no_ladder(router: Router, task: Task) -> str | None:
    ladder, written = router.ladder(task), len(task.ladder or ())
    if not router.config.escalate_on_failure and written != 1 and not task.model:
        # The batch pauses, as it would if the kill-switch were thrown later.
        return None
    if ladder.disabled and written > 1:
        return f"needs its last rung, and {ladder.disabled}"
    if ladder.max_escalations < written - 1:
        return f"needs its last rung, and `max_escalations` of {ladder.max_escalations} stops short of it"
    if task.model or len({(route.model, route.effort, route.backend) for route in rungs_of(task, ladder)}) < 2:
        return "needs a ladder of two models or more, such as `ladder: [small, large]`"
    return None
