"""How large the result of a template's operation would be, worked out before it runs, since it cannot be stopped.

Only operations whose result can be far larger than their operands are here. Each estimate takes the operation's own
arguments. For the few whose time grows with the square of their input, the estimate stands for that time.
"""

import re
from collections.abc import Callable, ItemsView, Mapping, ValuesView
from typing import Any

from jinja2 import Environment
from jinja2.filters import make_attrgetter

from orchestrator.workflow.templates import MAX_TEXT

MAX_BITS = 100_000
# What one item of a list counts as, besides its text.
ITEM = 16

_PLAIN = Environment()
_TEXT = (str, bytes)
_MAPPINGS = (dict, Mapping)
_CONTAINERS = (dict, list, tuple, set, Mapping, ItemsView, ValuesView)
_PERCENT = re.compile(r"%(?:\([^)]*\))?[-#0 +]*(\d*|\*)(?:\.(\d*|\*))?[hlL]?[^\d*.]")
# The characters that are copied in the time that it takes to produce one.
_COPIED = 200
# What a character counts as in a filter that goes through text word by word. The longest line of a data file fits.
_SLOW = 3


def size_of(value: Any, indent: int = 0) -> int:
    """About the length of a value as text, counting a part as often as it appears. It gives up above the limit."""
    if type(value) is str:
        return len(value)
    size, level, depth = 0, [value], 0
    while level:
        below: list[Any] = []
        depth += 1
        for each in level:
            if isinstance(each, _TEXT):
                size += len(each)
            elif isinstance(each, int):
                size += each.bit_length() // 3
            elif isinstance(each, _CONTAINERS):
                size += len(each) * (ITEM + indent * depth)
                if size > MAX_TEXT:
                    return size
                below += each
                if type(each) is not list and isinstance(each, _MAPPINGS):
                    below += each.values()
        level = below
    return size


def _product(left: Any, right: Any) -> int:
    if isinstance(left, int):
        left, right = right, left
    return size_of(left) * right if isinstance(left, (*_TEXT, list, tuple)) and isinstance(right, int) else 0


def _power(base: Any, exponent: Any) -> int:
    if not (isinstance(base, int) and isinstance(exponent, int)):
        return 0
    return (base.bit_length() - 1) * exponent * MAX_TEXT // MAX_BITS if base else 0


def _percent(text: Any, values: Any) -> int:
    if not isinstance(text, _TEXT):
        return 0
    fields = _PERCENT.findall(text if isinstance(text, str) else text.decode("latin-1"))
    given = values if isinstance(values, tuple) else ()
    starred = max((abs(each) for each in given if isinstance(each, int)), default=0)
    widths = sum(starred if width == "*" else int(width or 0) for field in fields for width in field)
    # A mapping's value can be named any number of times.
    return widths + size_of(values) * (len(fields) if isinstance(values, Mapping) else 1)


def _width(text: Any, width: int = 0, *_: Any) -> int:
    return width


def _replace(text: Any, old: Any, new: Any, count: int | None = None) -> int:
    if not isinstance(text, bytes):
        text, old = str(text), str(old)
    times: int = text.count(old)
    return size_of(new) * (times if count is None or count < 0 else min(times, count))


def _join(items: Any, d: Any = "", attribute: Any = None) -> int:
    joined = list(map(make_attrgetter(_PLAIN, attribute), items)) if attribute else items
    return size_of(joined) + len(items) * size_of(d)


def _indent_width(width: Any) -> int:
    return len(width) if isinstance(width, str) else max(width or 0, 0)


def _indent(s: str, width: int | str = 4, first: bool = False, blank: bool = False) -> int:
    return (len(s.splitlines()) + 1) * _indent_width(width)


def _squared_runs(characters: str, text: str) -> int:
    return sum(len(run) ** 2 for run in re.findall(f"{characters}{{100,}}", text))


def _urlize(value: Any, *args: Any, **kwargs: Any) -> int:
    text = str(value)
    links = text.count(".") + text.count(":")
    return len(text) * _SLOW + links * size_of([*args, *kwargs.values()]) + _squared_runs("[)>.,&gt;]", text)


def _wordwrap(
    s: str, width: int = 79, break_long_words: bool = True, wrapstring: Any = None, *_: Any, **__: Any
) -> int:
    return len(s) * _SLOW + (len(s) * size_of(wrapstring) + _squared_runs(r"\S", s) // _COPIED) // max(width, 1)


def _lipsum(n: int = 5, html: bool = True, min: int = 20, max: int = 100) -> int:
    return n * (abs(max) + 1) * 100


_Estimate = Callable[..., int]

OPERATORS: dict[str, _Estimate] = {"*": _product, "**": _power, "%": _percent}
FILTERS: dict[str, _Estimate] = {
    "batch": lambda value, linecount, fill_with=None: 0 if fill_with is None else linecount * ITEM,
    "center": lambda value, width=80: width,
    "format": lambda value, *args, **kwargs: _percent(str(value), kwargs or args),
    "indent": _indent,
    "join": _join,
    "pprint": lambda value: size_of(value) * _SLOW,
    "replace": lambda s, old, new, count=None: _replace(s, old, new, count),
    "round": lambda value, precision=0, method="": _power(10, abs(precision)),
    "slice": lambda value, slices, fill_with=None: slices * ITEM * ITEM,
    "tojson": lambda value, indent=None: size_of([value], _indent_width(indent)) if indent else 0,
    "trim": lambda value, chars=None: size_of(value) * size_of(chars) // _COPIED,
    "urlize": _urlize,
    "wordwrap": _wordwrap,
}
# Methods of text and of numbers, and functions. A method's estimate takes its owner first.
CALLS: dict[str, _Estimate] = {
    **dict.fromkeys(("center", "ljust", "rjust", "zfill"), _width),
    **dict.fromkeys(("strip", "lstrip", "rstrip"), FILTERS["trim"]),
    "expandtabs": lambda text, tabsize=8: text.count("\t" if isinstance(text, str) else b"\t") * tabsize,
    "generate_lorem_ipsum": _lipsum,
    "join": lambda text, items: _join(items, text),
    "replace": _replace,
    "to_bytes": lambda number, length=1, *_, **__: length,
    "translate": lambda text, table, *_, **__: len(text) * max(map(size_of, _replacements(table)), default=0),
}


def _replacements(table: Any) -> Any:
    return table.values() if isinstance(table, Mapping) else table or ()
