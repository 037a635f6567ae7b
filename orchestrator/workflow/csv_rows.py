"""Reading CSV as spreadsheets save it: any usual separator, a title above the header, empty rows and columns."""

import csv
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.workflow.csv_header import MAX_COLUMNS, Row, Sample, folded, listed
from orchestrator.workflow.documents import MAX_LINE, read_lines

_SEPARATORS = ",;\t|"
# The header is looked for in this many lines, or in fewer once they hold this many characters.
_SAMPLE_LINES, _SAMPLE_SIZE = 200, 2**20
# Excel's hint, `sep=;`, is no part of the table.
_HINT = re.compile(r'"?sep=[,;\t|]"?[,;\s]*', re.IGNORECASE)


def read_table(
    path: str | os.PathLike[str],
    expect: Collection[str] = (),
    optional: Collection[str] = (),
    warn: Callable[[str], None] = lambda warning: None,
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row with the number of its first line, as a stream. Cells lose the space around them.

    `expect` names the columns that must be there, and `optional` those that may be. Both match in any case and
    spacing, so that `Cost (USD)` is `cost_usd`, and rows spell them as the caller does. `warn` is called wherever a row
    of data may have been lost.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    wanted = {folded(name): name for name in (*optional, *expect)}
    lines = read_lines(path)
    sample = list(_sample(lines))
    if sample and _HINT.fullmatch(sample[0]):
        sample[0] = "\n"
    samples = {sign: Sample(_first_rows(sample, sign), list(map(folded, expect)), wanted) for sign in _SEPARATORS}
    separator = max(samples, key=lambda sign: samples[sign].fit())
    rows = _rows(chain(sample, lines), separator, path)
    start = samples[separator].header_line(path, warn)
    header_line, header = next((row for row in rows if row[0] >= start), (0, []))
    if not any(header):
        raise InputError(f"{path} is empty. Its first row should name the columns.")
    names = _names(header, wanted, expect, f"{path}:{header_line}")
    width, repeats = len(names), (header, ["\ufeff" + header[0], *header[1:]])
    unnamed = [name for name, cell in zip(names, header, strict=True) if not cell]
    # A row may stop short of the last columns, unless they are needed or it is a note below the table.
    fewest = max([min(width, 2), *(names.index(name) + 1 for name in expect)])
    for number, cells in _items(rows, width, separator, lambda line, what: warn(f"{path}:{line}: {what}")):
        if width > 1 and cells in repeats:
            raise InputError(
                f"{path}:{number}: this row is the same as the header on line {header_line}. If it repeats the header, "
                "remove it. If it is an item, write a name in the header in another letter case."
            )
        if len(cells) < fewest or any(cells[width:]):
            quote = f"Put quotes around a cell that holds {separator!r}."
            raise InputError(
                f"{path}:{number}: the header on line {header_line} has {width} cells, but this row has {len(cells)}. "
                f"{quote if len(cells) > width else 'Complete it or remove it.'}"
            )
        row = dict(zip(names, cells + [""] * (width - len(cells)), strict=False))
        for name in unnamed:
            if not row[name]:
                del row[name]
        yield number, row


def _items(
    rows: Iterable[tuple[int, list[str]]], width: int, separator: str, warn: Callable[[int, str], None]
) -> Iterator[tuple[int, list[str]]]:
    """The rows below the header that are items. Each kind of doubt about the others is told once."""
    empty, told_empty, told_quote = 0, False, False
    for number, cells in rows:
        if not any(cells) and (width > 1 or len(cells) > 1):
            empty = empty or number
            continue
        if empty and not told_empty:
            told_empty = True
            warn(empty, "this row has only empty cells, so it is no item. Nor is any other such row.")
        if not told_quote and "\n" in "".join(cells) and (told_quote := _holds_rows(cells, separator)):
            warn(
                number, 'a quoted cell holds lines that look like rows. If they are, remove the stray " that opens it.'
            )
        yield number, cells


def _holds_rows(cells: list[str], separator: str) -> bool:
    """Whether each further line of a cell has the separators of a row. In prose, a space follows them."""
    for at, cell in enumerate(cells):
        counts = [line.count(separator) - line.count(f"{separator} ") for line in cell.splitlines()[1:] if line]
        if len(cells) > 1 and any(counts) and counts[-1] == at and set(counts[:-1]) <= {len(cells) - 1}:
            return True
    return False


def _sample(lines: Iterable[str]) -> Iterator[str]:
    size = 0
    for line in islice(lines, _SAMPLE_LINES):
        yield line
        if (size := size + len(line)) > _SAMPLE_SIZE:
            return


def _rows(lines: Iterable[str], separator: str, path: object = "") -> Iterator[tuple[int, list[str]]]:
    """The rows, without blank lines. `""` is not one: it is how an empty cell in a single column is written."""
    last = ""
    reader = csv.reader((last := line for line in lines), delimiter=separator, skipinitialspace=True, strict=True)
    number = 1
    try:
        for row in reader:
            if len(row) > 1 or last.strip():
                yield number, [cell.strip() for cell in row]
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f'{path}:{number}: not valid CSV: {error}. A cell that opens with " must close with one, '
            "and a quote within it is written twice."
        ) from None


def _first_rows(sample: list[str], separator: str) -> list[Row]:
    rows: list[Row] = []
    after = 1
    # A wrong separator trips over quotes, and so does a sample that ends within a cell.
    with suppress(InputError):
        for line, cells in _rows(sample, separator):
            if any(cells):
                rows.append(Row(line, cells, set_apart=line > after))
                after = line + 1 + sum(cell.count("\n") for cell in cells)
    return rows


def _names(header: list[str], wanted: dict[str, str], expect: Collection[str], where: str) -> list[str]:
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{where}: there are {len(header):,} columns: the limit is {MAX_COLUMNS:,}.")
    # A column spelled exactly as it is wanted wins over one spelled otherwise.
    respell = {key: name for key, name in wanted.items() if name not in header}
    names = [respell.get(folded(cell), cell) or f"column_{index}" for index, cell in enumerate(header, 1)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"{where}: {count} columns are named '{name}'. Give each its own name.")
    for name in expect:
        if name not in names:
            found = [cell for cell in header if cell]
            raise InputError(
                f"{where}: there is no column '{name}'; the columns are {listed(found, 300)}."
                f"{did_you_mean(name, found) or ' The first row should name the columns.'}"
            )
    return names
