"""A task's schema on the first attempt: natively where that can be, and else in the prompt."""

import json
from contextlib import aclosing
from typing import Literal

import jsonschema
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator import Orchestrator, Task
from orchestrator.backends import create_backend
from orchestrator.backends.native_schemas import native_form
from orchestrator.core.workflows import BackendSpec
from tests.backends.apis.conftest import call
from tests.support.mock_api import HttpError
from tests.support.mock_wire import DIALECTS, Answer

OPEN = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
CLOSED = OPEN | {"additionalProperties": False}
BOUNDED = CLOSED | {"properties": {"n": {"type": "integer", "minimum": 5}}}
SENTENCE = "fits this JSON Schema"


class Address(pydantic.BaseModel):
    city: str


class Person(pydantic.BaseModel):
    kind: Literal["a", "b"]
    home: Address
    note: str | None = None


async def asked(api, backend, schema, reply='{"n": 7}', **keys):
    api.handler = lambda request: reply
    result = await Orchestrator(backend, agents={"clerk": {"prompt": "Be exact."}}).ask(
        "Count.", model="small", checks=[{"schema": schema}], **keys
    )
    return result, api.requests[-1]


async def test_a_closed_schema_goes_natively_and_no_verdict_is_asked(api, kind):
    result, request = await asked(api, kind, CLOSED, agent="clerk")
    assert result.verified and request.schema == CLOSED
    assert (request.system, request.text) == ("Be exact.", "Count.")


async def test_what_the_native_form_leaves_out_is_in_the_prompt_and_our_check_decides(api, kind):
    result, request = await asked(api, kind, BOUNDED, '{"n": 1}')
    assert request.schema == CLOSED and '"minimum":5' in request.text
    assert result.status == "exhausted"


@pytest.mark.parametrize("schema", [OPEN, {"type": "array"}, CLOSED | {"if": {}, "then": {}}])
async def test_a_schema_outside_the_strict_subset_is_asked_for_in_the_prompt(api, kind, schema):
    _, request = await asked(api, kind, schema)
    assert SENTENCE in request.text
    assert request.schema is None or request.body["text"]["format"]["strict"] is False


async def test_a_compatible_server_gets_both_and_an_open_object_stays_open(api):
    _, request = await asked(api, {"type": "openai", "base_url": api.url}, OPEN)
    assert request.schema == OPEN | {"additionalProperties": True} and SENTENCE in request.text
    assert request.text.endswith("Count.")


async def test_an_output_type_is_closed_throughout(api, kind):
    api.handler = lambda request: '{"kind": "a", "home": {"city": "Lima"}, "note": null}'
    assert (await Orchestrator(kind).ask("Who?", model="small", output=Person)).value.home.city == "Lima"
    schema = api.requests[0].schema
    assert schema["additionalProperties"] is schema["$defs"]["Address"]["additionalProperties"] is False
    assert ("note" in schema["required"]) == (kind == "openai")


@pytest.mark.parametrize("words", ["output_config.format: this model has no structured outputs", "Bad request"])
async def test_a_refused_schema_costs_no_attempt_and_is_not_sent_again(api, kind, words):
    api.handler = lambda request: HttpError(400, words) if request.schema else '{"n": 7}'
    task = Task("t", for_each=[1, 2], model="small", effort="low", checks=[{"schema": CLOSED}])
    run = await Orchestrator(kind, concurrency=1).run(task)
    assert [len(result.attempts) for result in run.tasks.values()] == [1, 1] and run.status == "succeeded"
    assert [(bool(sent.schema), SENTENCE in sent.text, sent.effort) for sent in api.requests] == [
        (True, False, "low"),
        *[(False, True, "low")] * 2,
    ]


async def test_one_bad_item_does_not_turn_native_output_off_for_the_others(api, kind):
    api.handler = lambda request: HttpError(400, "prompt is too long") if "long" in request.text else '{"n": 7}'
    task = Task("t", prompt="{{ item }}", for_each=["long", "short"], model="small", checks=[{"schema": CLOSED}])
    await Orchestrator(kind, concurrency=1).run(task)
    assert api.requests[-1].schema == CLOSED


async def test_a_reply_that_needs_another_line_is_not_held_to_the_schema(api):
    result, request = await asked(api, "anthropic", CLOSED, '{"n": 7}\nVERDICT: PASS', verdict="required")
    assert result.verified and request.schema is None and "VERDICT" in request.system
    api.handler = lambda request: '{"n": 7}\nCONFIDENCE: 0.9'
    checks = [{"schema": CLOSED}, {"confidence": 0.8}]
    assert (await Orchestrator("anthropic").ask("Count.", model="small", checks=checks)).status == "succeeded"
    assert api.requests[-1].schema is None and SENTENCE in api.requests[-1].text


async def test_params_can_turn_native_output_off(api):
    backend = {"type": "openai", "base_url": api.url, "params": {"response_format": None}}
    _, request = await asked(api, backend, CLOSED)
    assert "response_format" not in request.body and SENTENCE in request.text


async def test_a_request_is_built_and_its_response_read_with_no_connection(kind):
    async with aclosing(create_backend(BackendSpec(kind))) as backend:
        sent = call(max_tokens=64_000, wants_confidence=True)
        assert "stream" not in (body := backend.body_for(sent)) and body["model"] == "small"
        whole, _ = DIALECTS["messages" if kind == "anthropic" else "responses"](Answer("Hi\nCONFIDENCE: 0.7"), "small")
        reply = backend.reply_from(sent, json.dumps(whole).encode())
    assert (reply.text, reply.confidence, reply.usage.input_tokens) == ("Hi", 0.7, 100)


LEAVES = [{"type": "integer", "minimum": 0}, {"type": ["string", "null"]}, {"enum": [1, "a"]}, {}, True, {"not": {}}]
SCHEMAS = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: (
        st.fixed_dictionaries({"type": st.just("array")}, optional={"items": inner})
        | st.fixed_dictionaries({"anyOf": st.lists(inner, min_size=1, max_size=2)})
        | st.fixed_dictionaries(
            {"type": st.just("object"), "properties": st.dictionaries(st.sampled_from(["a", "type"]), inner)},
            optional={"required": st.just(["a"]), "additionalProperties": st.booleans() | inner},
        )
    ),
    max_leaves=4,
)
VALUES = st.recursive(
    st.sampled_from([None, 1, "a"]),
    lambda inner: st.lists(inner, max_size=1) | st.dictionaries(st.sampled_from(["a", "type", "z"]), inner),
    max_leaves=4,
)


@given(SCHEMAS, st.lists(VALUES, min_size=10, max_size=10), st.sampled_from(["anthropic", "openai", "compatible"]))
def test_a_native_form_rules_out_no_answer_but_one_that_omits_a_field_which_may_be_null(inner, values, dialect):
    schema = {"type": "object", "properties": {"a": inner}, "required": ["a"], "additionalProperties": False}
    if native := native_form(schema, False, dialect):
        for value in ({"a": value} for value in values):
            errors = list(jsonschema.Draft202012Validator(native.schema).iter_errors(value))
            if jsonschema.Draft202012Validator(schema).is_valid(value):
                assert not errors or (
                    dialect != "anthropic" and "required" in str([(e.message, e.context) for e in errors])
                )
            elif native.exact:
                assert errors
