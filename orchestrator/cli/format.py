"""How commands print: results to stdout, warnings to stderr, and agents' text made safe for a terminal."""

import re
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click
import msgspec

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def print_json(value: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")


def warn(message: str) -> None:
    click.echo(f"warning: {plain(message)}", err=True)


def plain(text: str) -> str:
    """Text with no control characters, which a terminal would obey."""
    return _CONTROLS.sub("\N{REPLACEMENT CHARACTER}", text.replace("\r\n", "\n"))


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    if 0 < amount < 0.0001:
        return f"${amount:.6f}"
    return f"${amount:.4f}" if 0 < amount < 1 else f"${amount:,.2f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def tally(counts: Mapping[Any, int]) -> str:
    """Such as `3 succeeded, 1 failed`."""
    return ", ".join(f"{count:,} {status}" for status, count in counts.items() if count)


def when(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))


def table(rows: Iterable[Sequence[object]], indent: str = "") -> str:
    """Rows as aligned columns."""
    cells = [[plain(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
