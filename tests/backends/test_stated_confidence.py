import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.backends.stated_confidence import find


def read(answer):
    stated = find(answer, "CONFIDENCE")
    return (stated.removed_from(answer), stated.value) if stated else (answer, None)


@pytest.mark.parametrize(
    "line",
    [
        "CONFIDENCE: 0.9",
        "confidence: .90.",
        "Confidence = 0,9",
        "**Confidence:** 90%",
        "**CONFIDENCE**: **90 %**",
        "`CONFIDENCE: 0.9`",
        "CONFIDENCE: <0.9>",
        "- Confidence score: 9/10",
        "(Confidence: 90 percent)",
        "CONFIDENCE: ~0.9 (the text is clear)",
    ],
)
@pytest.mark.parametrize("layout", ["billing\n{}", "billing\r\n\r\n{}\r\n"])
def test_the_line_is_read_however_it_is_dressed(line, layout):
    assert read(layout.format(line)) == ("billing", pytest.approx(0.9))


@pytest.mark.parametrize(
    ("answer", "clean"),
    [
        ('{"a": 1}\nCONFIDENCE: 1', '{"a": 1}'),
        ('{"a": 1} CONFIDENCE: 1', '{"a": 1}'),
        ("billing **CONFIDENCE: 100%**", "billing"),
        ('```json\n{"a": 1}\n```\nCONFIDENCE: 1', '```json\n{"a": 1}\n```'),
        ('```json\n{"a": 1}\nCONFIDENCE: 1\n```', '```json\n{"a": 1}\n```'),
        ("billing\n```\nCONFIDENCE: 1\n```", "billing"),
        ("billing\nVERDICT: PASS\nCONFIDENCE: 1", "billing\nVERDICT: PASS"),
        ("billing\nCONFIDENCE: 1\n\n**Verdict:** PASS", "billing\n\n**Verdict:** PASS"),
        ("CONFIDENCE: 1\n\n  billing", "  billing"),
        ("CONFIDENCE: 1", ""),
    ],
)
def test_the_answer_is_left_clean_wherever_the_line_is(answer, clean):
    assert read(answer) == (clean, 1)


@pytest.mark.parametrize("said", ["high", "", "<number>", "90", "1.5", "-0.2", "120%", "0.8-0.9", "nan", "1e-9", "3/5"])
def test_a_malformed_line_is_removed_and_gives_no_confidence(said):
    assert read(f"billing\nCONFIDENCE: {said}") == ("billing", None)


@pytest.mark.parametrize(
    "answer",
    [
        "0.9",
        "billing\n90%",
        '{"label": "billing", "confidence": 0.9}',
        '{\n"CONFIDENCE": 0.9\n}',
        "Confidence: the key to success",
        "They reported this with confidence: 95%",
        "MIN_CONFIDENCE = 0.9",
        "name: x\nconfidence: 0.9\nsize: 3",
        "```python\nimport x\nCONFIDENCE = 0.9\n```",
    ],
)
def test_no_part_of_an_answer_is_taken_for_it(answer):
    assert read(answer) == (answer, None)


@given(st.text().filter(lambda text: text.strip() and "`" not in text), st.integers(0, 100))
def test_any_answer_comes_back_as_it_was(answer, percent):
    assert read(f"{answer}\nCONFIDENCE: {percent / 100}") == (answer.rstrip(), percent / 100)


def test_a_reply_that_runs_on_in_spaces_is_read_in_linear_time():
    answer = f"billing\n{' ' * 10**6}x"
    assert read(answer) == (answer, None)
