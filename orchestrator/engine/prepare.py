"""From a workflow to a plan. Whatever can be known to be wrong is refused here, before anything is spent."""

import math
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from orchestrator.auto.judge import AutoJudge
from orchestrator.backends.choice import choose_backends
from orchestrator.checks import verify_check
from orchestrator.core.budget import price_advice
from orchestrator.core.calls import Backend
from orchestrator.core.errors import InputError, NotReadyError
from orchestrator.core.events import Options
from orchestrator.core.routes import Route
from orchestrator.core.secrets import Secrets
from orchestrator.core.tasks import Task
from orchestrator.core.workflows import Workflow
from orchestrator.engine.config_watcher import ConfigWatcher, auto_overlay
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.engine.retries import Retries
from orchestrator.project.agents import Agents
from orchestrator.project.prices import Prices
from orchestrator.project.root import Project
from orchestrator.project.settings import Price
from orchestrator.routing.router import Target
from orchestrator.workflow.validate import prepare_tasks

_WORKTREE_KEYS = ("setup", "keep_edits", "protected")


def prepare_run(
    workflow: Workflow,
    options: Options,
    cwd: str,
    project: Project | None,
    *,
    given: Mapping[str | None, Backend] = {},
    prices: Mapping[str, Price] = {},
    retries: Retries | None = None,
    now: Callable[[], float] = time.time,
    ready: bool = True,
    auto: bool | Mapping[str, Any] | None = None,
    stand_in: Callable[[Backend], Backend] | None = None,
) -> PreparedRun:
    """`given` are back ends built by the caller, with the default under None.

    Without `ready`, this machine need not have the programs and keys: their lack is a warning.
    `auto` turns AUTO on or off whatever the settings say, or gives keys of `[auto]` to lay over theirs.
    `stand_in` replaces each back end that is built from a spec.
    """
    with _located(workflow):
        _check_limits(workflow, options)
        agents = Agents(project, workflow.agents)
        warnings = list(workflow.warnings)
        tasks, sizes = prepare_tasks(workflow, agents, cwd, options.limit, warnings.append)
        if options.allow:
            tasks = [replace(task, allow=(*task.allow, *options.allow)) for task in tasks]
        shapes = _shapes(tasks)
        callers = [caller for task in shapes for caller in callers_of(task)]
        backends, specs = choose_backends(workflow, options.backend, callers, project, given)
        if stand_in:
            # The default back end also goes by its name, and stays one object under both.
            swapped = {id(backends[name]): stand_in(backends[name]) for name in specs}
            backends = {name: swapped.get(id(backend), backend) for name, backend in backends.items()}
        targets = {name: Target(b.runtime, specs[name].models if name in specs else ()) for name, b in backends.items()}
        warnings += agents.warnings()
        policy = ConfigWatcher(
            project, workflow.config, agents, targets, options.escalate, warnings.append, auto_overlay(auto)
        )
        warnings += policy.current().config.warnings
        plan = PreparedRun(
            workflow,
            options,
            tasks,
            sizes,
            cwd,
            project,
            policy,
            backends,
            specs,
            Prices(project.settings.prices if project else {}, prices),
            Secrets({}, [spec.api_key_env for spec in specs.values() if spec.api_key_env]),
            warnings,
            retries or Retries(),
            now,
        )
        plan.judge = AutoJudge(policy.current, plan.prices, plan.secrets)
        _choose_workspaces(plan, shapes)
        _check_routes(plan, shapes, ready)
        return plan


def routes_of(plan: PreparedRun, caller: Task) -> tuple[Route, ...]:
    """Every route that a task or a checker could take under the config as it is now."""
    ladder = plan.policy.current().ladder(caller)
    return (*ladder.routes, *ladder.fallbacks)


@contextmanager
def _located(workflow: Workflow) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if not (workflow.locate and error.at):
            raise
        raise InputError(f"{workflow.locate(error.at)}: {error}") from None


def _check_limits(workflow: Workflow, options: Options) -> None:
    if options.remote and not options.temporal:
        raise InputError("--remote works only with --temporal, whose workers share that git remote.")
    for name, least in (("concurrency", 1), ("budget_usd", 0), ("deadline", 1e-9), ("limit", 0)):
        for value in (getattr(options, name), getattr(workflow, name, None)):
            if value is not None and not (isinstance(value, int | float) and least <= value < math.inf):
                bound = "above 0" if name == "deadline" else f"{least} or more"
                raise InputError(f"{name} must be a number, {bound}, not {value!r}.", at=(name,))


def _shapes(tasks: Sequence[Task]) -> list[Task]:
    """One of each set of tasks that are routed and checked alike: a large workflow has few."""
    shapes: dict[object, Task] = {}
    for t in tasks:
        routing = (t.agent, t.backend, t.tier, t.model, t.effort, id(t.ladder), t.trial, *(t.extras or ()))
        place = (id(t.env), t.workspace, t.keep_edits, not t.setup, not t.protected)
        shapes.setdefault((routing, place, id(t.checks), t.budget_usd), t)
    return list(shapes.values())


