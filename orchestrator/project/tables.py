"""Reading CSV as spreadsheets save it: any usual separator, a title above the header, empty rows and columns."""

import csv
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.project.documents import MAX_LINE, read_lines

MAX_COLUMNS = 16_384

_SEPARATORS = ",;\t|"
# The header is looked for in this many lines, or in fewer once they hold this many characters.
_SAMPLE_LINES, _SAMPLE_SIZE = 200, 2**20


class _Layout(NamedTuple):
    """One way to read the top of a file. The fields before `line` rank it, the weightiest first."""

    matches: int
    split: bool
    even_share: float
    width: int
    line: int
    separator: str


def read_table(
    path: str | os.PathLike[str], expect: Collection[str] = (), optional: Collection[str] = ()
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row with the number of its first line, as a stream. Cells lose the space around them.

    `expect` names the columns that must be there, and `optional` those that may be. Both match in any case and
    spacing, so that `Cost (USD)` is `cost_usd`, and rows spell them as the caller does.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    wanted = {_folded(name): name for name in (*optional, *expect)}
    lines = read_lines(path)
    sample = list(_sample(lines))
    layout = max((_layout(sample, separator, wanted) for separator in _SEPARATORS), key=lambda found: found[:4])
    rows = _rows(chain(sample, lines), layout.separator, path)
    number, header = next((row for row in rows if row[0] >= layout.line), (0, []))
    if not header:
        raise InputError(f"{path} is empty. Its first row should name the columns.")
    names = _names(header, wanted, expect, f"{path}:{number}")
    width, header_line = len(names), number
    unnamed = [name for name, cell in zip(names, header, strict=True) if not cell]
    # A row may stop short of the last columns, unless they are needed or it is a note below the table.
    fewest = max([min(width, 2), *(names.index(name) + 1 for name in expect)])
    for number, cells in rows:
        if cells == header:
            continue
        if len(cells) < fewest or any(cells[width:]):
            quote = f"Put quotes around a cell that holds {layout.separator!r}."
            raise InputError(
                f"{path}:{number}: the header on line {header_line} has {width} cells, but this row has {len(cells)}. "
                f"{quote if len(cells) > width else 'Complete it or remove it.'}"
            )
        row = dict(zip(names, cells + [""] * (width - len(cells)), strict=False))
        for name in unnamed:
            if not row[name]:
                del row[name]
        yield number, row


def _sample(lines: Iterable[str]) -> Iterator[str]:
    size = 0
    for line in islice(lines, _SAMPLE_LINES):
        yield line
        if (size := size + len(line)) > _SAMPLE_SIZE:
            return


def _folded(name: str) -> str:
    return re.sub(r"[\s_()\[\]-]", "", name.casefold()) or name


def _rows(lines: Iterable[str], separator: str, path: object = "") -> Iterator[tuple[int, list[str]]]:
    """The rows that hold something."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = 1
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f'{path}:{number}: not valid CSV: {error}. A cell that opens with " must close with one, '
            "and a quote within it is written twice."
        ) from None


def _layout(sample: list[str], separator: str, wanted: Collection[str]) -> _Layout:
    rows: list[tuple[int, list[str]]] = []
    # A wrong separator trips over quotes, and so does a sample that ends within a cell.
    with suppress(InputError):
        for row in _rows(sample, separator):
            # Excel's hint, `sep=;`, is no part of the table.
            if rows or not row[1][0].lower().startswith("sep="):
                rows.append(row)
    if not rows:
        return _Layout(0, False, 0, 0, 0, separator)
    filled = [sum(map(bool, cells)) for _, cells in rows]
    matches = [len(set(map(_folded, cells[:MAX_COLUMNS])).intersection(wanted)) for _, cells in rows]
    # Above a table of several columns, a title has one cell, or at most half as many as a usual row.
    wide = 2 * sum(len(cells) > 1 for _, cells in rows) >= len(rows)
    title = max(1, sorted(filled)[len(rows) // 2] // 2)
    start = max(range(len(rows)), key=lambda index: (matches[index], wide and filled[index] > title))
    line, header = rows[start]
    even = sum(len(cells) == len(header) for _, cells in rows[start:])
    return _Layout(matches[start], filled[start] > 1, even / (len(rows) - start), filled[start], line, separator)


def _names(header: list[str], wanted: dict[str, str], expect: Collection[str], where: str) -> list[str]:
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{where}: there are {len(header):,} columns: the limit is {MAX_COLUMNS:,}.")
    # A column spelled exactly as it is wanted wins over one spelled otherwise.
    respell = {folded: name for folded, name in wanted.items() if name not in header}
    names = [respell.get(_folded(cell), cell) or f"column_{index}" for index, cell in enumerate(header, 1)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"{where}: {count} columns are named '{name}'. Give each its own name.")
    for name in expect:
        if name not in names:
            found = [cell for cell in header if cell]
            raise InputError(
                f"{where}: there is no column '{name}'; the columns are {', '.join(found)[:300]}."
                f"{did_you_mean(name, found)}"
            )
    return names
