"""How commands print: results to stdout, warnings to stderr, and agents' text made safe for a terminal."""

import re
import sys
import time
from collections.abc import Iterable, Sequence

import click
import msgspec

from orchestrator.results.words import counted as counted
from orchestrator.results.words import dollars as dollars
from orchestrator.results.words import tally as tally
from orchestrator.results.words import without_colour

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def print_json(value: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")


def warn(message: str) -> None:
    click.echo(f"warning: {plain(message)}", err=True)


def plain(text: str) -> str:
    """Text with no control characters, which a terminal would obey. Colours are dropped, and others are marked."""
    return _CONTROLS.sub("\N{REPLACEMENT CHARACTER}", without_colour(text).replace("\r\n", "\n"))


def when(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))


def table(rows: Iterable[Sequence[object]], indent: str = "") -> str:
    """Rows as aligned columns."""
    cells = [[plain(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
