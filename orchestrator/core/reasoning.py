"""Removing the `<think>` block that a reasoning model writes before its answer."""

import re

_OPENING = re.compile(r"\s*+<(think|thinking)>(?! (?:and|or|is|opens|starts|tags?)\b)")
# Where the chat template wrote the opening tag, the reply has only the closing one, laid out exactly like this.
_LONE_CLOSING = re.compile(r"(?:\A\s*+|[.!?] ?\n)</think>(?=\n\n)")
# A reply that uses any of these may be about the tag.
_MENTION = re.compile(r"<think|\b(?:tag|token|marker|delimiter|template|transcript|reasoning)s?\b", re.IGNORECASE)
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
    if text.count("</think>") != 1 or _MENTION.search(text) or not (closing := _LONE_CLOSING.search(text)):
        return 0
    in_fence = any(text.count(fence, 0, closing.start()) % 2 for fence in ("```", "~~~", '"""'))
    return 0 if in_fence else closing.end()
