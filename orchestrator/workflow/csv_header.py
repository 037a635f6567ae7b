"""Finding a table's separator and its header in the first lines of a file.

The header is the first row, unless a later one is shown to be. Where a row could be data, the file is refused.
"""

import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from orchestrator.core.errors import InputError
from orchestrator.core.secrets import Secrets

MAX_COLUMNS = 16_384

# A number, an amount, a date, a time, an email address, a URL or a boolean.
_VALUE = re.compile(
    r"[-+(#$€£]{0,2}\.?\d(?:[\d\s.,:/'TZ+-]|[eE](?=[-+]?\d))*+[%)$€£]?|[^\s@]+@[^\s@]+|https?://\S+|(?i:true|false)"
)
# Values that also name columns: a year, or a date or a time.
_YEAR = re.compile(r"(?:19|20)\d\d")
_DATE = re.compile(r"(?:19|20)\d\d[-/]\d\d?\b.*|(?:\d\d?[-/.])?\d\d?[-/](?:19|20)?\d\d|\d\d?[.]\d\d?[.]\d+|\d\d?:\d\d")
_MISSING = re.compile(r"|#?n/?a|nan|null|none|nil|-?inf|\\n|[-?.]+", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|[^\W\d_]+")
_SPACING = re.compile(r"[\s_()\[\]-]")
_IDENTIFIER = re.compile(r"[a-z][a-z\d_]*")
# The last words of usual names of columns. In a table that is all text, little else tells a header from an item.
_USUAL_NAME = re.compile(
    r"(?:address|answer|author|body|category|city|class|code|comment|company|completion|content|context|country"
    r"|customer|date|definition|department|description|email|expected|feedback|file|filename|id|input|instruction|item"
    r"|key|kind|label|language|message|name|note|output|path|priority|product|prompt|query|question|reference|region"
    r"|response|review|role|sentence|sentiment|sku|source|state|status|subject|summary|tag|target|task|term|text"
    r"|ticket|title|topic|translation|type|url|user|username|value|word)s?"
)


class Row(NamedTuple):
    """`set_apart` says that an empty row comes before it."""

    line: int
    cells: list[str]
    set_apart: bool = False

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def folded(name: str) -> str:
    """What all spellings of a column's name have in common."""
    return _SPACING.sub("", name.casefold()) or name


def listed(cells: Iterable[str], most: int) -> str:
    """The first cells, for a message. None is cut, so that the run can still redact secrets that only it knows."""
    shown = [cell if len(cell) <= most else "…" for cell in map(Secrets(os.environ).redact, cells) if cell]
    count = sum(size <= most for size in accumulate(map(len, shown)))
    return ", ".join(shown[:count] + ["…"] * (count < len(shown)))


class Sample:
    """The first rows of a file as one separator splits them. `required` and `wanted` are folded names of columns."""

    def __init__(self, rows: Sequence[Row], required: Collection[str], wanted: Collection[str]) -> None:
        self._rows = rows
        self._required = set(required)
        self._names = [set(map(folded, row.cells[:MAX_COLUMNS])).intersection(wanted) for row in rows]
        self._columns_at: dict[int, list[tuple[str, list[str]]]] = {}
        self._width = max((row.filled for row in rows), default=0)
        # The first row that is too full for a title.
        self._wide = next((index for index, row in enumerate(rows) if not _is_title(row, self._width)), 0)

    def fit(self) -> tuple[bool, int, bool, float, int]:
        """How well the separator suits the file. The most important measure is first."""
        rows = self._rows
        if not rows:
            return False, 0, False, 0, 0
        lengths = [len(row.cells) for row in rows]
        mostly_split = 2 * sum(length > 1 for length in lengths) >= len(rows)
        start = max((0, self._wide * mostly_split, self._named()), key=lambda at: (len(self._names[at]), at > 0))
        even = lengths[start:].count(lengths[start]) / (len(rows) - start)
        regular = len(rows) > 1 and min(lengths) == max(lengths) > 1
        return regular, len(self._names[start]), rows[start].filled > 1, even, rows[start].filled

    def header_line(self, path: object, warn: Callable[[str], None]) -> int:
        """The header's line number. `warn` is called if the choice is only a guess."""
        if not self._rows:
            return 0
        index = self._below_title(path)
        row, names = self._rows[index], self._names[index]
        data, heads, named = self._data_cell(index), self._heads_values(index), self._has_names(index)
        alike = data is not None and _is_value(data)
        numbered = _is_series([cell for cell in row.cells if _is_value(cell)])
        if data and alike and not (self._required or len(names) > 1 or heads or named or numbered):
            raise InputError(
                f"{path}:{row.line}: this row looks like data, not like a header: '{listed([data], 40)}' is like the "
                "cells below it. Add a row above it that names the columns or, if it is the header, rename that column."
            )
        likely = ((heads or named) and row.set_apart) if index else (heads or named or names)
        confirmed = len(names & self._required) > 1 or (likely and (not alike or (named and not index)))
        # A title is short, and does not start with the table's names.
        above = [cell for one in self._rows[:index] for cell in one.cells if cell]
        if not confirmed or len(above) > 3 or (index > 1 and above[0] in row.cells):
            warn(
                f"{path}:{row.line}: this row ({listed(row.cells, 80)}) is taken for the header"
                f"{', and what is above it for a title' if index else ''}. If that drops an item, put a row at the top "
                "that names the columns."
            )
        return row.line

    def _named(self) -> int:
        """The first row that names all the required columns, or failing that, the first of all."""
        return next((index for index, names in enumerate(self._names) if names >= self._required), 0)

    def _below_title(self, path: object) -> int:
        """The header's index: 0, unless the rows above it can only be a title."""
        rows, wide, named = self._rows, self._wide, self._named()
        if self._required and self._names[named] >= self._required:
            # A title may itself spell the column's name.
            if named < wide and self._names[wide] >= self._required:
                named = wide
            if not named or self._is_named_header(named):
                return named
            missing = min(self._required - self._names[0], default=None)
            lacks = f"there is no column '{self._spelling(named, missing)}' here" if missing else "this may be a title"
            raise InputError(
                f"{path}:{rows[0].line}: {lacks}; the columns would be {listed(rows[0].cells, 300)}. "
                f"Line {rows[named].line} could be the header or an item. If it is the header, remove what is above "
                "it, or give each table its own file. If not, correct the names in the first row, or the name in use."
            )
        if not wide or self._data_cell(wide) or len(self._names[0]) > len(self._names[wide]):
            return 0
        # A file that lacks a required column is refused in any case, and best with the likelier header's names.
        if self._required or len(self._names[wide]) > 1 or self._starts_table(wide):
            return wide
        raise InputError(
            f"{path}:{rows[0].line}: this row could be a title, or a header that leaves columns unnamed. If line "
            f"{rows[wide].line} is the header, remove what is above it. If it is an item, name every column here, or "
            "put quotes around each cell that holds a separator."
        )

    def _is_named_header(self, index: int) -> bool:
        """Whether a row that names the required columns is a header below a title, and not a row of data."""
        row, above = self._rows[index], self._rows[:index]
        titles = all(_is_title(one, row.filled) or (row.set_apart and one.filled < row.filled) for one in above)
        if row.filled == 1 or not titles:
            return False
        if self._names[0] >= self._required:
            # With rows right below it, the first row may head a table of its own.
            alone = index == 1 or self._rows[1].set_apart
            return alone and self._starts_table(index) and not self._data_cell(index)
        return len(self._names[index]) > 1 or not (self._data_cell(index) or any(map(_is_value, row.cells)))

    def _starts_table(self, index: int) -> bool:
        """Whether a row is a header by its looks alone, and what is above it no part of the same table."""
        apart = self._rows[index].set_apart or all(len(row.cells) == 1 for row in self._rows[:index])
        return apart and self._heads_values(index)

    def _spelling(self, index: int, name: str) -> str:
        return next(cell for cell in self._rows[index].cells if folded(cell) == name)

    def _columns(self, index: int) -> list[tuple[str, list[str]]]:
        if index not in self._columns_at:
            self._columns_at[index] = self._find_columns(index)
        return self._columns_at[index]

    def _find_columns(self, index: int) -> list[tuple[str, list[str]]]:
        """Each cell of a row with those below it, where they hold something. A repeat of the row is left out."""
        cells = self._rows[index].cells
        below = [row.cells for row in self._rows[index + 1 :] if row.cells != cells]
        return [
            (cell, [other[at] for other in below if at < len(other) and not _MISSING.fullmatch(other[at])])
            for at, cell in enumerate(cells[:MAX_COLUMNS])
            if not _MISSING.fullmatch(cell)
        ]

    def _heads_values(self, index: int) -> bool:
        """Whether the row has a word, a date or a series of years above other values, as a header does."""
        over = [cell for cell, below in self._columns(index) if _all_values(below) and not _is_like(cell, below)]
        return not all(map(_YEAR.fullmatch, over)) or _is_series(over)

    def _has_names(self, index: int) -> bool:
        """Whether the row's cells read as names of columns, whatever is below them."""
        cells = self._rows[index].cells[:MAX_COLUMNS]
        if cells == ["", *map(str, range(len(cells) - 1))]:
            # As pandas writes a table whose columns have no names.
            return True
        columns = self._columns(index)
        texts = [cell for cell, below in columns if not _is_value(cell) or _is_like(cell, below)]
        if not texts or any(len(cell) > 40 or _is_value(cell) for cell in texts):
            return False
        usual = [_is_usual_name(cell) and (len(cells) > 1 or " " not in cell) for cell in texts]
        if 2 * sum(usual) > len(texts) or texts[0].lower() in ("id", "name"):
            return True
        unlike = (below and not any(map(_IDENTIFIER.fullmatch, below)) for _, below in columns)
        return len(texts) > 1 and all(map(_IDENTIFIER.fullmatch, texts)) and 2 * sum(map(bool, unlike)) > len(texts)

    def _data_cell(self, index: int) -> str | None:
        """A cell of the row that is like those below it. A value comes before a word that is repeated."""
        columns = self._columns(index)
        alike = [cell for cell, below in columns if _is_like(cell, below)]
        if not alike and not self._heads_values(index):
            alike = [cell for cell, below in columns if cell in below]
        return alike[0] if alike else None


def _is_title(row: Row, width: int) -> bool:
    """A title has one cell, or at most half as many as the table."""
    return row.filled <= max(1, width // 2)


def _is_value(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell))


def _all_values(cells: Sequence[str]) -> bool:
    return bool(cells) and all(map(_is_value, cells))


def _is_like(cell: str, below: Sequence[str]) -> bool:
    """Whether a cell is a value of the same kind as those below it."""
    if not (_is_value(cell) and _all_values(below)):
        return False
    if _YEAR.fullmatch(cell):
        return 2 * sum(bool(_YEAR.fullmatch(other)) for other in below) >= len(below)
    return not _DATE.fullmatch(cell) or any(map(_DATE.match, below))


def _is_series(cells: Sequence[str]) -> bool:
    """Whether these are whole numbers a small, even step apart."""
    if not all(cell.isdecimal() and len(cell) < 5 for cell in cells):
        return False
    steps = {int(after) - int(before) for before, after in pairwise(cells)}
    return len(steps) == 1 and abs(steps.pop()) in (1, 5, 10)


def _is_usual_name(cell: str) -> bool:
    words = _WORD.findall(cell)
    return 0 < len(words) < 3 and cell[-1].isalnum() and bool(_USUAL_NAME.fullmatch(words[-1].lower()))
