"""Applying a user's regular expression, schema or glob, which may take years, without holding up the run.

`re` has no time limit and keeps the interpreter's lock, so this uses `regex`, which reads the same syntax.
"""

import re
from collections.abc import Callable
from contextvars import ContextVar
from functools import lru_cache
from typing import TYPE_CHECKING, TypeVar

import anyio.from_thread
from anyio.to_thread import run_sync

from orchestrator.core.errors import CallError
from orchestrator.core.findings import one_line
from orchestrator.workflow.time_limit import Allowance, OutOfTimeError

if TYPE_CHECKING:
    import regex

MAX_SECONDS = 10.0
# Nearly all work ends within this much, and so is spared a thread.
_BRIEF_SECONDS = 0.01
_MOST_REPEATS = 200_000

# A brace that starts no count is itself to `re`, but `regex` would take `{i}` as leave to match inexactly.
_ESCAPE_OR_BRACE = re.compile(r"(\\[NpP]\{|\\.)|\{(?!\d*,?\d*\})", re.DOTALL)
_PART = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]|\{(\d+)(?:,\d*)?\}|.", re.DOTALL)
_Result = TypeVar("_Result")
_allowance: ContextVar[Allowance] = ContextVar("allowance")


@lru_cache(maxsize=256)
def compiled(pattern: str) -> "regex.Pattern[str]":
    import regex

    if _written_out(pattern) > _MOST_REPEATS + len(pattern):
        raise regex.error(f"its counts ask for over {_MOST_REPEATS:,} repeats")
    return regex.compile(_ESCAPE_OR_BRACE.sub(lambda match: match[1] or r"\{", pattern))


def _written_out(pattern: str) -> float:
    """The size of a pattern once each part is repeated its least number of times, as `regex` does to compile it."""
    groups, last = [0.0], 0.0
    for part in _PART.finditer(pattern):
        if part[0] == "(":
            groups.append(0)
        elif part[1]:
            groups[-1] += last * max(float(part[1]) - 1, 0)
        else:
            last = groups.pop() if part[0] == ")" and len(groups) > 1 else 1
            groups[-1] += last
    return sum(groups)


def found(pattern: str, text: str, read: Callable[[str], "regex.Pattern[str]"] = compiled) -> bool:
    """For use within `searching`. `read` compiles the pattern."""
    try:
        return read(pattern).search(text, timeout=_allowance.get().left(), concurrent=True) is not None
    except TimeoutError:
        raise OutOfTimeError(pattern) from None


def check_time() -> None:
    """For use within `searching`, by work that can be slow between searches."""
    _allowance.get().check()


def within(allowance: Allowance, work: Callable[[], _Result]) -> _Result:
    """Do `work` here and now. Raises `OutOfTimeError`."""
    token = _allowance.set(allowance)
    try:
        return work()
    finally:
        _allowance.reset(token)


async def searching(work: Callable[[], _Result], slow: str = "") -> _Result:
    """Do `work`, which calls `found` or `check_time`. If it is slow, start it again on a thread, with more time.

    `slow` is the error for time that ran out between searches, with `{}` for the limit.
    """
    try:
        return within(Allowance(_BRIEF_SECONDS), work)
    except OutOfTimeError:
        pass
    try:
        return await run_sync(lambda: within(_UntilCancelled(MAX_SECONDS), work), abandon_on_cancel=True)
    except OutOfTimeError as error:
        limit = f"{MAX_SECONDS:g} s"
        if not error.args:
            raise CallError(slow.format(limit)) from None
        raise CallError(
            f"the pattern `{one_line(str(error))}` took over {limit} on this reply. "
            "Rewrite it so that no repeated part can match the same text in two ways."
        ) from None


class _UntilCancelled(Allowance):
    """For a thread, which should not work on for a task that has timed out."""

    def check(self) -> None:
        anyio.from_thread.check_cancelled()
        super().check()
