"""Finding a table's separator and its header in the first lines of a file.

The header is the first row, unless a later one is shown to be. Where a row could be data, the file is refused.
"""

import re
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from orchestrator.core.errors import InputError

MAX_COLUMNS = 16_384

# A number, an amount, a date, a time, an email address or a URL. A year is left out, as it often names a column.
_VALUE = re.compile(r"(?!(?:19|20)\d\d$)[-+(#$€£]{0,2}\.?\d[\d\s.,:/'TZ+-]*[%)$€£]?|[^\s@]+@[^\s@]+|https?://\S+")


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
    return re.sub(r"[\s_()\[\]-]", "", name.casefold()) or name


class Sample:
    """The first rows of a file as one separator splits them. `required` and `wanted` are folded names of columns."""

    def __init__(self, rows: Sequence[Row], required: Collection[str], wanted: Collection[str]) -> None:
        self._rows = rows
        self._required = set(required)
        self._names = [set(map(folded, row.cells[:MAX_COLUMNS])).intersection(wanted) for row in rows]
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
        data = self._data_cell(index)
        if data and not self._required and len(names) < 2:
            raise InputError(
                f"{path}:{row.line}: this row looks like data, not like a header: '{data[:40]}' is like the cells "
                "below it. Add a row above it that names the columns or, if it is the header, rename that column."
            )
        heads = self._heads_values(index)
        likely = (heads and row.set_apart) if index else (heads or names)
        if len(names & self._required) < 2 and (data or not likely):
            above = ", and what is above it for a title" if index else ""
            warn(
                f"{path}:{row.line}: this row ({', '.join(filter(None, row.cells))[:80]}) is taken for the header"
                f"{above}. If that drops an item, put a row at the top that names the columns."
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
                f"{path}:{rows[0].line}: {lacks}; the columns would be {', '.join(filter(None, rows[0].cells))[:300]}. "
                f"Line {rows[named].line} could be the header or an item. If it is the header, remove what is above "
                "it. If not, correct the names in the first row, or the name in use."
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
            return self._starts_table(index) and not self._data_cell(index)
        return len(self._names[index]) > 1 or not (self._data_cell(index) or any(map(_is_value, row.cells)))

    def _starts_table(self, index: int) -> bool:
        """Whether a row is a header by its looks alone, and what is above it no part of the same table."""
        apart = self._rows[index].set_apart or all(len(row.cells) == 1 for row in self._rows[:index])
        return apart and self._heads_values(index)

    def _spelling(self, index: int, name: str) -> str:
        return next(cell for cell in self._rows[index].cells if folded(cell) == name)

    def _columns(self, index: int) -> list[tuple[str, list[str]]]:
        """Each filled cell of a row, with the filled cells below it. A repeat of the whole row is left out."""
        cells = self._rows[index].cells
        below = [row.cells for row in self._rows[index + 1 :] if row.cells != cells]
        return [
            (cell, [other[at] for other in below if at < len(other) and other[at]])
            for at, cell in enumerate(cells[:MAX_COLUMNS])
            if cell
        ]

    def _heads_values(self, index: int) -> bool:
        """Whether the row has a word above a column of values, as a header does."""
        return any(not _is_value(cell) and _all_values(below) for cell, below in self._columns(index))

    def _data_cell(self, index: int) -> str | None:
        """A cell of the row that is like those below it."""
        columns, heads = self._columns(index), self._heads_values(index)
        alike = (c for c, below in columns if (_is_value(c) and _all_values(below)) or (c in below and not heads))
        return next(alike, None)


def _is_title(row: Row, width: int) -> bool:
    """A title has one cell, or at most half as many as the table."""
    return row.filled <= max(1, width // 2)


def _is_value(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell))


def _all_values(cells: Sequence[str]) -> bool:
    return bool(cells) and all(_is_value(cell) or cell.isdigit() for cell in cells)
