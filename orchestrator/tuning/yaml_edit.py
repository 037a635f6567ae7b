"""Adding and removing entries in YAML text, with every other character left as it was."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import yaml

Place = Sequence[str | int]

_LINE_BREAK = re.compile(r"\r\n?|\n")
_PLAIN = re.compile(r"(?!(?i:true|false|null)\Z)[A-Za-z][\w./-]*", re.ASCII)


class _Node(NamedTuple):
    """Where a value stands. An entry is a key, or None in a list, and its value. A scalar or an alias has none."""

    start: int
    end: int
    value: str | None = None
    entries: Sequence[tuple["_Node | None", "_Node"]] = ()
    flow: bool = False


class YamlText:
    """A place is the keys and indexes that lead to a value. `LookupError` means that it is not spelt out there."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._newline = first[0] if (first := _LINE_BREAK.search(text)) else "\n"
        self._is_json = text.lstrip("\ufeff \r\n").startswith("{")

    def is_spelt_out(self, place: Place) -> bool:
        """Whether a list or a mapping has entries of its own here: it is no alias, and came by no `<<`."""
        try:
            return bool(self._find(place).entries)
        except LookupError:
            return False

    def add(self, place: Place, value: Any, key: str | None = None, after: str | None = None) -> None:
        """Add an entry to the list or mapping at `place`: after the key `after`, or else at its end."""
        parent = self._find(place)
        index = next((at for at, (own, _) in enumerate(parent.entries) if own and own.value == after), -1)
        start, end = self._span(parent, index)
        written = self._flow(value) if key is None else f"{self._flow(key)}: {self._flow(value)}"
        if parent.flow:
            return self._splice(end, end, f", {written}")
        if key is None:
            written = f"- {written[1:-1] if isinstance(value, dict) and len(value) == 1 else written}"
        end = self._line_end(end)
        return self._splice(end, end, f"{self._newline}{' ' * (start - self._line_start(start))}{written}")

    def put(self, place: Place, key: str, value: Any) -> None:
        """Give a key of the mapping at `place` this value, where it stands now or else at the end."""
        for own, node in self._find(place).entries:
            if own and own.value == key:
                return self._splice(own.end, node.end, f": {self._flow(value)}")
        return self.add(place, value, key)

    def remove(self, place: Place) -> None:
        """Remove an entry that has others beside it."""
        parent = self._find(place[:-1])
        index = self._index(parent, place[-1])
        start, end = self._span(parent, index)
        if not parent.flow:
            start = self._line_start(start)
            if line_break := _LINE_BREAK.search(self.text, end):
                self._splice(start, line_break.end(), "")
            else:
                self.text = self.text[:start].rstrip("\r\n")
        elif index:
            self._splice(self._span(parent, index - 1)[1], end, "")
        else:
            self._splice(start, self._span(parent, 1)[0], "")

    def _find(self, place: Place) -> _Node:
        events = yaml.parse(self.text, yaml.BaseLoader)
        node = self._node(next(event for event in events if isinstance(event, yaml.NodeEvent)), events)
        for step in place:
            node = node.entries[self._index(node, step)][1]
        return node

    def _node(self, event: Any, events: Iterator[Any]) -> _Node:
        start = event.start_mark.index
        if not isinstance(event, yaml.CollectionStartEvent):
            # A block of text ends with its line breaks.
            end = start + len(self.text[start : event.end_mark.index].rstrip())
            return _Node(start, end, getattr(event, "value", None))
        parts = []
        while not isinstance(inner := next(events), yaml.CollectionEndEvent):
            parts.append(self._node(inner, events))
        closing: Any = inner
        entries: list[tuple[_Node | None, _Node]] = [(None, part) for part in parts]
        if isinstance(event, yaml.MappingStartEvent):
            entries = list(zip(parts[::2], parts[1::2], strict=True))
        # A lone pair in a flow list has no closing brace.
        closed = closing.end_mark.index > closing.start_mark.index
        return _Node(start, closing.end_mark.index if closed else parts[-1].end, None, entries, bool(event.flow_style))

    def _index(self, parent: _Node, step: str | int) -> int:
        for at, (key, _) in enumerate(parent.entries):
            if step == (key.value if key else at):
                return at
        raise LookupError(step)

    def _span(self, parent: _Node, index: int) -> tuple[int, int]:
        key, value = parent.entries[index]
        if key:
            return key.start, value.end
        return value.start if parent.flow else self.text.rindex("-", 0, value.start), value.end

    def _line_start(self, at: int) -> int:
        return max(self.text.rfind(sign, 0, at) for sign in "\r\n") + 1

    def _line_end(self, at: int) -> int:
        found = _LINE_BREAK.search(self.text, at)
        return found.start() if found else len(self.text)

    def _splice(self, start: int, end: int, new: str) -> None:
        self.text = self.text[:start] + new + self.text[end:]

    def _flow(self, value: Any) -> str:
        return json.dumps(value, ensure_ascii=False) if self._is_json else flow(value)


def flow(value: Any) -> str:
    """A value on one line, with quotes only where YAML needs them."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{flow(key)}: {flow(each)}' for key, each in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(flow, value))}]"
    return value if isinstance(value, str) and _PLAIN.fullmatch(value) else json.dumps(value, ensure_ascii=False)
