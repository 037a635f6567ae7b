"""Moving the tests of a Rust file, which are test-only items and examples in comments, onto its old code."""

import re
import tomllib
from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct

# Comments and literals are matched whole, so that a bracket within one is not counted.
_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?(?:\*/|\Z)|[bc]?r(\#*)".*?(?:"\1|\Z)|"(?:\\.|[^"\\])*+"?|'(?:\\.[^']{0,9}|[^'\\])'|\w+|\S""",
    re.DOTALL,
)
_FOR_TESTS = re.compile(r"#!?\[(?:cfg\((?:all\((?:[^()]*,)?)?(?:doc)?test\b|(?:\w+::)*(?:test|rstest|test_case)\b)")
_HOLDS_ITEMS = {"mod", "impl", "trait"}
_KINDS = _HOLDS_ITEMS | {"fn", "struct", "enum", "union", "type", "static", "use", "macro_rules"}
_MOST_DEPTH = 20
_TEST_SETTINGS = ("profile", "test", "dev-dependencies")


class _Item(Struct):
    """`docs` are its `///` comments, and `text` is the rest. The items of a module or `impl` are in `text[body]`."""

    docs: str
    text: str
    name: str
    for_tests: bool
    body: slice | None


def with_final_tests(old: bytes | None, new: bytes) -> bytes | None:
    if old is None:
        # The old code does not declare this module, unless one of its tests does.
        return new if b"#[test]" in new and b"#[cfg(test)]" not in new else None
    before, after = (text.decode(errors="surrogateescape") for text in (old, new))
    if "#![cfg(test)]" in after and "#![cfg(test)]" in before:
        return new
    mixed = _mix(before, after, 0)
    return old if mixed == _mix(before, before, 0) else mixed.encode(errors="surrogateescape")


def with_final_settings(old: bytes, new: bytes) -> bytes:
    """The old manifest with the final settings for tests. The old code may not build with the rest of the new one."""
    import tomlkit

    try:
        before, after = (tomllib.loads(text.decode()) for text in (old, new))
    except ValueError:
        return old
    mixed = {key: value for key, value in before.items() if key not in _TEST_SETTINGS}
    mixed |= {key: after[key] for key in _TEST_SETTINGS if key in after}
    return old if mixed == before else tomlkit.dumps(mixed).encode()


def modules_for_tests(source: bytes) -> set[str]:
    """The modules in other files that this one declares for tests only."""
    items = _items(source.decode(errors="replace"))
    return {item.name.split()[1] for item in items if item.for_tests and re.fullmatch(r"mod \w+", item.name)}


def _mix(old: str, new: str, depth: int) -> str:
    final = list(_items(new))
    twins: dict[str, list[_Item]] = {}
    for item in reversed(final):
        if not item.for_tests:
            twins.setdefault(item.name, []).append(item)
    parts = []
    for item in _items(old):
        if item.for_tests:
            continue
        twin = twins[item.name].pop() if twins.get(item.name) else item
        text = item.text
        if item.body and twin.body and depth < _MOST_DEPTH:
            inner = _mix(text[item.body], twin.text[twin.body], depth + 1)
            text = f"{text[: item.body.start]}\n{inner}{text[item.body.stop :]}"
        parts.append((twin.docs if "```" in twin.docs + item.docs else item.docs) + text)
    parts += [item.docs + item.text for item in final if item.for_tests]
    return "\n".join(parts) + "\n"


def _items(source: str) -> Iterator[_Item]:
    """The items at the top of the source. The first stands for the module itself, and has its `//!` comments."""
    own: list[str] = []
    found: list[_Item] = []
    docs: list[str] = []
    pieces: list[str] = []
    header: list[str] = []
    attributes = ""
    depth, start, opened, in_attribute = 0, -1, 0, False
    for token in _TOKEN.finditer(source):
        word = token[0]
        if word.startswith(("//", "/*")):
            if not depth and not header and word.startswith(("//!", "/*!", "///", "/**")):
                (own if word[2] == "!" else docs).append(word + "\n")
                if start >= 0:
                    pieces.append(source[start : token.start()])
                    start = token.end()
            continue
        start = token.start() if start < 0 else start
        in_attribute |= word == "#" and not depth and not header
        if in_attribute:
            attributes += word
        elif not depth and word == "{":
            opened = token.end()
        elif not depth and word != ";":
            header.append(word)
        depth += (word in ("(", "[", "{")) - (word in (")", "]", "}"))
        ends_attribute = in_attribute and word == "]" and not depth
        if ends_attribute:
            in_attribute = False
        # `use a::{b, c};` and `const A: B = B { c: 1 }.d();` go on to their semicolon.
        ends_block = word == "}" and not depth and _has_body(header)
        if ends_block or (not depth and (word == ";" or (ends_attribute and attributes.startswith("#!")))):
            lead = "".join(pieces)
            kind = next((at for at, one in enumerate(header) if one in _KINDS), 0)
            name = " ".join(header[kind:] if header[kind : kind + 1] == ["impl"] else header[kind : kind + 2])
            holds = word == "}" and bool(header) and header[kind] in _HOLDS_ITEMS
            body = slice(len(lead) + opened - start, len(lead) + token.start() - start) if holds else None
            for_tests = bool(header and _FOR_TESTS.search(attributes))
            found.append(_Item("".join(docs), lead + source[start : token.end()], name, for_tests, body))
            docs, pieces, header, attributes, start = [], [], [], "", -1
    yield _Item("".join(own), "", "self", False, None)
    yield from found
    if start >= 0:
        yield _Item("".join(docs), "".join(pieces) + source[start:], "", False, None)


def _has_body(header: list[str]) -> bool:
    """Whether the item ends at its closing brace. An `=` within angle brackets, as in `Item = u8`, is no value."""
    if "=" not in header:
        return "use" not in header[:4]
    angles = 0
    for before, word in pairwise(header):
        angles += (word == "<") - (word == ">" and before != "-")
        if word == "=" and not angles:
            return False
    return True
