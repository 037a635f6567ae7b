"""Reading and writing a settings file as nested tables."""

import io
import json
import re
import tomllib
from configparser import Error, RawConfigParser
from typing import Any

Document = dict[str, Any]
_INI = (".ini", ".cfg")


def parsed(path: str, content: bytes | None) -> Document | None:
    """None if it is no TOML, INI or JSON that can be read. A missing file is empty."""
    try:
        text = (content or b"").decode("utf-8-sig")
        if path.endswith(".toml"):
            return tomllib.loads(text)
        if path.endswith(_INI):
            (parser := _ini()).read_string(text)
            return {section: dict(parser[section]) for section in parser.sections()}
        found = _json(text or "{}") if path.endswith(".json") else None
    except (ValueError, Error, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def written(path: str, document: Document, like: bytes) -> bytes:
    """JSON is indented as `like` is, since a formatter may be among the checks."""
    if path.endswith(".toml"):
        import tomlkit

        return tomlkit.dumps(document).encode()
    if path.endswith(_INI):
        (parser := _ini()).read_dict(document)
        parser.write(text := io.StringIO())
        return text.getvalue().encode()
    indent = found[0].decode() if (found := re.search(rb"(?m)^[ \t]+", like)) else "  "
    return f"{json.dumps(document, indent=indent, ensure_ascii=False)}\n".encode(errors="backslashreplace")


def _json(text: str) -> object:
    try:
        return json.loads(text)
    # A tsconfig.json may have comments and trailing commas.
    except ValueError:
        import json5

        return json5.loads(text)


def _ini() -> RawConfigParser:
    # No section is special, so that [DEFAULT] is written back as it was read.
    parser = RawConfigParser(strict=False, default_section="\0")
    parser.optionxform = str  # type: ignore[assignment,method-assign]
    return parser
