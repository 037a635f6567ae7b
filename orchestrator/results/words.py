"""Sums, counts and ladders, in the words that the terminal, Markdown and hooks share."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orchestrator.results.values import Attempt

MARKS = {"succeeded": "✓", "exhausted": "✗", "failed": "✗", "skipped": "-", "paused": "‖", "pending": "·"}
_OUTCOME_MARKS = {"success": "✓", "soft": "✗", "hard": "✗", None: "‖"}
# With the codes that `grep --color` and `tput sgr0` put beside a colour.
_COLOUR = re.compile(r"\x1b(?:\[[0-9;:]*m|\[K|\(B)")


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    if 0 < amount < 0.0001:
        return f"${amount:.6f}"
    return f"${amount:.4f}" if 0 < amount < 1 else f"${amount:,.2f}"


def at_least(known_usd: float) -> str:
    """A total that has calls of unknown cost in it."""
    return f"at least {dollars(known_usd)}" if known_usd else dollars(None)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def left_in_batches(calls: int, cancelled: bool = False) -> str:
    going = "being cancelled" if cancelled else "not cancelled"
    return f"With the provider, and {going}: {counted(calls, 'call')}. `resume` collects what is answered."


def as_cancelled(note: str) -> str:
    """A run's note as it reads once the batches that it left have been cancelled."""
    return note.replace("With the provider, and not cancelled", "With the provider, and being cancelled")


def tally(counts: Mapping[Any, int]) -> str:
    """Such as `3 succeeded, 1 failed`."""
    return ", ".join(f"{count:,} {status}" for status, count in counts.items() if count)


def rung(model: str, effort: str | None) -> str:
    return (model or "default model") + (f"/{effort}" if effort else "")


def path(attempts: Sequence["Attempt"]) -> str:
    """Such as `haiku ✗ → sonnet ✓`."""
    return " → ".join(
        f"{'checks' if a.checks_only else rung(a.model, a.effort)} {_OUTCOME_MARKS[a.outcome]}" for a in attempts
    )


def without_colour(text: str) -> str:
    return _COLOUR.sub("", text)


def on_one_line(text: str) -> str:
    """An agent names its tests, files and commands, and a line break in one would let it write a line of ours."""
    return text if text.isprintable() else "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
