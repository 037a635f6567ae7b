import pytest

from orchestrator.core.reasoning import without_reasoning


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("<think>Lima? No.</think>\nCusco", "Cusco"),
        ("\n <thinking>\nhm\n</thinking> Cusco", "Cusco"),
        ("<think>\n\n</think>\n\n<think>again</think>Cusco", "Cusco"),
        ("<think>hm</think>\n\n    indented\n", "    indented\n"),
        ("<think>hm</think>Close it with </think>.", "Close it with </think>."),
        ("<think>It may be Lima, or", ""),
        ("<think>Lima</think>\n", ""),
        ("Lima? No.\n</think>\n\nCusco", "Cusco"),
        ("Try\n```\nx\n```\nNo.\n</think>\n\nCusco", "Cusco"),
    ],
)
def test_reasoning_before_the_answer_is_removed(reply, answer):
    assert without_reasoning(reply) == answer


@pytest.mark.parametrize(
    "reply",
    [
        "Models write <think>like this</think> first.",
        "They write:\n<think>\nhm\n</think>\nand then answer.",
        "The block ends with </think>\nand then comes the answer.",
        "</think> is the closing tag.",
        "Use `</think>` to close it.",
        "Split on this:\n```\n</think>\n```",
        'text.split("</think>")[-1]',
        '{"raw": "done.</think>Lima"}',
        "s.split('a</think>b')",
        "x = 1  # up to</think>\ny = 2",
        "It stops at:\n\n</think>\n\nand goes on.",
        "Here is the closing tag.\n</think>\n\nThe answer follows it.",
        "```\nNo.\n</think>\n\nCusco\n```",
        "<think> and </think> go round it.",
        "<thinker>Kant</thinker>",
    ],
)
def test_an_answer_that_mentions_the_tag_is_whole(reply):
    assert without_reasoning(reply) == reply
