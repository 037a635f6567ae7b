"""Formats, ECMA-262 patterns and the time limit of the `schema` check."""

import json
import re

import anyio
import pytest
import regress
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from orchestrator.checks import CheckInput, patterns, run_check, verify_check
from orchestrator.checks.ecma import ecma
from orchestrator.checks.formats import EXAMPLES
from orchestrator.checks.keywords import checking
from orchestrator.core.errors import CallError, InputError
from orchestrator.core.findings import PASSED
from orchestrator.core.tasks import Check
from orchestrator.workflow.time_limit import TimeLimit
from tests.support.sizes import scaled, slow

DRAFTS = [
    *(f"http://json-schema.org/draft-0{number}/schema#" for number in (4, 6, 7)),
    *(f"https://json-schema.org/draft/{date}/schema" for date in ("2019-09", "2020-12")),
]


async def check(schema, value):
    verify_check(Check(schema=schema), ".")
    return await run_check(Check(schema=schema), CheckInput(json.dumps(value), ".", {}, str))


async def fits(schema, value):
    return await check(schema, value) == PASSED


@pytest.mark.parametrize(("name", "example"), EXAMPLES.items())
async def test_every_format_takes_its_example_and_refuses_nonsense_in_every_draft(name, example):
    for draft in DRAFTS:
        schema = {"$schema": draft, "format": name}
        assert await fits(schema, example)
        assert await fits(schema, 5)
        assert f"such as {example}" in (await check(schema, "some (time @ {soon")).details


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("date-time", ["1998-12-31T23:59:60Z", "2024-02-29t01:02:03.5+05:30"], ["2023-02-29T00:00:00Z", "2024-01-01"]),
        ("date", ["2024-02-29"], ["20240229", "2024-02-29\n", "2024-W09-4", "\ud800"]),
        ("time", ["23:59:59-08:00"], ["24:00:00Z", "09:30:00"]),
        ("duration", ["P4W", "PT36H"], ["P", "PT1D", "3 days"]),
        ("email", ['"a b"@x.org', "a+b@[127.0.0.1]"], ["@", "a@", "a@b@c", "a..b@x.org", "Ada <a@x.org>", "a@x.org\n"]),
        ("hostname", ["localhost", "xn--bcher-kva.example"], ["-a.org", "a_b.org", "a" * 64, ""]),
        ("uri", ["urn:isbn:0451450523", "http://[::1]:80/"], ["/a", "www.x.org", "http://x.org/a b"]),
        ("relative-json-pointer", ["0#", "0-1/a"], ["/a", "01/a"]),
        ("regex", [r"\p{L}(?<n>a)\k<n>"], ["(?P<n>a)", "[b-a]"]),
        ("my-own", ["anything"], []),
    ],
)
async def test_a_format_follows_its_standard(name, right, wrong):
    assert [text for text in right + wrong if await fits({"format": name}, text)] == right


@pytest.mark.parametrize(
    ("pattern", "right", "wrong"),
    [
        (r"^[\p{L} ]+$", "Zoë Ω", "Zo3"),
        (r"^\p{Script=Greek}$", "Ω", "O"),
        (r"^(?<$q>['\x22]).*\k<$q>$", "'a'", "'a\""),
        (r"^\u{1F600}\uD83D\uDE00$", "😀😀", "😀"),
        (r"^\cJ[^]$", "\n\n", "\n"),
        (r"^\d\-\w$", "1-a", "١-é"),
        (r"^a$", "a", "a\n"),
        (r"^[\w-.]+$", "a-.", "a,"),
        (r"^{a}$", "{a}", "a"),
        # Python's own syntax.
        (r"^(?P<x>a)(?P=x)\Z", "aa", "ab"),
        (r"(?i)^\w+$", "É", "!"),
        (r"^[^]]+$", "a", "]"),
        (r"^[^][]+$", "a", "["),
        (r"^a{,2}b*+$", "aab", "aaa"),
        (r"^[\N{DIGIT ONE}]$", "1", "N"),
    ],
)
async def test_a_pattern_means_the_same_wherever_it_stands(pattern, right, wrong):
    for draft in DRAFTS:
        inner = {"$schema": draft, "patternProperties": {pattern: {}}, "additionalProperties": False}
        places = [
            ({"$schema": draft, "pattern": pattern}, str),
            (inner, lambda text: {text: 1}),
            ({"$schema": draft, "items": {"$ref": "#"}, "pattern": pattern}, lambda text: [[text]]),
            ({"$ref": "#/parts/a", "parts": {"a": inner}}, lambda text: {text: 1}),
            ({"propertyNames": {"$schema": draft, "pattern": pattern}}, lambda text: {text: 1}),
            (
                {"allOf": [{"$schema": draft, "patternProperties": {pattern: {}}}], "unevaluatedProperties": False},
                lambda text: {text: 1},
            ),
        ]
        for schema, holding in places:
            assert (await fits(schema, holding(right)), await fits(schema, holding(wrong))) == (True, False), schema


ATOMS = [*"ab1é.^$ -", *(f"\\{letter}" for letter in "dDwWsSbBn1"), r"\p{L}", r"\P{L}", r"\k<n>", r"\u{61}", "[^]"]
MEMBERS = [*"ab1é^&|~[", "a-z", r"\-", *(f"\\{letter}" for letter in "dDwWsSbn"), r"\p{L}", r"\P{L}", r"\p{Ll}"]
SETS = st.builds(
    "[{}{}]".format, st.sampled_from(["", "^"]), st.lists(st.sampled_from(MEMBERS), max_size=3).map("".join)
)
PATTERNS = st.recursive(
    st.builds("{}{}".format, st.sampled_from(ATOMS) | SETS, st.sampled_from(["", "", "", "*", "+?", "{2}"])),
    lambda inner: (
        st.builds("{}{}{}".format, inner, st.sampled_from(["", "", "|"]), inner)
        | st.builds("({}{})".format, st.sampled_from(["", "?:", "?<n>", "?=", "?!", "?<=", "?s:", "?m:"]), inner)
    ),
    max_leaves=5,
)


