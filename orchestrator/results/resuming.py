"""How to go on with a paused run, so that it does not pause again for the same reason."""

import re
from math import ceil, floor, log10
from typing import NamedTuple

from orchestrator.results.values import Run

# These are in the reasons that `core/budget.py` gives, and that journals keep.
_RUN_BUDGET = re.compile(r"\$([\d.e+-]+) of the \$([\d.e+-]+) budget is spent(?:, .*\$([\d.e+-]+))?")
_TASK_BUDGET = "the task's budget_usd"
_NO_PRICE = "the budget cannot be kept"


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
