"""From a workflow to a prepared run. Whatever can be known to be wrong is refused here, before anything is spent."""

import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from operator import attrgetter
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.backends.choice import choose_backends
from orchestrator.backends.extras import headers_in, typed_values, variables_in
from orchestrator.checks import verify_check
from orchestrator.core.budget import price_advice
from orchestrator.core.calls import Backend
from orchestrator.core.errors import InputError, NotReadyError
from orchestrator.core.events import Options
from orchestrator.core.routes import Route
from orchestrator.core.secrets import Secrets
from orchestrator.core.tasks import SIGNALS, Task
from orchestrator.core.waits import ANY_OUTAGE
from orchestrator.core.workflows import Workflow
from orchestrator.engine.backend_pool import BackendPool
from orchestrator.engine.batch_routes import check_batch_route
from orchestrator.engine.config_watcher import ConfigWatcher, auto_overlay
from orchestrator.engine.extras_checks import check_extras, ignored_limit
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.engine.protocols import Clock
from orchestrator.engine.signal_routes import check_signal_routes
from orchestrator.project.agents import Agents
from orchestrator.project.prices import Prices
from orchestrator.project.root import Project
from orchestrator.project.settings import Price
from orchestrator.routing.router import Router, Target
from orchestrator.workflow.items import read_items
from orchestrator.workflow.pinned_items import PinnedGlob
from orchestrator.workflow.validate import prepare_tasks

_ONE_INPUT = re.compile(r"\{\{\s*inputs\.(\w+)\s*\}\}")
_WORKTREE_KEYS = ("setup", "keep_edits", "protected", "removable_tests", "ignore_failures", "branch")
# Tasks are routed and checked alike if they have equal values for the first keys, the same objects for the second,
# the same worktree keys set, and the same extensions.
_VALUE_KEYS = (
    *("agent", "backend", "tier", "model", "effort"),
    *("trial", "match_top", "workspace", "budget_usd", "max_tokens"),
)
_OBJECT_KEYS = ("ladder", "choose_from", "env", "checks")
_values_of, _objects_of, _worktree_of = (attrgetter(*keys) for keys in (_VALUE_KEYS, _OBJECT_KEYS, _WORKTREE_KEYS))
_settings_of = attrgetter(*_VALUE_KEYS, *_OBJECT_KEYS, *_WORKTREE_KEYS, "extras")


class Setup(Struct):
    """What an `Orchestrator` brings to each of its runs. `given` are back ends that the user built, by name.

    `auto` turns AUTO on or off whatever the settings say, or gives keys of `[auto]` to lay over theirs.
    """

    pool: BackendPool
    clock: Clock
    given: Mapping[str | None, Backend] = {}
    prices: Mapping[str, Price] = {}
    auto: bool | Mapping[str, Any] | None = None
    outlast: float = 0.0


def prepare_run(
    workflow: Workflow, options: Options, cwd: str, project: Project | None, setup: Setup, ready: bool = True
) -> PreparedRun:
    """Without `ready`, this machine need not have the programs and keys: their lack is a warning."""
    with _located(workflow):
        check_limits(options, workflow)
        agents = Agents(project, workflow.agents)
        warnings = list(workflow.warnings)
        tasks, sizes = prepare_tasks(workflow, agents, cwd, options.limit, warnings.append)
        if options.allow:
            tasks = [replace(task, allow=(*task.allow, *options.allow)) for task in tasks]
        distinct = _distinct(tasks)
        callers = [caller for task in distinct for caller in callers_of(task)]
        build = partial(setup.pool.built, cwd=cwd)
        backends, specs = choose_backends(workflow, options.backend, callers, project, setup.given, build)
        targets = {name: Target(b.runtime, specs[name].models if name in specs else ()) for name, b in backends.items()}
        warnings += agents.warnings()
        policy = ConfigWatcher(
            project, workflow.config, agents, targets, options.escalate, warnings.append, auto_overlay(setup.auto)
        )
        warnings += policy.current().config.warnings
        prepared = PreparedRun(
            workflow,
            options,
            tasks,
            sizes,
            lambda task: read_items(task, workflow, cwd, options.limit),
            cwd,
            policy,
            setup.clock,
            _secrets(workflow, project, policy.current(), tasks, distinct),
            Prices(project.settings.prices if project else {}, setup.prices),
            warnings,
            project,
            backends,
            specs,
            ANY_OUTAGE if options.wait else setup.outlast,
        )
        _choose_workspaces(prepared, distinct)
        for task in distinct:
            if task.match_top or (task.checks and any(check.kind in SIGNALS for check in task.checks)):
                check_signal_routes(prepared, task)
        _check_routes(prepared, distinct, ready)
        _check_files(prepared)
        return prepared


