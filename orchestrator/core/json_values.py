"""Finding the one JSON value in a reply that has prose or a code fence round it, in time linear in its length."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import IntEnum
from typing import Any, NamedTuple

# Numbers stay as their text, so that `1`, `1.0` and `true` differ and no number is too long to read.
_DECODER = json.JSONDecoder(parse_int=str.encode, parse_float=str.encode, parse_constant=str.encode)

# A bracket that starts data, valid or not. Any other is prose, as in "[see below]", "{name}" and "[0, 1)".
_OPENING = re.compile(
    r"""\{\s*+(?:["'“{}\[/\#]|[\w$-]++\s*+:|\Z)
    | \[(?![\d\s.,-]{1,40}\))\s*+(?:["'“{\[\]/]|[\w.+-]++\s*+(?:[,\]]|\Z)|\Z)""",
    re.VERBOSE,
)
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|([{\[])|([}\]])', re.DOTALL)
_MEANT_AS_JSON = re.compile(r'[{\[][\s{\[]*+"')
_PLACEHOLDER = re.compile(r":\s*+(?:<|\.\.\.|…)")
# What surrounds a part of a larger value whose own brackets are missing.
_KEY_BEFORE = re.compile(r"""[\n{,]\s*+(["'])[^"'\n]*+\1\s*+:\s*+\Z""")
_MORE_AFTER = re.compile(r"""\s*+(?:[}\]]|,\s*+(?:["'][^"'\n]{0,80}["']\s*+:|\Z))""")
# Valid JSON that prose also has: a citation, a check box, an empty pair. Several numbers may be either.
_NOTATION = re.compile(r"\[\s*+\d*+\s*+\]|\{\s*+\}")
_NUMBERS = re.compile(r"\[[\d\s,]*+\]")
_SUBSCRIPTED = re.compile(r"[\w\])]\[")
_SCALAR = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?|-?\d[\d.eE+-]*(?<!\.)|true|false|null')

_NEAR = 100
_LINE_START = re.compile(r"(?:\n|```\w*+)[ \t`*]*+\Z")
_LINE_END = re.compile(r"[ \t\r`*]*+(?:\n|\Z)")
_INTRODUCTION = re.compile(r"(?:[:=](?=[\s`*])|\bis|\bare)[\s`*]*+\Z")
_SENTENCE_END = re.compile(r"[`*]*+(?:[.!](?:\s|\Z)|[ \t\r]*+(?:\n|\Z))")


class UnclearValueError(ValueError):
    """The reply has a broken value, or more than one."""


class _Standing(IntEnum):
    """How surely a value is the answer, and not part of a sentence."""

    IN_PROSE = 0
    INTRODUCED = 1
    CERTAIN = 2


class _Candidate(NamedTuple):
    standing: _Standing
    text: str
    value: Any


def json_value(reply: str, schema: Mapping[str, Any]) -> str:
    """The value as it was written, or the reply itself if it has none. Only the schema's `type` is looked at."""
    try:
        with suppress(ValueError):
            _DECODER.decode(whole := reply.strip())
            return whole
        return _choose(f"\n{reply}", schema.get("type")) or reply
    except RecursionError:
        raise UnclearValueError("the reply is not JSON: it is nested too deeply") from None


def _choose(text: str, kind: object) -> str | None:
    found, prose = _containers(text)
    if kind not in ("object", "array") and all(one.standing < _Standing.CERTAIN for one in found):
        found += _scalars(text, prose)
    if not found:
        return None
    best = max(one.standing for one in found)
    found = [one for one in found if one.standing == best]
    if kind in ("object", "array"):
        found = [one for one in found if isinstance(one.value, dict) == (kind == "object")] or found
    if any(one.value != found[0].value for one in found):
        raise UnclearValueError("the reply is ambiguous: it has more than one JSON value")
    return found[0].text


def _containers(text: str) -> tuple[list[_Candidate], list[tuple[int, int]]]:
    """The outermost objects and arrays, and the spans of text between them."""
    found, prose, end = [], [], 0
    while opening := _OPENING.search(text, end):
        start = opening.start()
        prose.append((end, start))
        end = _closing(text, start)
        written = text[start:end]
        try:
            value = _DECODER.decode(written)
        except ValueError as error:
            if _MEANT_AS_JSON.match(written) and not _PLACEHOLDER.search(written):
                raise UnclearValueError(f"the reply is not JSON: {error}") from None
            continue
        standing = _standing(text, start, end)
        if standing == _Standing.IN_PROSE and (_NOTATION.fullmatch(written) or _SUBSCRIPTED.match(text, start - 1)):
            continue
        if _KEY_BEFORE.search(text, max(start - _NEAR, 0), start) or _MORE_AFTER.match(text, end):
            raise UnclearValueError("the reply is not JSON: its brackets do not match")
        found.append(_Candidate(standing if _NUMBERS.fullmatch(written) else _Standing.CERTAIN, written, value))
    return found, [*prose, (end, len(text))]


def _closing(text: str, start: int) -> int:
    """Where the bracket at `start` is closed."""
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text, start):
        if token.lastindex:
            depth += 1 if token[1] else -1
            if not depth:
                return token.end()
    raise UnclearValueError(f"the reply is not JSON: a `{text[start]}` is never closed")


def _scalars(text: str, prose: list[tuple[int, int]]) -> Iterator[_Candidate]:
    """Any sentence may have a number or the word "true" in it, so these count only where they are set apart."""
    for span in prose:
        for token in _SCALAR.finditer(text, *span):
            if standing := _standing(text, *token.span()):
                with suppress(ValueError):
                    yield _Candidate(standing, token[0], _DECODER.decode(token[0]))


def _standing(text: str, start: int, end: int) -> _Standing:
    """A value is certain on lines of its own, and introduced as in "The answer is 42." or "Result: [1]"."""
    near = max(start - _NEAR, 0)
    if _LINE_END.match(text, end) and _LINE_START.search(text, near, start):
        return _Standing.CERTAIN
    if _SENTENCE_END.match(text, end) and _INTRODUCTION.search(text, near, start):
        return _Standing.INTRODUCED
    return _Standing.IN_PROSE
