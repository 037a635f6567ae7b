"""Keeping the values of credentials out of what we store and show."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from orchestrator.core.credentials import credentials_in, is_secret
from orchestrator.core.spellings import MOST_GROWTH, anchor_of, escapes_anchors, pattern_of

__all__ = ["MARKER", "Secrets", "each_text", "is_secret", "marked", "marker", "secrets_in_use"]

MARKER = re.compile(r"\[redacted:([^\s\[\]]+)\]")

# Where a secret starts and ends in a text, and the name of its variable.
Span = tuple[int, int, str]


def marker(name: str) -> str:
    return f"[redacted:{name}]"


class Secrets:
    """The credentials among some variables. `names` are those that hold one whatever they are called.

    `written` are further names and values, which a user typed into a workflow. A name may come more than once.
    """

    def __init__(
        self, variables: Mapping[str, str], names: Iterable[str] = (), written: Iterable[tuple[str, str]] = ()
    ) -> None:
        self.variables = dict(variables)
        self.names = frozenset(names)
        self._owners = {
            text: name
            for name, value in (*written, *sorted(self.variables.items()))
            for text in credentials_in(name, value, name in self.names)
        }
        self._anchors = [(anchor_of(text), text) for text in self._owners]
        # No spelling of a secret is longer than this, in bytes.
        self.reach = MOST_GROWTH * max((len(text.encode(errors="replace")) for text in self._owners), default=0)

    def redact(self, text: str) -> str:
        """The same object, if there is nothing to change."""
        if self._anchors:
            # Nearly every text is ruled out by these looks, which cost less than a call of `spans`.
            suspect = "\\" in text or "%" in text
            for anchor, _ in self._anchors:
                suspect = suspect or anchor in text
            if suspect and (spans := self.spans(text)):
                text = marked(text, spans)
        # A lone surrogate, as a Python function may return, has no UTF-8 form for the journal.
        if text.isascii() or (storable := text.encode(errors="replace").decode()) == text:
            return text
        return storable

    def found(self, text: str) -> list[str]:
        """The names of the variables whose values `redact` would replace in the text."""
        return sorted({name for _, _, name in self.spans(text)})

    def redact_all(self, data: Any) -> Any:
        return each_text(data, self.redact)

    def spans(self, text: str) -> list[Span]:
        """In order, and with no overlap. A secret that contains another is taken whole."""
        escaped = "\\" in text or "%" in text
        hidden = escaped and escapes_anchors(text)
        found: list[Span] = []
        for anchor, secret in self._anchors:
            if hidden or anchor in text:
                spelt = (escaped and (hidden or anchor != secret)) or " " in secret or "\n" in secret
                matches = (pattern_of(secret) if spelt else re.compile(re.escape(secret))).finditer(text)
                found += [(*match.span(), self._owners[secret]) for match in matches]
        return _apart(found) if found else found

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Within this, whatever shortens a text takes these secrets out of it first."""
        token = _in_use.set(self)
        try:
            yield
        finally:
            _in_use.reset(token)


_NONE = Secrets({})
_in_use: ContextVar[Secrets] = ContextVar("secrets", default=_NONE)


def secrets_in_use() -> Secrets:
    """Those of the run that the caller is working for; none outside a run."""
    return _in_use.get()


def marked(text: str, spans: Iterable[Span]) -> str:
    """A text with a marker in place of each span."""
    pieces, done = [], 0
    for start, end, name in spans:
        pieces += [text[done:start], marker(name)]
        done = end
    return "".join(pieces) + text[done:]


def each_text(data: Any, change: Callable[[str], str]) -> Any:
    """A copy of JSON with each text changed, keys included, in the order in which they are written."""
    if isinstance(data, str):
        return change(data)
    if isinstance(data, Mapping):
        return {each_text(key, change): each_text(value, change) for key, value in data.items()}
    return [each_text(value, change) for value in data] if isinstance(data, list | tuple) else data


def _apart(spans: list[Span]) -> list[Span]:
    kept, done = [], 0
    for start, end, name in sorted(spans, key=lambda span: (span[0], -span[1])):
        if end > done:
            kept.append((max(start, done), end, name))
            done = end
    return kept
