"""Applying a user's regular expression, schema or glob, with a time limit and without blocking the event loop.

`re` has no time limit and keeps the interpreter's lock, so this uses `regex`, which reads the same syntax.
"""

import re
from collections.abc import Callable
from contextvars import ContextVar
from functools import lru_cache
from math import inf
from typing import TYPE_CHECKING, TypeVar

import anyio.from_thread
from anyio.to_thread import run_sync

from orchestrator.core.errors import CallError
from orchestrator.core.findings import one_line
from orchestrator.workflow.time_limit import OutOfTimeError, TimeLimit

if TYPE_CHECKING:
    import regex

MAX_SECONDS = 10.0
# Nearly all work ends within this time, and so needs no thread.
_BRIEF_SECONDS = 0.01
_MOST_REPEATS = 200_000

# `re` reads a brace that starts no count as a literal, but `regex` would read `{i}` as fuzzy matching.
_ESCAPE_OR_BRACE = re.compile(r"(\\[NpP]\{|\\.)|\{(?!\d*,?\d*\})", re.DOTALL)
_PART = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]|\{(\d+)(?:,\d*)?\}|.", re.DOTALL)
_Result = TypeVar("_Result")
_time_limit: ContextVar[TimeLimit] = ContextVar("time_limit")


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


def found(
    pattern: str, text: str, read: Callable[[str], "regex.Pattern[str]"] = compiled, at_start: bool = False
) -> bool:
    """For use within `time_limited`. `read` compiles the pattern."""
    find = read(pattern).match if at_start else read(pattern).search
    try:
        return find(text, timeout=_time_limit.get().left(), concurrent=True) is not None
    except TimeoutError:
        raise OutOfTimeError(pattern) from None


def check_time() -> None:
    """For use within `time_limited`, by work that can be slow between searches."""
    _time_limit.get().check()


def within(time_limit: TimeLimit, work: Callable[[], _Result]) -> _Result:
    """Do `work` here and now. Raises `OutOfTimeError`."""
    token = _time_limit.set(time_limit)
    try:
        return work()
    finally:
        _time_limit.reset(token)


async def time_limited(
    work: Callable[[], _Result], slow: str = "", seconds: float = inf, noun: str = "pattern"
) -> _Result:
    """Do `work`, which calls `found` or `check_time`. If it is slow, start it again on a thread, with more time.

    `slow` is the error for time that ran out between searches, with `{}` for the limit.
    `seconds` lowers the limit, and `noun` is what an error calls the pattern.
    """
    try:
        return within(TimeLimit(_BRIEF_SECONDS), work)
    except OutOfTimeError:
        seconds = min(seconds, MAX_SECONDS)
    try:
        return await run_sync(lambda: within(_UntilCancelled(seconds), work), abandon_on_cancel=True)
    except OutOfTimeError as error:
        limit = f"{seconds:g} s"
        if not error.args:
            raise CallError(slow.format(limit)) from None
        raise CallError(
            f"the {noun} `{one_line(str(error))}` took over {limit} on this reply. "
            "Rewrite it so that no repeated part can match the same text in two ways."
        ) from None


class _UntilCancelled(TimeLimit):
    """Also ends a thread's work when its task is cancelled or times out."""

    def check(self) -> None:
        anyio.from_thread.check_cancelled()
        super().check()
