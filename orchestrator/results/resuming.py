"""How to go on with a run: in a way that works for it, and so that it does not pause again for the same reason."""

import re
from collections.abc import Iterable
from math import ceil, floor, log10
from typing import NamedTuple

from orchestrator.results.values import Run
from orchestrator.results.words import dollars

# These are in the reasons that `core/budget.py` gives, and that journals keep.
_RUN_BUDGET = re.compile(r"\$([\d.e+-]+) of the \$([\d.e+-]+) budget is spent(?:, .*\$([\d.e+-]+))?")
_TASK_BUDGET = "the task's budget_usd"
_NO_PRICE = "the budget cannot be kept"
# Why a run pauses whose history Temporal has deleted. Journals keep this too.
FORGOTTEN = (
    "Temporal has no record of what was done after the journal's last event, and that work may have been paid for. "
    "Only `resume --retry-failed` goes on, and pays for it again"
)


class Resuming(NamedTuple):
    """`first` has a sentence for each thing to do before `command`. `budget_usd` is a new total that is needed."""

    first: list[str]
    command: str
    budget_usd: float | None


def resuming(run: Run) -> Resuming:
    first, reason = [], run.reason or ""
    if reason.startswith(_NO_PRICE):
        first.append("First set that price, or it will pause again.")
    if short := next((name for name, one in run.tasks.items() if _is_short(one.status, one.reason)), None):
        first.append(f"First raise the `budget_usd` of each task that ran out of it, such as {short}.")
    return Resuming(first, resume_command(run.run, reason), _larger_budget(reason))


def resume_command(run: str, reason: str | None) -> str:
    """`reason` is why the run paused."""
    budget = _larger_budget(reason or "")
    return f"orchestrate resume {run}{f' --budget {budget:.12g}' if budget else ''}"


def going_on(run: str, reason: str | None, from_python: bool) -> str:
    """The last line about a run that paused for this `reason`."""
    return f"Go on with: {way_on(run, reason, from_python)}"


def way_on(run: str, reason: str | None, from_python: bool, quote: str = "") -> str:
    if not from_python:
        return f"{quote}{resume_command(run, reason)}{quote}"
    budget = _larger_budget(reason or "")
    total = f", with a total budget such as {dollars(budget)}" if budget else ""
    return f"{resume_with(run, from_python)}{total}"


def resume_with(run: str, from_python: bool, switch: str = "", quote: str = "") -> str:
    """What resumes a run, with a `switch` such as `no_limit`. The command refuses a run that a program started."""
    if from_python:
        return f"`resume({switch and f'{switch}=True'})` in the program that started the run"
    return f"{quote}orchestrate resume {run}{switch and ' --'}{switch.replace('_', '-')}{quote}"


def limit_reached(limit: int | None, sizes: Iterable[int | None]) -> int | None:
    """The run's `limit`, if that may have left out items of batches that came to these sizes."""
    return limit if limit is not None and any(size is None or size >= limit for size in sizes) else None


def after_trial(run: Run, limit: int | None, from_python: bool) -> list[str]:
    """A trial succeeds with most of the work undone, which nothing else in its summary shows."""
    if limit_reached(limit, run.batches.values()) is None:
        return []
    rest = resume_with(run.run, from_python, "no_limit")
    return [f"This run takes no more than the first {limit:,} of a batch's items. Do the rest with: {rest}"]


def _is_short(status: str, reason: str | None) -> bool:
    return status == "paused" and (reason or "").startswith(_TASK_BUDGET)


def _larger_budget(reason: str) -> float | None:
    """Twice what the next call needs the total to be, rounded up to two figures."""
    if not (found := _RUN_BUDGET.match(reason)):
        return None
    spent, cap, following = (float(amount or 0) for amount in found.groups())
    wanted = 2 * max(cap, spent + following) or 1.0
    places = 1 - floor(log10(wanted))
    return round(ceil(round(wanted * 10.0**places, 6)) / 10.0**places, places)
