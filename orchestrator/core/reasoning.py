"""Removing the `<think>` block that a reasoning model writes before its answer."""

import re

_OPENING = re.compile(r"\s*+<(think|thinking)>")
# Where the chat template wrote the opening tag, the reply has only the closing one. It stands on a line of its own
# or directly after the reasoning, whereas a mention of the tag is quoted or has a space before it.
_LONE_CLOSING = re.compile(r"(?:^|(?<=[\w.!?])|(?<=[.!?] ))</think>(?=[ \t\r]*+$|[\w{\[#*]|```)", re.MULTILINE)
_BLANK = re.compile(r"\s*\n|[ \t]*")


def without_reasoning(text: str) -> str:
    """The answer alone. There is none if the block never closes."""
    if "<" not in text:
        return text
    end = 0
    while opening := _OPENING.match(text, end):
        closing = f"</{opening[1]}>"
        if (at := text.find(closing, opening.end())) < 0:
            return ""
        end = at + len(closing)
    end = end or _lone_closing(text)
    # The answer's first line keeps its indentation.
    return text[blank.end() :] if end and (blank := _BLANK.match(text, end)) else text


def _lone_closing(text: str) -> int:
    """Where reasoning with no opening tag ends, or 0."""
    if "</think>" not in text or not (closing := _LONE_CLOSING.search(text)):
        return 0
    before = text[: closing.start()]
    line = before.rpartition("\n")[2]
    quoted = before.count("```") % 2 or line.count("`") % 2 or line.count('"') % 2
    return 0 if quoted or "<think>" in before else closing.end()
