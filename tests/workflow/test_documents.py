import json
import math
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.core.errors import InputError
from orchestrator.workflow import documents
from orchestrator.workflow.documents import parse_yaml, read_lines, read_text, split_front_matter, unfenced


@pytest.mark.parametrize(
    ("typed", "value"),
    {
        "no": "no",
        "on": "on",
        "off": "off",
        "TRUE": True,
        "010": 10,
        "0o10": 8,
        "0x1F": 31,
        "1e3": 1000.0,
        "-.inf": -math.inf,
        "1_000": "1_000",
        "12:30": "12:30",
        "2024-01-02": "2024-01-02",
        "~": None,
        "": None,
        "'1'": "1",
        "!!str 1": "1",
    }.items(),
)
def test_scalars_are_those_of_yaml_1_2(typed, value):
    found = parse_yaml(f"key: {typed}", "f").data["key"]
    assert (found, type(found)) == (value, type(value))


def test_keys_and_written_values_stay_as_typed():
    document = parse_yaml("01: [1.10, true]\n1: x", "f")
    assert document.data == {"01": [1.1, True], "1": "x"}
    assert document.written == {"01": ["1.10", "true"], "1": "x"}


def test_a_mapping_wins_over_what_it_merges_and_an_earlier_merge_over_a_later():
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc:\n  x: 0\n  <<: [*a, *b]"
    assert parse_yaml(text, "f").data["c"] == {"x": 0, "y": 1, "z": 2}


def test_a_path_is_located_as_far_as_it_exists():
    document = parse_yaml("# note\ntasks:\n  a:\n    needs:\n      - x\n      - y\n    checks:\n      files: z", "f")
    assert document.locate(("tasks", "a", "needs", 1)) == "f:6"
    assert document.locate(("tasks", "a", "absent", "needs")) == "f:3"
    assert document.locate(("tasks", "a", "checks", 0, "files")) == "f:8"
    assert document.locate(()) == "f:1"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", "f:3: the key 'a' is repeated"),
        ("a: 1\n---\nb: 2", "f:2: a second YAML document"),
        ("a:\n\tb: 1", "f:2: .*not tabs"),
        ("a: {{ item }}", "f:1: .*in quotes"),
        ("a: note: this", "f:1: .*in quotes"),
        ("a:\xa01\nb: 2", "no-break space"),
        ("```yaml\na: 1\n```", "code fence"),
        ("command: ! grep -q TODO", "f:1: YAML reads a leading `!` as a tag"),
        ("a: !!python/object:os.system x", "as a tag"),
        ("a: *b", "no anchor `&b`"),
        ("a: &a [*a]", "no anchor `&a`"),
        ("a: {<<: 1}", "takes a mapping"),
        ("a: é\nb: \0", r"f:2: .*U\+0000"),
        ('a: "open\nb: 1', "from line 1"),
        pytest.param("[" * 100_000, "f:1: .*(deep|depth)", id="flow-nesting"),
        pytest.param("- " * 100_000, "the limit is 100 levels", id="block-nesting"),
    ],
)
def test_a_fault_names_its_line_and_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse_yaml(text, "f")


@pytest.mark.parametrize(
    ("first", "each", "limit"),
    [("x", 9, "3,000,000 values"), ("x" * 100_000, 9, "268,435,456 characters"), ("x", 1, "100 levels")],
    ids=["values", "text", "depth"],
)
def test_aliases_count_as_what_they_expand_to(first, each, limit):
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * each)}]" for n in range(1, 200)]
    with pytest.raises(InputError, match=limit):
        parse_yaml("\n".join([f"a0: &a0 {first}", *levels]), "f")


@pytest.mark.parametrize("value", ["1,", "- 1\n", "a: 1\n"])
def test_a_document_plainly_over_the_limit_is_refused_before_it_is_parsed(value):
    with pytest.raises(InputError, match="f is too large: the limit is 3,000,000 values"):
        parse_yaml("!not-reached " + value * (documents.MAX_VALUES + 1), "f")


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text("aé :#'\"1"),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("ab1 "), inner),
    max_leaves=15,
)


@given(JSON_VALUES)
def test_json_reads_as_json(value):
    assert parse_yaml(json.dumps(value), "f").data == value


@given(st.lists(st.sampled_from([*"[]{}:,-?&*!|>'\"#%a1 \n\t", "<<", ": ", "---", "&a ", "*a", "\x85"])).map("".join))
def test_any_text_gives_a_document_or_an_input_error(text):
    with suppress(InputError):
        document = parse_yaml(text, "f")
        assert document.data is None or isinstance(document.data, dict | list | str | int | float)
        assert document.locate(("a", 0)).startswith("f:")


def test_a_bom_and_windows_line_ends_are_dropped():
    Path("f").write_bytes(b"\xef\xbb\xbfa\r\nb\r")
    assert read_text("f", 4) == "a\nb\n"
    assert list(read_lines("f")) == ["a\n", "b\n"]


def test_a_file_that_cannot_be_read_says_why(monkeypatch):
    Path("wide").write_text("hello", "utf-16")
    Path("long").write_text("ok\n" + "x" * 11)
    monkeypatch.setattr(documents, "MAX_LINE", 10)
    for name, message in {"wide": "not UTF-8", "long": "too large", "absent": "No such", ".": "directory"}.items():
        with pytest.raises(InputError, match=message):
            read_text(name, 10)
    with pytest.raises(InputError, match="long:2: the line is too long"):
        list(read_lines("long"))


def test_front_matter_keeps_the_line_numbers_of_its_file():
    front, body = split_front_matter("\n---\na: 1\nb: 2\n---\nBody\n---\nmore")
    assert body == "Body\n---\nmore"
    assert parse_yaml(front, "f").locate(("b",)) == "f:4"
    assert split_front_matter("Title\n---\na: 1\n---") == (None, "Title\n---\na: 1\n---")


@pytest.mark.parametrize("text", ["```json\n[1]\n```", " ```\r\n[1]\r\n```\n", "~~~~JSON\n[1]\n~~~~", "```json[1]```"])
def test_one_code_block_is_unwrapped(text):
    assert unfenced(text) == "[1]"


@pytest.mark.parametrize("text", ["Here:\n```\n[1]\n```", "```\n[1]\n```\nor\n```\n[2]\n```", "```\n[1]"])
def test_anything_but_one_code_block_is_left_alone(text):
    assert unfenced(text) == text
