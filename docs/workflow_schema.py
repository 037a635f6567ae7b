"""Writes workflow.schema.json from the structs that read a workflow, with the descriptions in workflows.md."""

import json
import re
from pathlib import Path

import msgspec

from orchestrator.core.tasks import Agent, Check, Rung, Task
from orchestrator.core.workflows import BackendSpec, Workflow
from orchestrator.workflow.convert import forms
from orchestrator.workflow.load import HIDDEN

DOCS = Path(__file__).parent
# YAML takes some text for a number or a boolean, and we read it as it was typed.
TEXT = {"type": ["string", "number", "boolean"]}


def reference(record):
    return {"$ref": f"#/$defs/{record.__name__}"}


# The keys that project/workflows.py reads in its own way.
SPECIAL = {
    "tasks": {"type": "object", "minProperties": 1, "additionalProperties": reference(Task)},
    "backend": {"anyOf": [{"type": "string"}, reference(BackendSpec)]},
    "schema": {"type": ["string", "object"]},
    "for_each": {"type": ["string", "array"]},
}


def schema_of(form):
    choices = []
    if form.text:
        choices.append(TEXT)
    if form.switch:
        choices.append({"type": "boolean"})
    if form.number:
        choices.append(msgspec.json.schema(form.number))
    if form.choices:
        choices.append({"enum": list(form.choices.values())})
    if form.record:
        choices += [reference(form.record), *[TEXT] * (form.record is Rung)]
    if form.mapping_of:
        choices.append({"type": "object", "additionalProperties": schema_of(form.mapping_of)})
    if form.list_of:
        element = schema_of(form.list_of)
        choices += [{"type": "array", "items": element}, *[element] * (element not in choices)]
    return {"anyOf": choices} if len(choices) > 1 else dict(*choices)


def descriptions(record):
    section = (
        (DOCS / "reference/workflows.md").read_text().partition(f"## {record.__name__} keys\n")[2].partition("\n## ")[0]
    )
    rows = re.findall(r"^\| (`.+?`) \| (.+) \|$", section, re.MULTILINE)
    return {key: meaning for keys, meaning in rows for key in re.findall(r"`(\w+)`", keys)}


def definition(record):
    described = descriptions(record)
    keys = {name: form for name, form in forms(record).items() if name not in HIDDEN.get(record, ())}
    properties = {
        name: (SPECIAL.get(name) or schema_of(form)) | ({"description": described[name]} if described else {})
        for name, form in keys.items()
    }
    required = [field.name for field in msgspec.structs.fields(record) if field.required and field.name in keys]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def workflow_schema():
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Tier Orchestrator workflow",
        **definition(Workflow),
        "patternProperties": {r"^(x-|\$schema)": {}},
        "$defs": {record.__name__: definition(record) for record in (Task, Check, Rung, Agent, BackendSpec)},
    }


if __name__ == "__main__":
    (DOCS / "workflow.schema.json").write_text(json.dumps(workflow_schema(), indent=2) + "\n")
