import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.core.json_values import UnclearValueError, json_value

VALUE = '{"n": 1.50, "big": 1e400,\n "s": "\\u00e9 } ] \\" ```", "in": [{"a": 1}]}'
FRAMES = [
    " @\n",
    "```json\n@\n```",
    "Sure! @ Hope that helps.",
    "Here it is:\n\n~~~\n@\n~~~\nIt's 5\" long.",
    'The JSON for "Alice": @',
    "As [1] and [2, 3] say, @ (see [the docs](x)).\n\nSources: [4]\n[1] Smith",
    '- [ ] fill {name} in rows[0]["k"], within [0, 1) :-[ so\n@',
    'In the shape {"n": <number>} or {n: number}, and not {}:\n@',
    "@\nOnce more:\n```\n@\n```",
]


@pytest.mark.parametrize("schema", [{}, {"type": "object"}])
@pytest.mark.parametrize("frame", FRAMES)
def test_the_value_is_found_as_it_was_written(frame, schema):
    assert json_value(frame.replace("@", VALUE), schema) == VALUE


@pytest.mark.parametrize(
    ("reply", "kind", "value"),
    [
        ("By [1], the primes are [2, 3].", "array", "[2, 3]"),
        ("I found [2, 3] in it.", "array", "[2, 3]"),
        ("None match:\n```json\n[]\n```\nSee [1].", "array", "[]"),
        ("Result: [7]", "array", "[7]"),
        ('With ["a", "b"] set: {"a": 1}', "object", '{"a": 1}'),
        ("**42**", "integer", "42"),
        ('It is 3:\n```\n"billing"\n```', "string", '"billing"'),
        ("```json\nfalse\n```", "boolean", "false"),
        ('"see {} and [1]"', "string", '"see {} and [1]"'),
    ],
)
def test_other_kinds_of_value_are_found(reply, kind, value):
    assert json_value(reply, {"type": kind}) == value


@pytest.mark.parametrize(
    "reply", ["", "Not found, see [1].", "That is not true.", "I cannot do question 3.", "It is 1,000.", "At 10:30"]
)
def test_prose_is_no_value(reply):
    assert json_value(reply, {}) == reply


@pytest.mark.parametrize(
    "reply",
    [
        '{"a": 1}\n{"a": 2}',
        'Either {"a": 1} or {"a": true}',
        "A: [1, 2]\nB: [2, 3]",
        "```\n1\n```\n```\n2\n```",
        "```\n[1]\n```\nNo:\n[2]",
    ],
)
def test_two_different_values_are_ambiguous(reply):
    with pytest.raises(UnclearValueError, match="ambiguous"):
        json_value(reply, {})


@pytest.mark.parametrize(
    "reply",
    [
        '{"a": {"b": 1},}',
        '[{"b": 1}, ...]',
        "{'a': '}', 'c': {\"b\": 1}}",
        '{a: {"b": 1}}',
        '{ // note\n"a": {"b": 1}',
        '"a": {"b": 1}',
        '{"b": 1}, "c": 2}',
        '1, {"b": 1}]',
        'Like {"b": 0}, so: {"b": 1, "c"',
        'Like {"b": 0}, so: {"b": 1,}',
    ],
)
def test_a_broken_value_does_not_pass_by_a_part_or_a_neighbour(reply):
    with suppress(UnclearValueError):
        assert json_value(reply, {}) == reply


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text('a"\\{}[]:,\n`'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('k"}'), inner, max_size=3),
)


@given(st.dictionaries(st.text("ab"), VALUES, min_size=1), st.sampled_from(FRAMES), st.sampled_from([None, 1]))
def test_any_object_is_found_and_no_beginning_of_it_is(value, frame, indent):
    written = json.dumps(value, indent=indent)
    assert json_value(frame.replace("@", written), {}) == written
    for end in range(1, len(written)):
        with pytest.raises(UnclearValueError):
            json_value(f"Here: {written[:end]}", {})


@pytest.mark.parametrize("piece", ["{", "[", '{"a":', '"', '\\"', "{ x", "[1] ", "{a:} ", " ", "1.", "[a", "`"])
def test_a_huge_repetitive_reply_is_read(piece):
    reply = f"x {piece * (300_000 // len(piece))} x"
    with suppress(UnclearValueError):
        assert json_value(reply, {}) == reply


@pytest.mark.parametrize("schema", [{}, {"required": ["name"]}, {"type": "integer"}, {"type": "array"}])
@pytest.mark.parametrize(
    "reply", ["Sorry. Status: 500", "It is 5.\nNo, 7 in all.", "No:\n42\n", 'Label: "a"', "It is true.", "See [1, 2]."]
)
def test_a_number_a_word_or_a_citation_in_prose_is_never_the_answer(reply, schema):
    assert json_value(reply, schema) == reply


@pytest.mark.parametrize("reply", ["I failed:\n```\n500\n```", 'Only ["a", "b"] are known.'])
def test_a_schema_of_properties_takes_only_an_object_out_of_prose(reply):
    assert json_value(reply, {"properties": {"name": {}}}) == reply


@pytest.mark.parametrize("prose", ['From ["a", "z")', "[/INST", 'Given {"n": 0}, so', '{"', "```py\nd = {\n```", "[1]"])
@pytest.mark.parametrize("frame", ["#\n```json\n@\n```", "```\r\n@\r\n```\r\n#"])
def test_a_fenced_value_wins_over_brackets_in_the_prose(prose, frame):
    assert json_value(frame.replace("#", prose).replace("@", VALUE), {}) == VALUE
