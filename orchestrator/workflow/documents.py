"""Reading the text files that users write, among them YAML 1.2 with the line of every value."""

import io
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TextIO

from orchestrator.core.errors import InputError
from orchestrator.workflow.pinned_items import PinnedFile

MAX_LINE = 16 * 2**20
MAX_DEPTH = 100
# Both count an alias's expansion each time that it is used.
MAX_VALUES = 3_000_000
MAX_ALIASED_TEXT = 256 * 2**20

# The core schema of YAML 1.2, in which `no` and `off` are words and `010` is ten.
_CORE_SCHEMA: dict[str, Callable[[str], Any]] = {
    r"~|null|Null|NULL|": lambda text: None,
    r"true|True|TRUE|false|False|FALSE": lambda text: text[0] in "tT",
    r"[-+]?[0-9]{1,100}": int,
    r"0o[0-7]{1,100}|0x[0-9a-fA-F]{1,100}": partial(int, base=0),
    r"[-+]?(?:\.[0-9]+|[0-9]{1,100}(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?": float,
    r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)": lambda text: float(text.replace(".", "")),
}
_NOT_TEXT = re.compile("|".join(f"({pattern})" for pattern in _CORE_SCHEMA))
_READERS = tuple(_CORE_SCHEMA.values())
_FRONT_MATTER = re.compile(r"\ufeff?(\s*)---[ \t]*\r?$(.*?)^(?:---|\.\.\.)[ \t]*\r?$\n?", re.DOTALL | re.MULTILINE)
_FENCED = re.compile(r"(`{3,9}|~{3,9})(?:[ \t]*+[A-Za-z][\w-]*+(?=\s|[{\[]))?(.*)\1", re.DOTALL)
_QUOTE_IT = "Put the value in quotes, or on the lines below a `|`."
# The usual causes of a syntax error, looked for in its line and the one before.
_SYNTAX_HINTS = {
    r"(?m)^ *\t": "Indent with spaces, not tabs.",
    r"\xa0": "Replace the no-break space (U+00A0) here with a plain one.",
    r"(?m)^```": "Remove the code fence around the text.",
    r"\{\{|: .*: ": "If a value holds `: ` or starts with `{{`, put it in quotes or below a `|`.",
}


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[TextIO]:
    try:
        stream = path.open() if isinstance(path, PinnedFile) else Path(path).open("rb")  # noqa: SIM115
        with io.TextIOWrapper(stream, encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it with the UTF-8 encoding.") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None


def read_text(path: str | os.PathLike[str], limit: int) -> str:
    """A UTF-8 file of at most `limit` characters, with any BOM dropped and `\\n` for every line end."""
    with _opened(path) as file:
        text = file.read(limit + 1)
    if len(text) > limit:
        raise InputError(f"{path} is too large: the limit is {limit:,} characters.")
    return text


def read_lines(path: str | os.PathLike[str]) -> Iterator[str]:
    """The lines of a file of any size, read as `read_text` would."""
    with _opened(path) as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE + 1), ""), 1):
            if len(line) > MAX_LINE:
                raise InputError(f"{path}:{number}: the line is too long: the limit is {MAX_LINE:,} characters.")
            yield line


def parse_json(text: str, source: str, object_pairs_hook: Callable[[list[tuple[str, Any]]], Any] | None = None) -> Any:
    try:
        return json.loads(text, object_pairs_hook=object_pairs_hook)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"{source}: not valid JSON at {where}: {_json_cause(error)}") from None
    except InputError:
        raise
    except (ValueError, RecursionError):
        raise InputError(f"{source}: a number is too long, or the nesting too deep.") from None


