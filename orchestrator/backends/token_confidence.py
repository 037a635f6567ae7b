"""A confidence from token probabilities: the probability of the answer as a whole."""

import math
import re
from collections.abc import Iterable, Sequence

import msgspec
from msgspec import Struct

from orchestrator.core.verdicts import read_verdict

Span = tuple[int, int]

_FENCED = re.compile(rb"\s*+```[^\n]*+\n(.*)```\s*+", re.DOTALL)
# A string, with its colon if it is a key; an empty array or object; a number, true, false or null.
_JSON_PART = re.compile(rb'"((?:[^"\\]++|\\.)*+)"(\s*+:)?|\[\s*+\]|\{\s*+\}|[\w.+-]++')
_END_MARK = re.compile(rb"<[^<>\s]+>")
# What servers that give no `bytes` may spell in ways of their own: space, and parts of characters.
_UNCERTAIN = re.compile(rb"bytes:|\\x[0-9a-f]{2}|<0x[0-9A-F]{2}>|[^!-~]")
_check_json = msgspec.json.Decoder(msgspec.Raw).decode


class Token(Struct, gc=False):
    logprob: float
    token: str = ""
    # A token may hold part of a character, which only its bytes can show.
    data: list[int] | None = msgspec.field(default=None, name="bytes")


def answer_probability(tokens: Sequence[Token], answer: str, left_out: Span, has_verdict: bool) -> float | None:
    """The product of the probabilities of the tokens that spell the answer, or for JSON its values.

    `answer` is the reply after any reasoning, and `left_out` a part of it that does not count. The tokens may also
    cover reasoning and an end mark. None if they do not cover the answer.
    """
    try:
        pieces = [bytes(token.data) if token.data else token.token.encode() for token in tokens]
    except ValueError:
        return None
    whole = answer.encode()
    if _END_MARK.fullmatch(pieces[-1]) and not whole.rstrip().endswith(pieces[-1]):
        pieces.pop()
    spelt = b"".join(pieces)
    if (at := spelt.rfind(whole.strip())) >= 0:
        start = at - (len(whole) - len(whole.lstrip()))
        counted = _within(_spans(_blanked(answer, left_out, has_verdict)), pieces, -start)
    elif _UNCERTAIN.sub(b"", whole) in _UNCERTAIN.sub(b"", spelt):
        # The answer's tokens cannot be told from the others. Counting them all can only understate.
        counted = list(range(len(pieces)))
    else:
        return None
    return math.exp(min(sum(tokens[index].logprob for index in counted), 0.0)) if counted else None


def _blanked(answer: str, left_out: Span, has_verdict: bool) -> bytes:
    """The answer's bytes, with spaces in place of `left_out` and of a verdict."""
    start, end = left_out
    if end:
        answer = answer[:start] + _spaces(answer[start:end]) + answer[end:]
    if (output := read_verdict(answer, {}, has_verdict, checker=False)[2]) is not answer:
        kept = set(map(str.strip, output.split("\n")))
        answer = "\n".join(line if line.strip() in kept else _spaces(line) for line in answer.split("\n"))
    return answer.encode()


def _spaces(text: str) -> str:
    return " " * len(text.encode())


def _spans(answer: bytes) -> Iterable[Span]:
    fenced = _FENCED.fullmatch(answer)
    start, end = fenced.span(1) if fenced else (0, len(answer))
    body = answer[start:end]
    if _is_json(body):
        values = (part for part in _JSON_PART.finditer(answer, start, end) if not part[2])
        return (part.span(1) if part[1] else part.span() for part in values)
    return [(end - len(body.lstrip()), start + len(body.rstrip()))]


def _is_json(body: bytes) -> bool:
    if not body.lstrip().startswith((b"{", b"[", b'"')):
        return False
    try:
        _check_json(body)
    except (ValueError, RecursionError):
        return False
    return True


def _within(spans: Iterable[Span], pieces: Sequence[bytes], position: int) -> list[int]:
    """The numbers of the pieces, other than space, that reach into a span. The first piece is at `position`."""
    found, index = [], 0
    for start, end in spans:
        while index < len(pieces) and position < end:
            position += len(pieces[index])
            if position > start and not pieces[index].isspace():
                found.append(index)
            index += 1
    return found
