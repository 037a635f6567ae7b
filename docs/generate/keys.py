"""Each key that users write, from the structs that read it."""

import json

import msgspec

from docs.generate.markdown import codes, table
from orchestrator.auto.settings import AutoSettings
from orchestrator.core.tasks import Agent, Check, Rung, Task
from orchestrator.core.workflows import BackendSpec, Workflow
from orchestrator.project.settings import Price
from orchestrator.routing.catalog import Model
from orchestrator.routing.keys import KEYS, ROUTING_KEYS
from orchestrator.workflow.convert import forms
from orchestrator.workflow.load import HIDDEN

RECORDS = {
    Workflow: ("A workflow", "The top of a [workflow file](workflows.md#workflow-keys)."),
    Task: ("A task", "Under a workflow's [`tasks`](workflows.md#task-keys)."),
    Check: ("A check", "In a task's [`checks`](workflows.md#check-keys)."),
    Rung: ("A rung", "In a [`ladder`](routing.md#rules), where a model's name alone will also do."),
    Agent: ("An agent", "Under a workflow's [`agents`](workflows.md#agent-keys)."),
    BackendSpec: ("A back end", "In a workflow, or as [`[backends.NAME]`](backends.md) in `orchestrator.toml`."),
    Price: ("A price", "[`[prices.MODEL]`](backends.md#prices) in `orchestrator.toml`."),
    Model: ("A model", "[`[models.MODEL]`](routing.md#orchestratortoml) in `orchestrator.toml`."),
    AutoSettings: ("AUTO", "[`[auto]`](auto.md#settings) in `orchestrator.toml`."),
}
# The keys that workflow/load.py reads in its own way.
SPECIAL = {
    "tasks": "a mapping (each value: [a task](#a-task))",
    "backend": "text; or [a back end](#a-back-end)",
    "schema": "text; or a mapping",
    "for_each": "text; or a list",
}


def value_of(form):
    """What a user may write for a key, in words."""
    choices = ["text"] * bool(form.text) + ["true or false"] * bool(form.switch)
    if form.number:
        choices.append("a whole number" if msgspec.json.schema(form.number).get("type") == "integer" else "a number")
    if form.choices:
        choices.append(codes(dict.fromkeys(form.choices.values())))
    if form.record:
        title = RECORDS[form.record][0].lower()
        choices.append(f"[{title}](#{title.replace(' ', '-')})")
    if form.mapping_of:
        choices.append(f"a mapping (each value: {value_of(form.mapping_of)})".removesuffix(" (each value: any value)"))
    if form.list_of:
        choices.append(f"a list (each: {value_of(form.list_of)})")
    return "; or ".join(choices) or "any value"


def page():
    yield "# Keys"
    yield (
        "Every key of the [files that hold settings](../concepts.md#which-file-holds-which-setting), with what it "
        "takes. Each section links to the page that gives the meanings, and any default that depends on other settings."
    )
    for record, (title, where) in RECORDS.items():
        defaults = {field.name: field.default for field in msgspec.structs.fields(record)}
        rows = [
            (f"`{name}`", SPECIAL.get(name) or value_of(form), record is not Workflow and default_of(defaults[name]))
            for name, form in forms(record).items()
            if name not in HIDDEN.get(record, ())
        ]
        yield from (f"## {title}", where, table(["key", "takes", "default"], rows))
    yield "## The config"
    yield "[Routing](routing.md#the-config) reads these keys of `.planning/config.json`. A `*` stands for one name."
    yield "\n".join(f"- `{key}`" for key in ROUTING_KEYS)
    yield "`config set` can also write GSD's other keys, of which `phase` [reads a few](phases.md#config):"
    yield codes(key for key in KEYS if key not in ROUTING_KEYS) + "."


def default_of(value):
    return f"`{json.dumps(value)}`" if isinstance(value, str | int | float) and value != "" else ""
