"""Searching a reply for a user's regular expression, which may backtrack for years, without holding up the run.

`re` has no time limit and keeps the interpreter's lock, so this uses `regex`, which reads the same syntax.
"""

import re
from collections.abc import Callable
from contextvars import ContextVar
from functools import lru_cache
from typing import TYPE_CHECKING, TypeVar

from anyio.to_thread import run_sync

from orchestrator.core.errors import CallError
from orchestrator.core.findings import one_line

if TYPE_CHECKING:
    import regex

MAX_SECONDS = 10.0

# A brace that starts no count is itself to `re`, but `regex` would take `{i}` as leave to match inexactly.
_ESCAPE_OR_BRACE = re.compile(r"(\\[NpP]\{|\\.)|\{(?!\d*,?\d*\})", re.DOTALL)
_Result = TypeVar("_Result")
# The time that one search has. Nearly all end within this much, and so are spared a thread.
_seconds = ContextVar("seconds", default=0.01)


class _SlowPatternError(Exception):
    pass


@lru_cache(maxsize=256)
def compiled(pattern: str) -> "regex.Pattern[str]":
    import regex

    return regex.compile(_ESCAPE_OR_BRACE.sub(lambda match: match[1] or r"\{", pattern))


def found(pattern: str, text: str) -> bool:
    """For use within `searching`."""
    try:
        return compiled(pattern).search(text, timeout=_seconds.get(), concurrent=True) is not None
    except TimeoutError:
        raise _SlowPatternError(pattern) from None


async def searching(work: Callable[[], _Result]) -> _Result:
    """Do `work`, which calls `found`. If a search is slow, start it again on a thread, with more time."""
    try:
        return work()
    except _SlowPatternError:
        brief = _seconds.set(MAX_SECONDS)
    try:
        return await run_sync(work, abandon_on_cancel=True)
    except _SlowPatternError as error:
        raise CallError(
            f"the pattern `{one_line(str(error))}` took over {MAX_SECONDS:g} s on this reply. "
            "Rewrite it so that no repeated part can match the same text in two ways."
        ) from None
    finally:
        _seconds.reset(brief)
