"""A JSON Schema's patterns, which are ECMA-262 regular expressions, rewritten for `regex`.

They are read as with JavaScript's `u` flag, except that stray brackets and escaped punctuation are literals.
A pattern with syntax that only Python has keeps Python's meaning throughout.
"""

import re
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING

from orchestrator.checks.patterns import compiled

if TYPE_CHECKING:
    import regex

_ESCAPE = (
    r"\\(?:u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}"
    r"|u\{[0-9a-fA-F]+\}|[pP]\{[\w= ]+\}|k<[^>]+>|c[A-Za-z]|0[0-7]{0,2}|[0-9]+|.)"
)
_TOKEN = re.compile(
    rf"{_ESCAPE}|\[(?:\\.|[^\]\\])*+\]|\((?:\?(?:<?[=!]|<[^>]+>|[ims]*(?:-[ims]+)?:|))?"
    r"|(?:[*+?]|\{(?:[0-9]+,?[0-9]*|,[0-9]*)\})[?+]?|.",
    re.DOTALL,
)
_MEMBER = re.compile(rf"({_ESCAPE}|.)(?:-({_ESCAPE}|.))?", re.DOTALL)
# Tokens that only Python has: `(?P<name>`, `(?i)` and other groups, escapes, `{,3}`, `*+` and `[[:alpha:]]`.
_PYTHON = re.compile(r"\(\?|\\[AZzNUa]|\{,.*|[*+?{].*\+|\[.*\[:\w+:\]|\[(?:[^\\]|\\.)*\\[NUa].*", re.DOTALL)

_WORD = "[0-9A-Za-z_]"
_LINE_END = r"[\n\r\u2028\u2029]"
_ANY = r"[\x00-\U0010ffff]"
_SETS = {"d": "[0-9]", "w": _WORD, "s": r"[\t-\r\u2028\u2029\ufeff\p{Zs}]"}
_SETS |= {letter.upper(): f"[^{members[1:]}" for letter, members in _SETS.items()}
_CONTROLS = {"b": 8, "t": 9, "n": 10, "v": 11, "f": 12, "r": 13}
_PLAIN = {
    "$": r"\Z",
    ".": f"[^{_LINE_END[1:]}",
    r"\b": f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))",
    r"\B": f"(?:(?<={_WORD})(?={_WORD})|(?<!{_WORD})(?!{_WORD}))",
    "[]": "(?:(?!))",
    "[^]": _ANY,
}
# What a token means instead under a flag, as in `(?s:.)`.
_FLAGGED = {"s": {".": _ANY}, "m": {"^": rf"(?<=\A|{_LINE_END})", "$": rf"(?=\Z|{_LINE_END})"}}


@lru_cache(maxsize=1024)
def ecma(pattern: str) -> "regex.Pattern[str]":
    """Raises `ValueError` or `regex.error` if it is no pattern."""
    tokens: list[str] = _TOKEN.findall(pattern)
    # To Python, `[]a]` and `[^][]` are each one set.
    bracket_first = any(
        token in ("[]", "[^]") and (after == "[]" or "]" in tokens) for token, after in pairwise(tokens)
    )
    if bracket_first or any(map(_PYTHON.fullmatch, tokens)):
        return compiled(pattern)
    # Version 1 has sets within sets.
    return compiled(f"(?V1){_rewritten(tokens)}")


def _rewritten(tokens: list[str]) -> str:
    captures = [at for at, token in enumerate(tokens) if token == "(" or (token[:3], token[-1]) == ("(?<", ">")]
    numbers = {at: number for number, at in enumerate(captures, 1)}
    # For each open group, its number if it captures, and its flags.
    groups: list[tuple[int | None, set[str]]] = [(None, set())]
    parts = []
    for at, token in enumerate(tokens):
        flags = groups[-1][1]
        if token[0] == "(":
            on, _, off = token[2:-1].partition("-") if token[-1] == ":" else ("", "", "")
            groups.append((numbers.get(at), (flags | set(on)) - set(off)))
            case = "i-f" if "i" in on else "-i" if "i" in off else ""
            part = "(" if at in numbers else f"(?{case}:" if token[-1] == ":" else token
        elif token == ")" and len(groups) > 1:
            groups.pop()
            part = token
        elif re.fullmatch(r"\\(?:k<.*|[1-9][0-9]?)", token):
            meant = [n for start, n in numbers.items() if token == f"\\{n}" or token[2:] == tokens[start][2:] != ""]
            if not meant:
                raise ValueError(f"{token} names no group")
            # A reference to a group that has not matched matches nothing, and does not fail.
            closed = [number for number in meant if number not in dict(groups)]
            part = f"(?:{''.join(f'(?({number})(?P={number}))' for number in closed)})"
        else:
            flagged = (_FLAGGED[flag][token] for flag in flags if token in _FLAGGED.get(flag, ()))
            part = next(flagged, None) or _PLAIN.get(token) or _atom(token)
        parts.append(part)
    return "".join(parts)


def _atom(token: str) -> str:
    if token[0] == "\\":
        return _member(token)
    if token[0] != "[" or len(token) == 1:
        return token
    negated, members = token[1] == "^", []
    for first, last in _MEMBER.findall(token[1 + negated : -1]):
        ends = [_member(end) for end in (first, last) if end]
        # The hyphen in `[\w-.]` is a literal.
        members.append(("-" if all(end.startswith(r"\U") for end in ends) else r"\-").join(ends))
    # `regex` takes a set that holds a property and its opposite for any character, also when the set is negated.
    if negated and r"\P" in token:
        return f"(?:(?![{''.join(members)}]){_ANY})"
    return f"[{'^' * negated}{''.join(members)}]"


def _member(token: str) -> str:
    """One character or a set of them, in a form that means the same inside and outside a set."""
    letter, rest = token[1:2], token[2:]
    if letter in _SETS:
        return _SETS[letter]
    if letter in ("p", "P") and rest:
        return token
    if letter in _CONTROLS:
        code = _CONTROLS[letter]
    elif letter == "c" and rest:
        code = ord(rest) % 32
    elif letter == "u" and "\\" in rest:
        code = ord(bytes.fromhex(token.replace(r"\u", "")).decode("utf-16-be"))
    elif letter in ("u", "x") and rest:
        code = int(rest.strip("{}"), 16)
    elif letter.isascii() and letter.isdigit():
        code = int(token[1:], 8)
    elif token == "\\" or (letter.isascii() and letter.isalpha()):
        raise ValueError(f"bad escape {token}")
    else:
        code = ord(token[-1])
    return rf"\U{code:08x}"
