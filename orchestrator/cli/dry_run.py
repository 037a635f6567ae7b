"""`--dry-run`: everything that a run would call, and how often at most."""

from collections.abc import Iterator
from typing import Any

from orchestrator.checks import label
from orchestrator.checks.command import shown
from orchestrator.cli.decisions import judged_line, judged_view
from orchestrator.cli.format import counted, dollars, plain, print_json, warn
from orchestrator.cli.summary import rung
from orchestrator.core.steps import CHECK_FIRST
from orchestrator.core.tasks import Task
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.routing.views import ladder_view


def print_dry_run(plan: PreparedRun, as_json: bool, mermaid: bool) -> None:
    notes = plan.policy.current().notes(plan.tasks)
    for warning in dict.fromkeys((*plan.warnings, *notes)):
        warn(warning)
    view = plan.secrets.redact_all(dry_run_view(plan))
    if as_json:
        print_json(view)
    else:
        print(plain("\n".join(_mermaid(view) if mermaid else _lines(view))))


def dry_run_view(plan: PreparedRun) -> dict[str, Any]:
    tasks = {task.name: _task(plan, task) for task in plan.tasks}
    callers = [caller for task in tasks.values() for caller in (task, *task["checks"])]
    used = {route["backend"] for c in callers for route in (*c.get("routes", ()), *c.get("fallbacks", ()))}
    return {
        "name": plan.workflow.name,
        "max_calls": sum(task["max_calls"] for task in tasks.values()),
        "concurrency": plan.concurrency,
        "budget_usd": plan.budget_usd,
        "backends": {name or "default": b.describe() for name, b in plan.backends.items() if name in used},
        "tasks": tasks,
    }


def _task(plan: PreparedRun, task: Task) -> dict[str, Any]:
    router = plan.policy.current()
    own = ladder_view(router.ladder(task), task.check_first)
    checks = [
        ladder_view(router.ladder(task.checker(index)))
        if check.agent
        else {"kind": check.kind, "check": shown(check.command) if check.command else label(check)}
        for index, check in enumerate(task.checks)
    ]
    checker_calls = sum(check.get("max_attempts", 0) for check in checks)
    calls = own["max_attempts"] + (own["max_attempts"] + task.check_first) * checker_calls
    items = plan.sizes.get(task.name)
    return {
        "needs": task.needs,
        "after": task.after,
        **own,
        "auto": judged_view(router, task),
        "checks": checks,
        "items": items,
        "workspace": task.workspace or "shared",
        "setup": task.setup and shown(task.setup),
        "allow": task.allow,
        "pauses": bool(task.approval or task.checkpoints),
        "max_calls": calls * (1 if items is None else items),
    }


def _ladder(routes: list[dict[str, Any]]) -> str:
    return " → ".join(
        "checks only"
        if route["rule"] == CHECK_FIRST.rule
        else rung(route["model"], route["effort"]) + (f" on {route['backend']}" if route["backend"] else "")
        for route in routes
    )


def _lines(view: dict[str, Any]) -> Iterator[str]:
    for name, task in view["tasks"].items():
        facts = [
            task["items"] is not None and f"{task['items']:,} items",
            task["needs"] and f"needs {', '.join(task['needs'])}",
            task["after"] and f"after {', '.join(task['after'])}",
            task["workspace"] == "worktree" and "in a worktree",
            task["pauses"] and "pauses for a person",
        ]
        yield f"{name} ({'; '.join([task['agent'], *(str(fact) for fact in facts if fact)])})"
        if task["auto"]:
            yield f"  auto    {judged_line(task['auto'])}"
        yield f"  models  {_ladder(task['routes'])}  [{', '.join(dict.fromkeys(r['rule'] for r in task['routes']))}]"
        if task["fallbacks"]:
            yield f"  on a limit  {_ladder(task['fallbacks'])}"
        if task["setup"]:
            yield f"  setup   {task['setup']}"
        if task["allow"]:
            yield f"  allow   {', '.join(task['allow'])}"
        for check in task["checks"]:
            what = f"agent {check['agent']}: {_ladder(check['routes'])}" if "agent" in check else check["check"]
            yield f"  check   {'$ ' * (check.get('kind') == 'command')}{what}"
    yield ""
    yield from (f"Back end {name}: {description}" for name, description in view["backends"].items())
    budget = "no budget" if view["budget_usd"] is None else f"a budget of {dollars(view['budget_usd'])}"
    calls, at_once = counted(view["max_calls"], "call"), counted(view["concurrency"], "task")
    yield f"At most {calls}, {at_once} at once, {budget}. Nothing was run."


def _mermaid(view: dict[str, Any]) -> Iterator[str]:
    def text(words: str) -> str:
        return "".join(c if c.isalnum() or c in " -_./→×" else f"#{ord(c)};" for c in words)

    ids = {name: f"t{number}" for number, name in enumerate(view["tasks"])}
    yield "flowchart TD"
    for name, task in view["tasks"].items():
        title = name if task["items"] is None else f"{name} × {task['items']}"
        yield f'  {ids[name]}["{text(title)}<br>{text(_ladder(task["routes"]))}"]'
        yield from (f"  {ids[need]} --> {ids[name]}" for need in task["needs"])
        yield from (f"  {ids[earlier]} -.-> {ids[name]}" for earlier in task["after"])