def _secrets(
    workflow: Workflow, project: Project | None, router: Router, tasks: Sequence[Task], distinct: Sequence[Task]
) -> Secrets:
    """With the keys also of back ends and services that the run does not call."""
    specs = (*workflow.backends.values(), *(project.settings.backends.values() if project else ()))
    names = {spec.api_key_env for spec in specs if spec.api_key_env} | variables_in(
        headers := headers_in(specs, distinct)
    )
    names |= {router.auto.service.key} if router.auto else set()
    return Secrets(os.environ, names, (*_written(workflow, tasks), *typed_values(headers)))


def _written(workflow: Workflow, tasks: Sequence[Task]) -> Iterator[tuple[str, str]]:
    """Inputs and tasks' variables, in which a secret may have been typed. The input `token` goes by INPUT_TOKEN."""
    inputs = {name: value for name, value in workflow.inputs.items() if isinstance(value, str)}
    yield from ((re.sub(r"\W", "_", f"INPUT_{name.upper()}"), value) for name, value in inputs.items())
    for env in {id(task.env): task.env for task in tasks if task.env}.values():
        for name, value in env.items() if isinstance(env, Mapping) else ():
            yield name, inputs.get(used[1], "") if (used := _ONE_INPUT.fullmatch(value)) else value


def routes_of(prepared: PreparedRun, caller: Task) -> tuple[Route, ...]:
    """Every route that a task or a checker could take under the config as it is now."""
    ladder = prepared.policy.current().ladder(caller)
    return (*ladder.routes, *ladder.fallbacks)


@contextmanager
def _located(workflow: Workflow) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if not (workflow.locate and error.at):
            raise
        raise InputError(f"{workflow.locate(error.at)}: {error}") from None


def check_limits(options: Options, workflow: Workflow | None = None) -> None:
    if options.remote and not options.temporal:
        raise InputError("--remote works only with --temporal, whose workers share that git remote.")
    for name, least in (("concurrency", 1), ("budget_usd", 0), ("deadline", 1e-9), ("limit", 0)):
        for value in (getattr(options, name), getattr(workflow, name, None)):
            if value is not None and not (isinstance(value, int | float) and least <= value < math.inf):
                bound = "above 0" if name == "deadline" else f"{least} or more"
                raise InputError(f"{name} must be a number, {bound}, not {value!r}.", at=(name,))


def _distinct(tasks: Sequence[Task]) -> list[Task]:
    """One of each set of tasks that are routed and checked alike: a large workflow has few."""
    distinct: dict[object, Task] = {}
    before = None
    for task in tasks:
        # Tasks that are made in a loop mostly differ from the one before in name, prompt and needs alone.
        if before != (before := _settings_of(task)):
            key = (_values_of(task), *map(id, _objects_of(task)), *map(bool, _worktree_of(task)), *(task.extras or ()))
            distinct.setdefault(key, task)
    return list(distinct.values())


def callers_of(task: Task) -> list[Task]:
    """The task, as each agent that its items may choose, and its checker agents."""
    others = (replace(task, agent=name) for name in task.choose_from if name != task.agent)
    return [task, *others, *(task.checker(index) for index, check in enumerate(task.checks) if check.agent)]


def _choose_workspaces(prepared: PreparedRun, distinct: Sequence[Task]) -> None:
    coding = any(backend.edits_files for backend in prepared.backends.values())
    if not (coding or any(task.workspace == "worktree" or _worktree_key(task) for task in distinct)):
        return
    from orchestrator.git.repository import check_repository, in_repository

    repository = in_repository(prepared.cwd)

    def settled(task: Task) -> Task:
        edits = task.workspace is None and any(
            prepared.backends[r.backend].edits_files for r in routes_of(prepared, task)
        )
        if edits and repository:
            return replace(task, workspace="worktree")
        if task.workspace != "worktree" and (key := _worktree_key(task)):
            advice = "Set `workspace: worktree`" if repository else "Run it in a git repository"
            raise InputError(f"`{key}` works only in a worktree. {advice}.", at=("tasks", task.name, key))
        return task

    prepared.tasks = [settled(task) for task in prepared.tasks]
    if isolated := [task for task in prepared.tasks if task.workspace == "worktree"]:
        prepared.worktrees = True
        prepared.warnings += check_repository(prepared.cwd, isolated)


def _worktree_key(task: Task) -> str | None:
    of_a_check = "junit" if any(check.junit for check in task.checks) else None
    return next((key for key in _WORKTREE_KEYS if getattr(task, key)), of_a_check)