def _json_cause(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not error.doc.strip():
        return "the file is empty."
    if after.startswith(("//", "/*", "#")):
        return "JSON has no comments."
    if before.endswith(",") and after.startswith(("}", "]")):
        return "remove the comma after the last item."
    return f"{error.msg.removesuffix(' at')}."


def split_front_matter(text: str) -> tuple[str | None, str]:
    """The YAML between a Markdown file's opening `---` lines, whose lines keep their numbers, and the rest."""
    match = _FRONT_MATTER.match(text)
    return (match[1] + match[2], text[match.end() :]) if match else (None, text)


def unfenced(text: str) -> str:
    """What is inside, if the whole text is one Markdown code block."""
    match = _FENCED.fullmatch(text.strip())
    return match[2].strip() if match and f"\n{match[1]}" not in match[2] else text


class Unquoted(str):
    """An unquoted scalar that YAML reads as a number, a boolean or null. As a string, it is what was typed."""

    __slots__ = ()


def resolved(written: Any) -> Any:
    """Part of `Document.written`, as YAML reads it."""
    if type(written) is dict:
        return {key: resolved(value) for key, value in written.items()}
    if type(written) is list:
        return [resolved(value) for value in written]
    if type(written) is Unquoted and (match := _NOT_TEXT.fullmatch(written)):
        return _READERS[(match.lastindex or 1) - 1](written)
    return written


class Document:
    """A YAML document. Keys are always the text that was typed.

    `data` has YAML's types. In `written` every scalar is a string, for a reader to whom `1.10` is not `1.1`.
    """

    def __init__(self, text: str, source: str) -> None:
        self.source = source
        self._text = text
        self.written = _Builder(source).build(text)

    @cached_property
    def data(self) -> Any:
        return resolved(self.written)

    def locate(self, at: Sequence[str | int]) -> str:
        """`FILE:LINE` of the value at this path, or of as much of the path as exists."""
        node, lines = self._lines
        line = 1
        for step in at:
            if (id(node), step) in lines:
                line, node = lines[id(node), step], node[step]
            # One value may stand for a list of one.
            elif step != 0:
                break
        return f"{self.source}:{line}"

    @cached_property
    def _lines(self) -> tuple[Any, dict[tuple[int, str | int], int]]:
        # Only an error needs lines, so they come from a second reading.
        lines: dict[tuple[int, str | int], int] = {}
        return _Builder(self.source, lines).build(self._text), lines


def parse_yaml(text: str, source: str) -> Document:
    """`source` names the text in errors."""
    return Document(text, source)


class _Builder:
    """Values from the parser's events. PyYAML's own composer has no limits, and overflows the C stack when nested."""

    def __init__(self, source: str, lines: dict[tuple[int, str | int], int] | None = None) -> None:
        self._source = source
        self._lines = lines
        self._anchors: dict[str, Any] = {}
        self._values = self._aliased_text = 0

    def build(self, text: str) -> Any:
        import yaml

        # Parsing up to the limit takes seconds, so a document that is clearly over it is refused first.
        if 2 * text.count(":") + sum(map(text.count, ("- ", ",", "["))) > MAX_VALUES:
            raise InputError(
                f"{self._source} is too large: the limit is {MAX_VALUES:,} values, as counted by their punctuation. "
                "Put long lists in data files."
            )
        try:
            self._next = getattr(yaml, "CBaseLoader", yaml.BaseLoader)(text).get_event
            self._next()
            root = Unquoted()
            while (start := self._next()).__class__ is yaml.DocumentStartEvent:
                value = self._value(self._next(), 0)
                if root != "" and value != "":
                    raise self._fault(start, "a second YAML document starts here. Remove the `---`.")
                root = value if root == "" else root
                self._next()
        except yaml.MarkedYAMLError as error:
            raise self._syntax_fault(error, text) from None
        except yaml.reader.ReaderError as error:
            line = text.count("\n", 0, text.find(chr(error.character))) + 1
            raise InputError(f"{self._source}:{line}: YAML allows no character U+{error.character:04X}.") from None
        return root

    def _value(self, event: Any, depth: int) -> Any:
        kind = event.__class__.__name__
        if kind == "AliasEvent":
            return self._alias(event, depth)
        self._values += 1
        if self._values > MAX_VALUES or depth > MAX_DEPTH:
            raise self._too_much(event, depth)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._fault(event, f"YAML reads a leading `!` as a tag. {_QUOTE_IT}")
        if kind == "ScalarEvent":
            value = event.value
            if not event.style and not event.tag and _NOT_TEXT.fullmatch(value):
                value = Unquoted(value)
        else:
            value = self._mapping(depth + 1) if kind == "MappingStartEvent" else self._sequence(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _sequence(self, depth: int) -> list[Any]:
        values: list[Any] = []
        while (event := self._next()).__class__.__name__ != "SequenceEndEvent":
            if self._lines is not None:
                self._lines[id(values), len(values)] = event.start_mark.line + 1
            values.append(self._value(event, depth))
        return values

    def _mapping(self, depth: int) -> dict[str, Any]:
        values: dict[str, Any] = {}
        while (event := self._next()).__class__.__name__ != "MappingEndEvent":
            key = self._value(event, depth)
            if not isinstance(key, str):
                raise self._fault(event, f"YAML reads a leading `{{{{` as a mapping. {_QUOTE_IT}")
            if key in values:
                raise self._fault(event, f"the key '{key}' is repeated. Rename or remove one.")
            if self._lines is not None:
                self._lines[id(values), key] = event.start_mark.line + 1
            values[str(key)] = self._value(self._next(), depth)
        if "<<" in values:
            merged = values.pop("<<")
            for other in merged if isinstance(merged, list) else [merged]:
                if not isinstance(other, dict):
                    raise self._fault(event, "`<<` in the mapping that ends here takes a mapping, or a list of them.")
                values |= {key: value for key, value in other.items() if key not in values}
        return values

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise self._fault(event, f"no anchor `&{event.anchor}` ends before this alias. If it is text, quote it.")
        level = [self._anchors[event.anchor]]
        while level:
            self._values += len(level)
            self._aliased_text += sum(len(node) for node in level if isinstance(node, str))
            if self._values > MAX_VALUES or self._aliased_text > MAX_ALIASED_TEXT or depth > MAX_DEPTH:
                raise self._too_much(event, depth)
            nested = (node for node in level if not isinstance(node, str))
            level = [child for node in nested for child in (node.values() if isinstance(node, dict) else node)]
            depth += 1
        return self._anchors[event.anchor]

    def _too_much(self, event: Any, depth: int) -> InputError:
        if depth > MAX_DEPTH:
            return self._fault(event, f"values are nested too deeply: the limit is {MAX_DEPTH} levels.")
        limit = f"{MAX_VALUES:,} values" if self._values > MAX_VALUES else f"{MAX_ALIASED_TEXT:,} characters"
        return self._fault(event, f"the document is too large: the limit is {limit}, with any aliases expanded.")

    def _fault(self, event: Any, message: str) -> InputError:
        return InputError(f"{self._source}:{event.start_mark.line + 1}: {message}")

    def _syntax_fault(self, error: Any, text: str) -> InputError:
        mark, opened = error.problem_mark, error.context_mark
        message = f"{self._source}:{mark.line + 1}: not valid YAML at column {mark.column + 1}: {error.problem}"
        if opened and opened.line != mark.line:
            message += f", {error.context} from line {opened.line + 1}"
        line = "\n".join(text.split("\n", mark.line + 1)[max(mark.line - 1, 0) : mark.line + 1])
        hint = next((f" {hint}" for pattern, hint in _SYNTAX_HINTS.items() if re.search(pattern, line)), "")
        return InputError(f"{message}.{hint}")
