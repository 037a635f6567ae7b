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
    | \[(?![\d\s.,-]{1,40}\))\s*+(?:["'“{\[\]]|/[/*]|[\w.+-]++\s*+(?:[,\]]|\Z)|\Z)""",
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
_CITING = re.compile(r"\b(?:see|cf|sources?|references?)\W*+\Z", re.IGNORECASE)
# No line of valid JSON ends like this.
_FENCE = re.compile(r"(?<![`~])[`~]{3,}+[\w-]*+[ \t\r]*+$", re.MULTILINE)
_KEYWORDS = {"object": {"properties", "required", "additionalProperties"}, "array": {"items", "prefixItems"}}
_MOST_BRACKETS = 10_000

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
    SET_APART = 2


class _Candidate(NamedTuple):
    standing: _Standing
    text: str
    value: Any


def json_value(reply: str, schema: Mapping[str, Any]) -> str:
    """The value as it was written, or the reply itself if it has none.

    Any sentence may hold a number or a word, so these count only as the whole reply or a whole fenced block.
    """
    try:
        with suppress(ValueError):
            _DECODER.decode(whole := reply.strip().strip("`*").strip())
            return whole
        return _choose(f"\n{reply}", schema) or reply
    except RecursionError:
        raise UnclearValueError("the reply is not JSON: it is nested too deeply") from None


def _choose(text: str, schema: Mapping[str, Any]) -> str | None:
    kind = schema.get("type") or next((kind for kind, words in _KEYWORDS.items() if not words.isdisjoint(schema)), None)

    def fits(one: _Candidate) -> bool:
        return kind not in ("object", "array") or isinstance(one.value, dict if kind == "object" else list)

    parts = _FENCE.split(text)
    blocks = dict.fromkeys(map(str.strip, parts[1:-1:2]))
    fenced = [one for block in blocks for one in _decoded(block, _Standing.SET_APART)]
    if found := list(filter(fits, fenced)):
        # Beside a fenced value, only another of its kind on lines of its own can be a second answer.
        with suppress(UnclearValueError):
            for one in _containers("\n".join(parts[::2]), numbers=False):
                if one.standing == _Standing.SET_APART and type(one.value) is type(found[0].value):
                    found.append(one)
    else:
        every = list(_containers(text, numbers=kind == "array"))
        # A schema with no `type` would pass a value of the wrong kind. Any other says what is wrong with it.
        found = list(filter(fits, every)) or (every + fenced if "type" in schema else [])
        found = [one if _NUMBERS.fullmatch(one.text) else one._replace(standing=_Standing.SET_APART) for one in found]
    best = max((one.standing for one in found), default=None)
    found = [one for one in found if one.standing == best]
    if any(one.value != found[0].value for one in found):
        raise UnclearValueError("the reply is ambiguous: it has more than one JSON value")
    return found[0].text if found else None


def _decoded(written: str, standing: _Standing) -> list[_Candidate]:
    """The value, or none if the text is not meant as one."""
    try:
        return [_Candidate(standing, written, _DECODER.decode(written))]
    except ValueError as error:
        if _MEANT_AS_JSON.match(written) and not _PLACEHOLDER.search(written):
            raise UnclearValueError(f"the reply is not JSON: {error}") from None
        return []


def _containers(text: str, numbers: bool) -> Iterator[_Candidate]:
    """The outermost objects and arrays. A list of numbers within a sentence counts only with `numbers`."""
    end = 0
    for _ in range(_MOST_BRACKETS):
        if not (opening := _OPENING.search(text, end)):
            return
        start = opening.start()
        end, near = _closing(text, start), max(start - _NEAR, 0)
        for one in _decoded(text[start:end], _standing(text, start, end)):
            in_prose = one.standing == _Standing.IN_PROSE
            if in_prose and (_NOTATION.fullmatch(one.text) or _SUBSCRIPTED.match(text, start - 1)):
                continue
            if _NUMBERS.fullmatch(one.text) and ((in_prose and not numbers) or _CITING.search(text, near, start)):
                continue
            if _KEY_BEFORE.search(text, near, start) or _MORE_AFTER.match(text, end):
                raise UnclearValueError("the reply is not JSON: its brackets do not match")
            yield one
    raise UnclearValueError("the reply is ambiguous: it has too many brackets outside any value")


def _closing(text: str, start: int) -> int:
    """Where the bracket at `start` is closed."""
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text, start):
        if token.lastindex:
            depth += 1 if token[1] else -1
            if not depth:
                return token.end()
    raise UnclearValueError(f"the reply is not JSON: a `{text[start]}` is never closed")


def _standing(text: str, start: int, end: int) -> _Standing:
    """A value is set apart on lines of its own, and introduced as in "It is [1]." or "Result: [1]"."""
    near = max(start - _NEAR, 0)
    if _LINE_END.match(text, end) and _LINE_START.search(text, near, start):
        return _Standing.SET_APART
    if _SENTENCE_END.match(text, end) and _INTRODUCTION.search(text, near, start):
        return _Standing.INTRODUCED
    return _Standing.IN_PROSE