@settings(max_examples=scaled(500))
@given(PATTERNS, st.lists(st.text("abA1é١ -\n\r\x1c\u2028\ufeff", max_size=4), min_size=5))
def test_a_pattern_means_what_it_does_to_an_ecma_engine(pattern, texts):
    try:
        theirs = regress.Regex(pattern, "u")
    except regress.RegressError:
        assume(False)
    assume("][]" not in pattern)
    assert [bool(ecma(pattern).search(text)) for text in texts] == [bool(theirs.find(text)) for text in texts]


@pytest.mark.parametrize("pattern", ["(", "[a", "a\\", r"\k<none>", r"\p{Nonsense}", r"\e", "((a{999}){999}){999}"])
def test_a_bad_pattern_is_refused_before_the_run_wherever_it_stands(pattern):
    for schema in (
        {"pattern": pattern},
        {"$schema": DRAFTS[0], "patternProperties": {pattern: {}}},
        {"$ref": "#/parts/a", "parts": {"a": {"pattern": pattern}}},
    ):
        with pytest.raises(InputError, match=f"`{re.escape(pattern)}` is not a regular expression"):
            verify_check(Check(schema=schema), ".")


NAMES = st.sampled_from("abc")
VALUES = st.recursive(
    st.sampled_from([0, 1, 1.0, "a", None]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner),
    max_leaves=5,
)
ONE = ["additionalProperties", "unevaluatedProperties", "unevaluatedItems", "items", "contains", "if", "then", "else"]
SCHEMAS = st.recursive(
    st.sampled_from([True, False, {"type": "integer"}, {"required": ["a"]}, {"uniqueItems": True}]),
    lambda inner: st.lists(
        st.tuples(st.sampled_from([*ONE, "not"]), inner)
        | st.tuples(st.sampled_from(["allOf", "anyOf", "oneOf", "prefixItems"]), st.lists(inner, min_size=1))
        | st.tuples(
            st.sampled_from(["properties", "patternProperties", "dependentSchemas"]), st.dictionaries(NAMES, inner)
        ),
        max_size=3,
    ).map(dict),
    max_leaves=6,
)


@settings(max_examples=scaled(300))
@given(SCHEMAS, st.lists(VALUES, min_size=4))
def test_our_keywords_agree_with_jsonschemas(part, values):
    schema = {"$defs": {"a": part}, "$ref": "#/$defs/a", "unevaluatedProperties": False, "unevaluatedItems": False}
    ours, theirs = checking(Draft202012Validator)(schema), Draft202012Validator(schema)
    assert patterns.within(TimeLimit(60), lambda: [*map(ours.is_valid, values)]) == [*map(theirs.is_valid, values)]


async def test_a_reply_with_two_values_is_told_that_it_is_ambiguous():
    finding = await run_check(Check(schema={"type": "object"}), CheckInput('{"a": 1} or {"a": 2}', ".", {}, str))
    assert (finding.verdict, finding.reason) == ("FLAG", "the reply is ambiguous: it has more than one JSON value")


async def test_a_price_is_a_multiple_of_a_cent():
    assert [price for price in (19.99, 0.07, 3, 0.075) if await fits({"multipleOf": 0.01}, price)] == [19.99, 0.07, 3]


async def test_a_long_list_is_checked_for_repeats_and_unevaluated_items():
    rows = [{"id": number} for number in range(30_000)]
    schema = {"uniqueItems": True, "items": True, "unevaluatedItems": False}
    assert await fits(schema, [*rows, {"id": True}])
    assert not await fits(schema, [*rows, {"id": 1.0}])


def doubling(last):
    """Forty levels, each of which tries the next twice."""
    levels = {f"n{n}": {"anyOf": [{"$ref": f"#/$defs/n{n + 1}"}] * 2} for n in range(40)}
    return {"$ref": "#/$defs/n0", "$defs": {**levels, "n40": last}}


SLOW, TEXT = "^(a|aa)+$", "a" * 99 + "!"


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"patternProperties": {SLOW: {}}}, {TEXT: 1}),
        ({"additionalProperties": False, "patternProperties": {SLOW: {}}}, {TEXT: 1}),
        ({"$schema": DRAFTS[3], "unevaluatedProperties": False, "patternProperties": {SLOW: {}}}, {TEXT: 1}),
        ({"$schema": DRAFTS[2], "items": {"$ref": "#"}, "pattern": SLOW}, [TEXT]),
        ({"items": {"not": {"pattern": SLOW}}}, ["a" * 18 + "!"] * 50_000),
        (doubling({"type": "null"}), 1),
    ],
    ids=["names", "additional", "unevaluated", "under $ref", "many short searches", "branches"],
)
@slow
async def test_a_slow_schema_can_be_timed_out_and_ends_as_a_hard_failure(schema, value, monkeypatch):
    monkeypatch.setattr(patterns, "MAX_SECONDS", 0.3)
    verify_check(Check(schema=schema), ".")
    with anyio.move_on_after(0.05) as timeout:
        await check(schema, value)
    assert timeout.cancelled_caught
    with pytest.raises(CallError, match=r"took over 0\.3 s"):
        await check(schema, value)


@slow
def test_a_schema_that_is_slow_on_any_reply_is_refused_before_the_run():
    with pytest.raises(InputError, match="the schema took over"):
        verify_check(Check(schema=doubling(False)), ".")
