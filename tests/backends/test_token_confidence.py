import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.backends.token_confidence import Token, answer_probability


def halves(spelling, answer=None, has_verdict=False):
    """How many tokens count, when each is as likely as not. A bar separates them."""
    pieces = (spelling if isinstance(spelling, bytes) else spelling.encode()).split(b"|")
    tokens = [Token(math.log(0.5), data=list(piece)) for piece in pieces]
    probability = answer_probability(tokens, answer or b"".join(pieces).decode(), (0, 0), has_verdict)
    return probability and round(-math.log2(probability))


@pytest.mark.parametrize(
    ("spelling", "counted"),
    [
        ("bill|ing", 2),
        ("\n| two| |words|\n\n", 2),
        ('{"|queue|":| "|bill|ing|",| "|urgent|":| true|}', 3),
        ('{"|a|":"b|"}', 1),
        ('```|json|\n|{"|n|":| -|1|.|5|}|\n|```', 4),
        ('{"|a|":| [|{"|b|":| null|},| "|c\\":|"]|}', 2),
        ('{"|names|":| []|,"|note|":| ""|}', 2),
        ("```|\n|yes|\n|```", 1),
        ("{|not| JSON|}", 4),
        ("A|\n|VER|DICT|:| PASS", 1),
        ('["|é|"]|\n|VERDICT: PASS', 1),
        (b'{"|\xe5\x90|\x8d|":| "|\xf0\x9f|\xa6|\x9c|"}', 3),
    ],
)
def test_only_the_tokens_of_the_answer_or_its_values_count(spelling, counted):
    assert halves(spelling) == counted


def test_a_loosely_spelt_verdict_is_left_out_only_where_one_was_asked_for():
    assert [halves("yes|\n|**Verdict:**| pass", has_verdict=asked) for asked in (True, False)] == [1, 3]


def test_reasoning_that_the_server_took_out_and_an_end_mark_do_not_count():
    assert halves("<think>|d| or| e|?|</think>|\n|e|n|d|<end_of_turn>", "end") == 3


def test_tokens_that_do_not_cover_the_answer_give_no_confidence():
    assert halves("bill", "billing") is None


def test_tokens_without_bytes_that_split_a_character_all_count():
    tokens = [Token(math.log(0.5), text) for text in ("Z", "bytes:\\xc3", "bytes:\\xbc", "rich")]
    assert answer_probability(tokens, "Zürich", (0, 0), False) == pytest.approx(0.5**4)


@given(st.dictionaries(st.text(), st.text(st.characters(categories=["L"]), min_size=1), min_size=1))
def test_with_a_token_for_each_byte_those_of_the_values_count(value):
    answer = json.dumps(value, ensure_ascii=False)
    tokens = [Token(-0.01, data=[byte]) for byte in answer.encode()]
    size = len("".join(value.values()).encode())
    assert answer_probability(tokens, answer, (0, 0), False) == pytest.approx(math.exp(-0.01 * size))