def callers_of(task: Task) -> list[Task]:
    """The task and its checker agents."""
    return [task, *(task.checker(index) for index, check in enumerate(task.checks) if check.agent)]


def _choose_workspaces(plan: PreparedRun, shapes: Sequence[Task]) -> None:
    coding = any(backend.edits_files for backend in plan.backends.values())
    if not (coding or any(task.workspace == "worktree" or _worktree_key(task) for task in shapes)):
        return
    from orchestrator.git.pool import check_repository, in_repository

    repository = in_repository(plan.cwd)

    def settled(task: Task) -> Task:
        edits = task.workspace is None and any(plan.backends[r.backend].edits_files for r in routes_of(plan, task))
        if edits and repository:
            return replace(task, workspace="worktree")
        if task.workspace != "worktree" and (key := _worktree_key(task)):
            advice = "Set `workspace: worktree`" if repository else "Run it in a git repository"
            raise InputError(f"`{key}` works only in a worktree. {advice}.", at=("tasks", task.name, key))
        return task

    plan.tasks = [settled(task) for task in plan.tasks]
    if isolated := [task for task in plan.tasks if task.workspace == "worktree"]:
        plan.worktrees = True
        plan.warnings += check_repository(plan.cwd, isolated)


def _worktree_key(task: Task) -> str | None:
    return next((key for key in _WORKTREE_KEYS if getattr(task, key)), None)


def _check_routes(plan: PreparedRun, shapes: Sequence[Task], ready: bool) -> None:
    @contextmanager
    def checking(*at: str | int) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if ready or not isinstance(error, NotReadyError):
                raise InputError(str(error), at=error.at or at) from None
            # Temporal's workers check their own machines.
            if not plan.options.temporal:
                plan.warnings.append(str(error))

    used: dict[str | None, dict[Route, Task]] = {}
    for task in shapes:
        ordinary = (route for caller in callers_of(task) for route in routes_of(plan, caller))
        for route in dict.fromkeys((*ordinary, *_judged_routes(plan, task))):
            used.setdefault(route.backend, {}).setdefault(route, task)
            _check_price(plan, route, task)
        for index, check in enumerate(task.checks):
            # A `setup` command may be what installs a check's program.
            if not check.agent and not (task.setup and check.command):
                with checking("tasks", task.name, "checks", index):
                    verify_check(check, plan.cwd)
    for name, routes in used.items():
        with checking(*(("backend",) if name is None else ("tasks", next(iter(routes.values())).name))):
            plan.backends[name].check(list(routes), plan.cwd)


def _judged_routes(plan: PreparedRun, task: Task) -> Iterator[Route]:
    """Every route that AUTO could give a task. Refuses an explicit choice that cannot be had."""
    router = plan.policy.current()
    if router.auto is None or router.auto.settings.mode == "manual":
        return
    from orchestrator.auto.load import unaccepted
    from orchestrator.auto.rules import Unjudged

    case, service, notes = router.case(task), router.auto.service, []
    if not isinstance(case, Unjudged):
        yield from (route for judgement in case.outcomes() for route in router.ladder(task, judgement).routes)
        if reason := unaccepted(router.auto):
            notes.append(reason)
        elif not (plan.options.temporal or os.environ.get(service.key, "").strip()):
            notes.append(f"{service.key} is not set, so tasks take their ordinary routes")
        budgeted = (plan.budget_usd, task.budget_usd) != (None, None)
        if budgeted and not plan.prices.of_service(router.auto).knows(service.model):
            notes.append(
                f"{service.model} has no price under [prices], so the budget counts only costs that it reports"
            )
    elif case.fault:
        raise InputError(f"task '{task.name}': {case.reason}.", at=("tasks", task.name))
    elif case.warns:
        notes.append(case.reason)
    plan.warnings += (warning for note in notes if (warning := f"AUTO: {note}.") not in plan.warnings)


def _check_price(plan: PreparedRun, route: Route, task: Task) -> None:
    backend, prices = plan.backends[route.backend], plan.prices.of_backend(plan.specs.get(route.backend))
    advice = price_advice(route.model)
    if plan.prices.is_own(route.model) and not prices.is_own(route.model):
        advice = (
            f"the price of '{route.model}' in orchestrator.toml is far below what a vendor charges, so it does not "
            "count for calls to one. Correct it, or give a server of your own a `base_url`."
        )
        if advice not in plan.warnings:
            plan.warnings.append(advice)
    if plan.budget_usd is None and task.budget_usd is None:
        return
    priced = prices.per_call(route.model) is not None
    if not (priced or backend.reports_cost or (backend.reports_usage and prices.knows(route.model))):
        at = ("budget_usd",) if task.budget_usd is None else ("tasks", task.name)
        raise InputError(f"a budget cannot be kept: {advice}", at=at)
