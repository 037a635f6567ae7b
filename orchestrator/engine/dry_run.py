"""What a prepared run would do, as plain data with no secret in it."""

from typing import Any

from msgspec.structs import replace

from orchestrator.auto.decisions import describe
from orchestrator.auto.rules import Unjudged
from orchestrator.checks import label
from orchestrator.checks.command import shown
from orchestrator.core.tasks import Task
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.engine.protocols import Judge
from orchestrator.routing.router import Router
from orchestrator.routing.views import ladder_view


def dry_run_view(prepared: PreparedRun) -> dict[str, Any]:
    most_items = prepared.most_items
    tasks = {task.name: _task(prepared, task, most_items.get(task.name)) for task in prepared.tasks}
    callers = [caller for task in tasks.values() for caller in (task, *task["checks"], *task["choices"])]
    used = {route["backend"] for c in callers for route in (*c.get("routes", ()), *c.get("fallbacks", ()))}
    view = {
        "name": prepared.workflow.name,
        "max_calls": sum(task["max_calls"] for task in tasks.values()),
        "concurrency": prepared.concurrency,
        "budget_usd": prepared.budget_usd,
        "backends": {name or "default": b.describe() for name, b in prepared.backends.items() if name in used},
        "tasks": tasks,
        "warnings": _warnings(prepared),
    }
    return dict(prepared.secrets.redact_all(view))


async def preview_view(prepared: PreparedRun, judge: Judge) -> dict[str, Any]:
    """The routes of a run's only task, after AUTO has judged it."""
    (task,), router = prepared.tasks, prepared.policy.current()
    judgement = await judge(task, lambda: task.prompt, router) if router.judges(task) else None
    ladder = router.ladder(task, judgement)
    checkers = [router.ladder(task.checker(index)) for index, check in enumerate(task.checks) if check.agent]
    view = {
        **ladder_view(ladder),
        "checker": ladder_view(checkers[0]) if checkers else None,
        "auto": judgement and describe(judgement, ladder.route(0)),
        "warnings": _warnings(prepared),
    }
    return dict(prepared.secrets.redact_all(view))


def _warnings(prepared: PreparedRun) -> list[str]:
    return list(dict.fromkeys((*prepared.warnings, *prepared.policy.current().notes(prepared.tasks))))


def _task(prepared: PreparedRun, task: Task, most_items: int | None) -> dict[str, Any]:
    router = prepared.policy.current()
    own = ladder_view(router.ladder(task), task.check_first)
    checks = [
        ladder_view(router.ladder(task.checker(index)))
        if check.agent
        else {"kind": check.kind, "check": (check.runs_as or shown(check.command)) if check.command else label(check)}
        for index, check in enumerate(task.checks)
    ]
    checker_calls = sum(check.get("max_attempts", 0) for check in checks)
    checker_calls += sum(check.agree - 1 for check in task.checks if check.agree)
    choices = [ladder_view(router.ladder(replace(task, agent=name)), task.check_first) for name in task.choose_from]
    attempts = max(ladder["max_attempts"] for ladder in (own, *choices))
    calls = attempts + (attempts + task.check_first) * checker_calls
    return {
        "needs": task.needs,
        "after": task.after,
        **own,
        "auto": _judged(router, task),
        "checks": checks,
        "items": prepared.sizes.get(task.name),
        # What only the run can tell.
        "max_items": most_items,
        "listed_by": task.listed_by,
        "follows": task.follows,
        "when": task.when,
        "choices": choices,
        "match_top": task.match_top,
        "workspace": task.workspace or "shared",
        "setup": task.setup and shown(task.setup),
        "allow": task.allow,
        "attach": task.attached,
        "pauses": bool(task.approval or task.checkpoints),
        "max_calls": calls * (1 if most_items is None else most_items),
    }


def _judged(router: Router, task: Task) -> dict[str, Any] | None:
    """What AUTO would ask about a task, where, and the models that it could choose. None if it would not ask."""
    if not router.judges(task):
        return None
    case = router.case(task)
    if isinstance(case, Unjudged):
        return None
    models = dict.fromkeys(one.model for judgement in case.outcomes() for one in judgement.rungs)
    return {"questions": case.questions, "models": list(models), "endpoint": case.auto.service.endpoint}
