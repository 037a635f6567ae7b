"""A reply as a condition reads it: a word, a yes or a no, or a number, whatever a model has put round it."""

import re
from collections.abc import Callable
from typing import Any

from orchestrator.core.findings import one_line
from orchestrator.workflow.templates import as_text

_WORDS = dict.fromkeys(("true", "yes", "on", "1"), True)
_WORDS |= dict.fromkeys(("false", "no", "off", "0", "none", "null", "[]", "{}", ""), False)
# What a model puts round a short answer.
_TRIMMINGS = " *_`'\"“”.!"
# As in "No, it is fine." Without the punctuation, "no" may begin "no doubt".
_OPENING = re.compile(
    r"""[\s*_`"']*+(yes|no|true|false)[*_`"']*+(?:[ \t]*+\r?\n|[.,:;!]|\s+[-–]\s|\s*—)""", re.IGNORECASE
)
# As in "8", "Score: 0.9", "8/10" and "8 out of 10".
_NUMBER = re.compile(r"(?:[^\d:]{1,40}:[ *_]*+)?\$?([-+]?(?:\d+(?:\.\d+)?))[*_]*+(?: ?%| ?/ ?\d+| out of \d+)?")


class UnclearError(ValueError):
    """Its argument is a text that a condition needed to be a yes or a no."""


def _plain(text: str) -> str:
    return " ".join(text.casefold().split()).strip(_TRIMMINGS)


def truth(text: str) -> bool | None:
    """None for text that is neither true nor false."""
    opening = _OPENING.match(text)
    return _WORDS.get(_plain(opening[1] if opening else text))


def is_bare_no(text: str) -> bool:
    return _WORDS.get(_plain(text)) is False


def _kept(method: Any) -> Any:
    """Tidying a reply must not make a comparison stricter."""
    return lambda self, *arguments: ShortAnswer(method(self, *arguments))


def _ordered(name: str) -> Any:
    def compare(self: "ShortAnswer", other: object) -> Any:
        return getattr(self.number() if isinstance(other, int | float) else str(self), name)(other)

    return compare


def _at_an_end(method: Callable[..., bool]) -> Any:
    def matches(self: str, words: str | tuple[str, ...], *span: int) -> bool:
        folded = words.casefold() if isinstance(words, str) else tuple(map(str.casefold, words))
        return method(self.casefold(), folded, *span) or method(_plain(self), folded, *span)

    return matches


class ShortAnswer(str):
    """`Refund.` and `**refund**` are the answer `refund`, as a reader would say."""

    __slots__ = ()
    __hash__ = str.__hash__
    __lt__, __le__, __gt__, __ge__ = map(_ordered, ("__lt__", "__le__", "__gt__", "__ge__"))
    strip, lstrip, rstrip, lower, upper = map(_kept, (str.strip, str.lstrip, str.rstrip, str.lower, str.upper))
    startswith, endswith = map(_at_an_end, (str.startswith, str.endswith))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, str | int | float):
            return NotImplemented
        ours, theirs = _plain(self), _plain(as_text(other))
        return ours == theirs if ours or theirs else str(self) == str(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __contains__(self, part: object) -> bool:
        return str(part).casefold() in self.casefold()

    def __bool__(self) -> bool:
        return truth(self) is not False

    def number(self) -> float:
        """Raises `ValueError`, where Jinja's own filters would give 0."""
        if found := _NUMBER.fullmatch(_plain(re.sub(r"(?<![\w.])\.(?=\d)", "0.", self))):
            return float(found[1])
        raise ValueError(f"{one_line(str(self))!r} is not a number.")


def with_short_answers(value: Any) -> Any:
    """Parsed JSON in which each text is read as a whole reply is."""
    if isinstance(value, dict):
        return {key: with_short_answers(each) for key, each in value.items()}
    if isinstance(value, list):
        return [*map(with_short_answers, value)]
    return ShortAnswer(value) if isinstance(value, str) else value
