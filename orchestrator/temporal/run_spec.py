"""A prepared run as an order that can be sent, and an order as a run that a workflow can schedule."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from orchestrator.auto.judge import AutoJudge
from orchestrator.backends.extras import headers_in, variables_in
from orchestrator.core.errors import InputError
from orchestrator.core.secrets import Secrets
from orchestrator.core.tasks import Check, Rung, Task
from orchestrator.core.workflows import Workflow
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.engine.protocols import Clock, PolicySource
from orchestrator.project.prices import Prices
from orchestrator.routing.router import Router
from orchestrator.temporal.gaps import without_secrets
from orchestrator.temporal.messages import Order, Routing, SentTask, Setup
from orchestrator.temporal.outputs import without_type
from orchestrator.workflow.links import batch_sizes

_Message = TypeVar("_Message")

# A workflow may have 2,000 activities pending, and a run has up to two for each slot.
MOST_CONCURRENCY = 1000
# Each execution reads the whole order again, and what has become of each task.
MOST_TASKS = 100_000
MOST_BYTES = 64 * 2**20
_FIELDS = frozenset(Task.__struct_fields__)
_STRUCTURED: Sequence[tuple[str, Any]] = (("checks", list[Check]), ("ladder", list[Rung]))


def order_of(prepared: PreparedRun, run: str) -> Order:
    """Raises `InputError` for a run that Temporal cannot run."""
    _check_limits(prepared)
    sent = msgspec.json.encode(without_secrets(whole_order(prepared, run), prepared.secrets))
    if len(sent) > MOST_BYTES:
        raise InputError(
            f"the tasks, items and inputs come to {len(sent) >> 20} MiB, and Temporal takes {MOST_BYTES >> 20}. "
            "Split the batch, or give each item the path of a file that the workers have."
        )
    return msgspec.json.decode(sent, type=Order)


def whole_order(prepared: PreparedRun, run: str) -> Order:
    """An order with its secrets still in it."""
    workflow, root = prepared.workflow, prepared.project.root if prepared.project else Path(prepared.cwd)
    backends = {name: spec for name, spec in prepared.specs.items() if name}
    setup = Setup(
        run,
        backends,
        next(name for name in backends if prepared.backends[name] is prepared.backends[None]),
        dict(prepared.prices.written),
        dict(workflow.inputs),
        _within(root, prepared.cwd),
        _within(root, workflow.folder or prepared.cwd),
        prepared.options.remote if prepared.worktrees else None,
        own_prices=dict(prepared.prices.given),
        header_variables=sorted(variables_in(headers_in(backends.values(), prepared.tasks))),
    )
    limits = {"concurrency": prepared.concurrency, "budget_usd": prepared.budget_usd, "deadline": prepared.deadline}
    return Order(
        workflow.name,
        setup,
        replace(prepared.options, **limits, out=None),
        [msgspec.to_builtins(replace(without_type(task), for_each=None)) for task in prepared.tasks],
        {task.name: [*map(_sent_item, prepared.items(task))] for task in prepared.tasks if task.for_each is not None},
        dict(workflow.agents),
        dict(workflow.config),
        outlast=prepared.outlast,
    )


def _sent_item(item: Any) -> Any:
    return item.model_dump(mode="json", by_alias=False) if hasattr(item, "model_dump") else item


def routing_of(prepared: PreparedRun) -> Routing:
    router = prepared.policy.current()
    names = {name for task in prepared.tasks for name in (task.agent, *task.choose_from)}
    names |= {check.agent for task in prepared.tasks for check in task.checks if check.agent}
    agents = {name: router.agents[name] for name in sorted(names)}
    for name, agent in agents.items():
        if held := prepared.secrets.found(agent.prompt):
            raise InputError(
                f"the prompt of the agent '{name}' holds the value of {held[0]}, and secrets are not sent to Temporal. "
                "Take it out, and list the variable in the task's `env`."
            )
    targets = list(router.targets.items())
    judge = AutoJudge(prepared.policy.current, prepared.prices, prepared.secrets, {}).quote()
    routing = Routing(
        router.config, router.catalog, agents, targets, router.escalate, router.effort_cap, router.auto, judge
    )
    return redacted(routing, prepared.secrets)


def router_of(sent: Routing) -> Router:
    return Router(sent.config, sent.catalog, sent.agents, dict(sent.targets), sent.escalate, sent.effort_cap, sent.auto)


def secrets_of(setup: Setup) -> Secrets:
    names = [spec.api_key_env for spec in setup.backends.values() if spec.api_key_env]
    return Secrets(os.environ, (*names, *setup.header_variables))


def redacted(message: _Message, secrets: Secrets) -> _Message:
    return msgspec.convert(secrets.redact_all(msgspec.to_builtins(message)), type(message))


def task_of(sent: SentTask) -> Task:
    fields = sent | {name: msgspec.convert(sent[name], kind) for name, kind in _STRUCTURED if name in sent}
    # Released histories have a task's extras among its fields.
    extras = {name: fields.pop(name) for name in sorted(fields.keys() - _FIELDS)}
    return replace(Task(**fields), extras=extras) if extras else Task(**fields)


class SentPolicy:
    """A `PolicySource` that changes when it is sent a config, and reads no file."""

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


def prepared_from(order: Order, policy: PolicySource, clock: Clock) -> PreparedRun:
    """A run with no back ends, no files and no secrets."""
    tasks = [task_of(task | {"for_each": order.items.get(task["name"])}) for task in order.tasks]
    workflow = Workflow(tasks, order.name, agents=order.agents, inputs=order.setup.inputs, folder=order.setup.folder)
    sizes = batch_sizes(tasks, {name: len(items) for name, items in order.items.items()})

    def items(task: Task) -> Iterator[Any]:
        return iter(order.items[task.name])

    about = (workflow, order.options, tasks, sizes, items, order.setup.cwd)
    return PreparedRun(*about, policy, clock, Secrets({}), Prices({}), outlast=order.outlast)


def _check_limits(prepared: PreparedRun) -> None:
    functions = (task.compare or any(check.function for check in task.checks) for task in prepared.tasks)
    if prepared.backends.keys() - prepared.specs.keys() or any(functions):
        raise InputError("a Python function cannot be sent to Temporal's workers. Use a `command` in its place.")
    if prepared.concurrency > MOST_CONCURRENCY:
        raise InputError(f"a run on Temporal has a concurrency of at most {MOST_CONCURRENCY:,}. Start several runs.")
    if (count := len(prepared.tasks) + sum((size or 0) - 1 for size in prepared.most_items.values())) > MOST_TASKS:
        raise InputError(f"this is {count:,} tasks, and a run on Temporal takes {MOST_TASKS:,}. Split the batch.")


def _within(root: Path, path: str) -> str:
    resolved = Path(path).resolve()
    return os.path.relpath(resolved, root) if resolved.is_relative_to(root) else str(resolved)
