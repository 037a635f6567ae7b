"""Anthropic refuses a schema that refers to itself, and OpenAI takes one."""

import pydantic
import pytest

from orchestrator import Orchestrator
from orchestrator.backends.native_schemas import native_form


class Comment(pydantic.BaseModel):
    replies: list["Comment"]


def closed(**fields):
    properties = {name: {"$ref": pointer} for name, pointer in fields.items()}
    return {"type": "object", "properties": properties, "required": list(fields), "additionalProperties": False}


async def test_a_recursive_type_goes_in_anthropics_prompt_from_the_first_request(api, kind):
    api.handler = lambda request: '{"replies": [{"replies": []}]}'
    result = await Orchestrator(kind).ask("Read the thread.", model="small", output=Comment)
    [request] = api.requests
    assert result.value == Comment(replies=[Comment(replies=[])])
    assert (request.schema is None, "fits this JSON Schema" in request.text) == (kind == "anthropic",) * 2


@pytest.mark.parametrize(
    ("definitions", "is_recursive"),
    [
        ({"a": closed(x="#/$defs/b"), "b": closed(x="#/$defs/a")}, True),
        ({"a": closed(x="#/$defs/b~1c%20d"), "b/c d": closed(x="#/$defs/a")}, True),
        ({"a": {"anyOf": [{"type": "null"}, {"type": "array", "items": {"$ref": "#/$defs/a"}}]}}, True),
        ({"a": closed(x="#/$defs/b", y="#/$defs/c"), "b": closed(x="#/$defs/c"), "c": {"type": "string"}}, False),
    ],
)
def test_only_a_cycle_among_definitions_is_kept_from_anthropic(definitions, is_recursive):
    schema = closed(top="#/$defs/a") | {"$defs": definitions}
    assert (native_form(schema, False, "anthropic") is None) == is_recursive
    assert native_form(schema, False, "openai").strict