def _check_routes(prepared: PreparedRun, distinct: Sequence[Task], ready: bool) -> None:
    @contextmanager
    def checking(*at: str | int) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if ready or not isinstance(error, NotReadyError):
                raise InputError(str(error), at=error.at or at) from None
            # Temporal's workers check their own machines.
            if not prepared.options.temporal:
                prepared.warnings.append(str(error))

    used: dict[str | None, dict[Route, Task]] = {}
    for task in distinct:
        callers = callers_of(task)
        ordinary = [(caller, route) for caller in callers for route in routes_of(prepared, caller)]
        producers = callers[: len(task.choose_from) or 1]
        judged = (route for producer in producers for route in _judged_routes(prepared, producer))
        for route in dict.fromkeys((*(route for _, route in ordinary), *judged)):
            used.setdefault(route.backend, {}).setdefault(route, task)
            _check_price(prepared, route, task)
        for caller, route in ordinary:
            spec = prepared.specs.get(route.backend)
            if caller is task and (warning := ignored_limit(task, spec)) and warning not in prepared.warnings:
                prepared.warnings.append(warning)
            if spec and spec.batch:
                check_batch_route(prepared, task, caller, route)
            if route.rung is not None or (spec and (spec.params or spec.headers)):
                with checking(*(("backend",) if route.rung is None else ("tasks", task.name, "ladder"))):
                    check_extras(caller, route, prepared.backends[route.backend], spec)
        for index, check in enumerate(task.checks):
            # A `setup` command may be what installs a check's program.
            if not check.agent and not (task.setup and check.command):
                with checking("tasks", task.name, "checks", index):
                    verify_check(check, prepared.cwd, task.name in prepared.sizes or task.item is not None)
    for name, routes in used.items():
        with checking(*(("backend",) if name is None else ("tasks", next(iter(routes.values())).name))):
            prepared.backends[name].check(list(routes), prepared.cwd)


def _check_files(prepared: PreparedRun) -> None:
    if not any(task.attach or isinstance(task.for_each, PinnedGlob) for task in prepared.tasks):
        return
    from orchestrator.engine.attach_checks import check_attachments, refuse_bare_paths

    for task in prepared.tasks:
        if task.attach is None and isinstance(task.for_each, PinnedGlob):
            refuse_bare_paths(prepared, task, routes_of(prepared, task))
    if any(task.attach for task in prepared.tasks):
        prepared.attached = check_attachments(
            prepared, lambda task: [route for caller in callers_of(task) for route in routes_of(prepared, caller)]
        )


def _judged_routes(prepared: PreparedRun, task: Task) -> Iterator[Route]:
    """Every route that AUTO could give a task. Refuses an explicit choice that cannot be had."""
    router = prepared.policy.current()
    if router.auto is None or router.auto.settings.mode == "manual" or task.match_top:
        return
    from orchestrator.auto.load import unaccepted
    from orchestrator.auto.rules import Unjudged

    case, service, notes = router.case(task), router.auto.service, []
    if not isinstance(case, Unjudged):
        yield from (route for judgement in case.outcomes() for route in router.ladder(task, judgement).routes)
        if reason := unaccepted(router.auto):
            notes.append(reason)
        elif not (prepared.options.temporal or os.environ.get(service.key, "").strip()):
            notes.append(f"{service.key} is not set, so tasks take their ordinary routes")
        budgeted = (prepared.budget_usd, task.budget_usd) != (None, None)
        if budgeted and not prepared.prices.of_service(router.auto).knows(service.model):
            notes.append(
                f"{service.model} has no price under [prices], so the budget counts only costs that it reports"
            )
    elif case.fault:
        raise InputError(f"task '{task.name}': {case.reason}.", at=("tasks", task.name))
    elif case.warns:
        notes.append(case.reason)
    prepared.warnings += (warning for note in notes if (warning := f"AUTO: {note}.") not in prepared.warnings)


def _check_price(prepared: PreparedRun, route: Route, task: Task) -> None:
    backend, prices = prepared.backends[route.backend], prepared.prices.of_backend(prepared.specs.get(route.backend))
    advice = price_advice(route.model)
    if prepared.prices.is_own(route.model) and not prices.is_own(route.model):
        advice = (
            f"the price of '{route.model}' in orchestrator.toml is far below what a vendor charges, so it does not "
            "count for calls to one. Correct it, or give a server of your own a `base_url`."
        )
        if advice not in prepared.warnings:
            prepared.warnings.append(advice)
    if prepared.budget_usd is None and task.budget_usd is None:
        return
    priced = prices.per_call(route.model) is not None
    if not (priced or backend.reports_cost or (backend.reports_usage and prices.knows(route.model))):
        at = ("budget_usd",) if task.budget_usd is None else ("tasks", task.name)
        raise InputError(f"a budget cannot be kept: {advice}", at=at)
