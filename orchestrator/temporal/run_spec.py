"""A plan as an order that can be sent, and an order as a plan that a driver can follow."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from orchestrator.core.budget import Quote
from orchestrator.core.errors import InputError
from orchestrator.core.secrets import Secrets
from orchestrator.core.tasks import Check, Rung, Task
from orchestrator.core.workflows import Workflow
from orchestrator.engine.config_watcher import ConfigWatcher
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.engine.retries import Retries
from orchestrator.project.prices import Prices
from orchestrator.routing.router import Router
from orchestrator.temporal.gaps import without_secrets
from orchestrator.temporal.messages import Order, Routing, SentTask, Setup

_Message = TypeVar("_Message")

# A workflow may have 2,000 activities pending, and a run has up to two for each slot.
MOST_CONCURRENCY = 1000
# Each leg reads the whole order again, and what has become of each task.
MOST_TASKS = 100_000
MOST_BYTES = 64 * 2**20
_FIELDS = frozenset(Task.__struct_fields__)
_STRUCTURED: Sequence[tuple[str, Any]] = (("checks", list[Check]), ("ladder", list[Rung]))


def order_of(plan: PreparedRun, run: str) -> Order:
    """Raises `InputError` for a plan that Temporal cannot run."""
    _check_limits(plan)
    sent = msgspec.json.encode(without_secrets(whole_order(plan, run), plan.secrets))
    if len(sent) > MOST_BYTES:
        raise InputError(
            f"the tasks, items and inputs come to {len(sent) >> 20} MiB, and Temporal takes {MOST_BYTES >> 20}. "
            "Split the batch, or give each item the path of a file that the workers have."
        )
    return msgspec.json.decode(sent, type=Order)


def whole_order(plan: PreparedRun, run: str) -> Order:
    """An order with its secrets still in it."""
    workflow, root = plan.workflow, plan.project.root if plan.project else Path(plan.cwd)
    backends = {name: spec for name, spec in plan.specs.items() if name}
    setup = Setup(
        run,
        backends,
        next(name for name in backends if plan.backends[name] is plan.backends[None]),
        dict(plan.project.settings.prices) if plan.project else {},
        dict(workflow.inputs),
        _within(root, plan.cwd),
        _within(root, workflow.folder or plan.cwd),
        plan.options.remote if plan.worktrees else None,
    )
    limits = {"concurrency": plan.concurrency, "budget_usd": plan.budget_usd, "deadline": plan.deadline}
    return Order(
        workflow.name,
        setup,
        replace(plan.options, **limits, out=None),
        [msgspec.to_builtins(replace(task, for_each=None)) for task in plan.tasks],
        {task.name: list(plan.items(task)) for task in plan.tasks if task.for_each is not None},
        dict(workflow.agents),
        dict(workflow.config),
    )


def routing_of(plan: PreparedRun) -> Routing:
    router = plan.policy.current()
    names = {name for task in plan.tasks for name in (task.agent, *(check.agent for check in task.checks)) if name}
    agents = {name: router.agents[name] for name in sorted(names)}
    for name, agent in agents.items():
        if held := plan.secrets.found(agent.prompt):
            raise InputError(
                f"the prompt of the agent '{name}' holds the value of {held[0]}, and secrets are not sent to Temporal. "
                "Take it out, and list the variable in the task's `env`."
            )
    targets = list(router.targets.items())
    judge = plan.judge.quote() if plan.judge else Quote("", 0.0)
    routing = Routing(
        router.config, router.catalog, agents, targets, router.escalate, router.effort_cap, router.auto, judge
    )
    return redacted(routing, plan.secrets)


def router_of(sent: Routing) -> Router:
    return Router(sent.config, sent.catalog, sent.agents, dict(sent.targets), sent.escalate, sent.effort_cap, sent.auto)


def secrets_of(setup: Setup) -> Secrets:
    return Secrets(os.environ, [spec.api_key_env for spec in setup.backends.values() if spec.api_key_env])


def redacted(message: _Message, secrets: Secrets) -> _Message:
    return msgspec.convert(secrets.redact_all(msgspec.to_builtins(message)), type(message))


def task_of(sent: SentTask) -> Task:
    fields = sent | {name: msgspec.convert(sent[name], kind) for name, kind in _STRUCTURED if name in sent}
    # Released histories have a task's extras among its fields.
    extras = {name: fields.pop(name) for name in sorted(fields.keys() - _FIELDS)}
    return replace(Task(**fields), extras=extras) if extras else Task(**fields)


class SentPolicy(ConfigWatcher):
    """Routing that changes when it is sent a config, and reads no file."""

    def __init__(self, routing: Routing) -> None:
        self.routing, self._router = routing, router_of(routing)

    def change(self, routing: Routing) -> None:
        """A client that attaches sends the routing unasked, and mostly it is no news."""
        old = self.routing
        if (routing.config.data, routing.config.held, routing.auto) != (old.config.data, old.config.held, old.auto):
            # The sender may have read a workflow that has been edited since, with other agents and back ends.
            self.routing = replace(routing, agents=old.agents, targets=old.targets, escalate=old.escalate)
            self._router = router_of(self.routing)

    def current(self) -> Router:
        return self._router


class SentPlan(PreparedRun):
    """A plan with no back ends and no files."""

    aliases: Mapping[str, str] = msgspec.field(default_factory=dict)

    def __post_init__(self) -> None:
        """It holds no secret, and a workflow may not read its environment."""

    def items(self, task: Task) -> Iterator[Any]:
        return iter(task.for_each or ())


def plan_of(order: Order, policy: ConfigWatcher, now: Callable[[], float]) -> SentPlan:
    tasks = [task_of(task | {"for_each": order.items.get(task["name"])}) for task in order.tasks]
    return SentPlan(
        workflow=Workflow(tasks, order.name, agents=order.agents, inputs=order.setup.inputs, folder=order.setup.folder),
        options=order.options,
        tasks=tasks,
        sizes={name: len(items) for name, items in order.items.items()},
        cwd=order.setup.cwd,
        project=None,
        policy=policy,
        backends={},
        specs={},
        prices=Prices({}),
        secrets=Secrets({}),
        warnings=[],
        retries=Retries(),
        now=now,
        aliases=order.aliases,
    )


def _check_limits(plan: PreparedRun) -> None:
    if plan.backends.keys() - plan.specs.keys() or any(check.function for t in plan.tasks for check in t.checks):
        raise InputError("a Python function cannot be sent to Temporal's workers. Use a `command` in its place.")
    if plan.concurrency > MOST_CONCURRENCY:
        raise InputError(f"a run on Temporal has a concurrency of at most {MOST_CONCURRENCY:,}. Start several runs.")
    if (count := len(plan.tasks) - len(plan.sizes) + sum(size or 0 for size in plan.sizes.values())) > MOST_TASKS:
        raise InputError(f"this is {count:,} tasks, and a run on Temporal takes {MOST_TASKS:,}. Split the batch.")


def _within(root: Path, path: str) -> str:
    resolved = Path(path).resolve()
    return os.path.relpath(resolved, root) if resolved.is_relative_to(root) else str(resolved)
