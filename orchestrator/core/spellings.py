"""Finding a text however it is escaped: in JSON, once or more, in a Python repr, or in a URL."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import quote, quote_plus

# Each round of escaping doubles a backslash, so this allows for three.
_MOST_BACKSLASHES = 8
_ESCAPE = rf"\\{{1,{_MOST_BACKSLASHES}}}"
_SHORT_ESCAPES = {"\n": "n", "\r": "r", "\t": "t", "\b": "b", "\f": "f"}
_ALPHANUMERIC = "(?:3[0-9]|[46][1-9a-fA-F]|[57][0-9aA])"
_BACKSLASHED, _PERCENTED = re.compile(rf"\\(?:u00|x){_ALPHANUMERIC}"), re.compile(f"%{_ALPHANUMERIC}")
# The most characters that `pattern_of` takes for one byte of a text.
MOST_GROWTH = _MOST_BACKSLASHES + len("u0000")


def anchor_of(text: str) -> str:
    """The longest part that usual escaping leaves as it is."""
    return max(re.split(r"[^A-Za-z0-9]+", text), key=len)


def escapes_anchors(text: str) -> bool:
    """Whether a text has escaped letters or digits, which few encoders write."""
    return bool(("\\" in text and _BACKSLASHED.search(text)) or ("%" in text and _PERCENTED.search(text)))


@lru_cache(maxsize=1024)
def pattern_of(text: str) -> re.Pattern[str]:
    return re.compile("".join(map(_spelt, re.findall(r"\\+|.", text, re.DOTALL))))


def usual_spellings(text: str) -> Iterator[str]:
    in_json = json.dumps(text)[1:-1]
    yield from (text, in_json, in_json.replace("/", "\\/"), json.dumps(in_json)[1:-1], repr(text)[1:-1])
    yield from (quote(text, errors="replace"), quote(text, "", errors="replace"), quote_plus(text, errors="replace"))
    yield text.replace("\n", "\r\n")


def _spelt(piece: str) -> str:
    """A pattern for one character, or for a run of backslashes."""
    if piece[0] == "\\":
        return rf"(?:{_ESCAPE}u005[cC]|\\|%(?:25)?5[cC]){{{len(piece)},{len(piece) * _MOST_BACKSLASHES}}}"
    utf8 = piece.encode(errors="surrogatepass").hex(" ").split()
    utf16 = piece.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    coded = [
        "".join(f"%(?:25)?{byte}" for byte in utf8),
        "".join(f"{_ESCAPE}u{unit}" for unit in utf16),
        "".join(f"{_ESCAPE}x{byte}" for byte in utf8),
    ]
    if not piece.isascii():
        coded.append(f"{_ESCAPE}(?:x{ord(piece):02x}|U{ord(piece):08x})")
    forms = [re.escape(piece), f"(?i:{'|'.join(coded)})"]
    if not piece.isalnum():
        forms.append(_ESCAPE + re.escape(_SHORT_ESCAPES.get(piece, piece)))
    if piece in " \n":
        forms.append(r"\+" if piece == " " else r"\r\n")
    return f"(?:{'|'.join(forms)})"
