"""Sending an order without its secrets, and a worker putting its own in their places."""

import os
from typing import Any

import msgspec
from msgspec.structs import replace

from orchestrator.core.errors import InputError, NotReadyError
from orchestrator.core.gaps import Gap, MissingSecretError, put_back, take_out
from orchestrator.core.secrets import MARKER, Secrets
from orchestrator.core.workflows import BackendSpec
from orchestrator.temporal.messages import Order, SentTask, Setup

# Every job carries the record of them all.
MOST_GAPS = 1000


def without_secrets(order: Order, secrets: Secrets) -> dict[str, Any]:
    """An order as JSON. Commands and back ends take the worker's own value of a variable; the rest needs the same."""
    gaps: dict[str, list[Gap]] = {}

    def sent(part: str, data: Any, exact: bool = True) -> Any:
        data, found = take_out(data, secrets, exact)
        if found:
            gaps[part] = found
        return data

    def sent_task(task: SentTask) -> SentTask:
        checked_by_agent = any("agent" in check for check in task.get("checks", ()))
        own = ("setup",) if checked_by_agent else ("setup", "checks")
        return {key: sent(f"{key} of {task['name']}", value, key not in own) for key, value in task.items()}

    whole = msgspec.to_builtins(order)
    # A lone surrogate has no JSON, and redaction replaces it.
    # Most orders hold neither a secret nor a marker, and one look at all of the text is the quick way to tell.
    text = msgspec.json.encode(Secrets({}).redact_all(whole)).decode()
    if not (secrets.spans(text) or MARKER.search(text)):
        return dict(msgspec.json.decode(text))
    rest: dict[str, Any] = secrets.redact_all(msgspec.to_builtins(replace(order, tasks=[], items={})))
    rest["tasks"] = [sent_task(task) for task in whole["tasks"]]
    rest["items"] = {
        name: [sent(f"item of {name}[{index}]", item) for index, item in enumerate(items)]
        for name, items in whole["items"].items()
    }
    leaders = {task["name"]: task.get("follows") for task in whole["tasks"]}
    for name in filter(leaders.get, leaders):
        first = name
        while leaders[first]:
            first = leaders[first]
        for index, item in enumerate(whole["items"].get(first, ())):
            sent(f"item of {name}[{index}]", item)
    rest["setup"] |= {
        "inputs": sent("inputs", whole["setup"]["inputs"]),
        "backends": sent("backends", whole["setup"]["backends"], exact=False),
        "gaps": gaps,
    }
    if sum(map(len, gaps.values())) > MOST_GAPS:
        raise InputError(
            f"the tasks and items hold the value of {next(iter(gaps.values()))[0].name} or another secret in over "
            f"{MOST_GAPS:,} places, and secrets are not sent to Temporal. List the variable in the task's `env`."
        )
    return rest


def filled_backends(setup: Setup) -> dict[str, BackendSpec]:
    return msgspec.convert(_filled("backends", msgspec.to_builtins(setup.backends), setup), dict[str, BackendSpec])


def filled_inputs(setup: Setup) -> dict[str, Any]:
    return dict(_filled("inputs", setup.inputs, setup))


def filled_task(task: SentTask, setup: Setup) -> SentTask:
    written = task.get("batch") or task["name"]
    return {
        key: _filled(f"{key} of {task['name'] if key == 'item' else written}", value, setup)
        for key, value in task.items()
    }


def _filled(part: str, data: Any, setup: Setup) -> Any:
    """Raises `NotReadyError` if this machine cannot give the text as it was written."""
    if setup.gaps is None:
        if MARKER.search(msgspec.json.encode(data).decode()):
            raise NotReadyError(
                f"an earlier release sent the {part} with values taken out. `orchestrate resume` sends the run again."
            )
        return data
    try:
        return put_back(data, setup.gaps.get(part, ()), os.environ, exact=False)
    except MissingSecretError as error:
        raise NotReadyError(
            f"secrets are not sent to workers, the {part} held one, and here {error}. Set {error.name} there."
        ) from None
