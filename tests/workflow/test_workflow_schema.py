import json
import re
import runpy

import pytest
from jsonschema import Draft202012Validator

from orchestrator.workflow.documents import parse_yaml
from tests.support.programs import REPOSITORY

SCHEMA = json.loads((REPOSITORY / "docs/workflow.schema.json").read_text())
EXAMPLES = {path.name: path.read_text() for path in (REPOSITORY / "examples").rglob("*.yaml")}
BLOCKS = re.findall(r"```yaml\n(.*?)```", (REPOSITORY / "docs/reference/workflows.md").read_text(), re.DOTALL)


def faults(text):
    return [error.message for error in Draft202012Validator(SCHEMA).iter_errors(parse_yaml(text, "f").data)]


def test_the_schema_is_current_and_every_key_is_documented():
    generate = runpy.run_path(str(REPOSITORY / "docs/workflow_schema.py"))["workflow_schema"]
    assert generate() == SCHEMA, "run python docs/workflow_schema.py"
    Draft202012Validator.check_schema(SCHEMA)


@pytest.mark.parametrize("text", [*EXAMPLES.values(), *BLOCKS], ids=[*EXAMPLES, *map(str, range(len(BLOCKS)))])
def test_the_schema_accepts_the_examples(text):
    assert faults(text) == []


@pytest.mark.parametrize(
    "task", ["promt: x", "tier: huge", "timeout: 0", "checks: [{comand: x}]", "backend: {argv: []}"]
)
def test_the_schema_marks_a_mistake(task):
    assert faults(f"tasks: {{a: {{{task}}}}}")
