"""What can go wrong, sorted by what the caller should do about it."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from orchestrator.core.calls import Reply

_LONGEST_NAME = 200


class InputError(ValueError):
    """Something the user wrote is wrong, and nothing has been spent on it.

    `at` is the path to the fault in a workflow, such as `("tasks", "fix", "needs")`, for a reader that knows lines.
    """

    def __init__(self, message: str, *, at: tuple[str | int, ...] = ()) -> None:
        super().__init__(message)
        self.at = at


class NotReadyError(InputError):
    """The input is sound, but this machine lacks a program or a key for it. A dry run only warns."""


class JournalError(Exception):
    """The journal cannot be read or written. What it already holds is untouched."""


class OutputError(Exception):
    """A file of results could not be written. The run has been paid for, and the journal has its results."""


class MachineError(Exception):
    """This machine keeps a step from being done for now. That is no fault of the task, which waits or pauses.

    It is no `CallError`, so that nothing takes it for a verdict on the work.
    """

    def __init__(self, message: str, kind: Literal["disk", "moved", "busy"] = "busy") -> None:
        super().__init__(message)
        self.kind = kind


class PausedError(Exception):
    """A `map` stopped before all of its items had ended. The results that it gave stand."""


class CallError(Exception):
    """A call or a check failed for a reason that the message explains: a hard failure, unless a subclass says not.

    `spent` carries the usage or cost that the call ran up before it failed.
    """

    def __init__(self, message: str, *, spent: "Reply | None" = None) -> None:
        super().__init__(message)
        self.spent = spent


class TransientError(CallError):
    """Raise this from a back end when the same call may work later. It spends no attempt and never raises the tier."""

    def __init__(self, message: str, retry_after: float | str | None = None, *, spent: "Reply | None" = None) -> None:
        super().__init__(message, spent=spent)
        self.retry_after = _seconds(retry_after)


class AccountError(CallError):
    """Raise this from a back end when the login or the quota is gone. Everything that uses the account pauses.

    `retry_after` is the number of seconds until a usage limit resets, where the provider says.
    """

    def __init__(
        self,
        message: str,
        kind: Literal["login", "quota"] = "quota",
        retry_after: float | str | None = None,
        *,
        spent: "Reply | None" = None,
    ) -> None:
        super().__init__(message, spent=spent)
        self.kind = kind
        self.retry_after = _seconds(retry_after)


class RefusalError(CallError):
    """The provider's content filter refused the prompt or the reply. A soft failure, as a model's own refusal is."""


class ShareSpentError(CallError):
    """The back end stopped at `Call.budget_usd`."""


def _seconds(retry_after: float | str | None) -> float | None:
    """A header's text will do. One that is no number, such as a date, leaves the wait to us."""
    try:
        seconds = float("nan" if retry_after is None else retry_after)
    except (TypeError, ValueError):
        return None
    return max(seconds, 0.0) if seconds < 1e9 else None


def did_you_mean(name: str, valid: Iterable[str]) -> str:
    """A sentence to append to an error, naming the nearest valid name; empty when none is near."""
    from difflib import get_close_matches

    by_lower, typed = {choice.lower(): choice for choice in valid}, name.lower()
    near = (one for one in get_close_matches(typed, by_lower, n=5, cutoff=0.5) if _is_close(typed, one))
    return next((f" Did you mean '{by_lower[one]}'?" for one in near), "")


def _is_close(typed: str, valid: str) -> bool:
    """Whether one is a slip for the other, or they differ only by some more words or by their endings."""
    words = [re.findall(r"[^\W_]+", one) for one in (typed, valid)]
    short, long = sorted(("".join(each) for each in words), key=len)
    if all(words) and (set(words[0]) <= set(words[1]) or set(words[1]) <= set(words[0])):
        return True
    if (len(short) > 2 and long.startswith(short)) or (len(short) > 7 and short[:-2] == long[: len(short) - 2]):
        return True
    return len(long) <= _LONGEST_NAME and _slips(short, long) <= (1 if len(long) < 8 else 2 if len(long) < 16 else 3)


def _slips(one: str, other: str) -> int:
    """How many letters must be added, dropped, changed or swapped with the next."""
    rows = [list(range(len(other) + 1))]
    for i, ours in enumerate(one):
        row = [i + 1]
        for j, theirs in enumerate(other):
            row.append(min(row[j] + 1, rows[i][j + 1] + 1, rows[i][j] + (ours != theirs)))
            if i and j and (ours, theirs) == (other[j - 1], one[i - 1]):
                row[-1] = min(row[-1], rows[i - 1][j - 1] + 1)
        rows.append(row)
    return rows[-1][-1]


def how_to_install(extra: str) -> str:
    """The project is not published, so installing it by name would fetch someone else's package."""
    return f"Run `pip install '.[{extra}]'` in your checkout of Tier Orchestrator."
