"""Refusing, before a run, each use of `batch: true` that cannot work."""

from orchestrator.core.errors import InputError
from orchestrator.core.routes import Route
from orchestrator.core.tasks import Rung, Task
from orchestrator.engine.prepared_run import PreparedRun

_TIERS = ("service_tier", "speed")


def check_batch_route(prepared: PreparedRun, task: Task, caller: Task, route: Route) -> None:
    """`caller` is the task or one of its checkers, and `route` goes to a back end with `batch: true`."""
    spec = prepared.specs[route.backend]
    rung = caller.ladder[route.rung] if caller.ladder and route.rung is not None else None
    params = {**spec.params, **(rung.params or {} if isinstance(rung, Rung) else {})}
    if prepared.options.temporal:
        problem = "does not work on Temporal. Run without --temporal: a batch goes on when this process has ended"
    elif task.workspace == "worktree":
        problem = "does not work for a task in a worktree. Give this task a back end without it"
    elif isinstance(rung, Rung) and rung.headers:
        problem = "sends many calls as one request, so a rung cannot have `headers`. Give them to the back end"
    elif name := next((name for name in _TIERS if params.get(name) not in (None, "auto")), None):
        problem = f"is a tier of service itself, so `params` cannot set `{name}`. Remove one of them"
    else:
        return
    raise InputError(f"task '{task.name}': `batch: true` {problem}.", at=("tasks", task.name))
