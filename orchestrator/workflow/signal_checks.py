"""Refusing a `match_top`, `confidence` or `agree` that could not work, as far as the task alone shows."""

from collections.abc import Mapping

from orchestrator.core.tasks import SIGNALS, Check, Task
from orchestrator.workflow.convert import At, fault

_MOST_AGREEING = 20


def check_signals(task: Task, at: At) -> None:
    signals = [(index, check) for index, check in enumerate(task.checks) if check.kind in SIGNALS]
    for index, check in signals:
        _check_signal(check, (*at, "checks", index, check.kind))
    if task.match_top is not None:
        _check_share(task.match_top, (*at, "match_top"))
        if not task.match_top:
            raise fault((*at, "match_top"), "0 promises nothing. Give a share such as 0.95.")
        if not task.is_batch:
            raise fault((*at, "match_top"), "it samples a batch, and this task has no `for_each`.")
    if task.check_first and (signals or task.match_top):
        raise fault((*at, "check_first"), "`match_top`, `confidence` and `agree` need a reply, so it cannot go first.")


def _check_signal(check: Check, at: At) -> None:
    if check.agree is not None and not 2 <= check.agree <= _MOST_AGREEING:
        raise fault(at, f"expected from 2 to {_MOST_AGREEING} replies, not {check.agree}.")
    if isinstance(check.confidence, Mapping):
        if not check.confidence:
            raise fault(at, "it is empty.")
        for model, least in check.confidence.items():
            _check_share(least, (*at, model))
    elif check.confidence is not None:
        _check_share(check.confidence, at)


def _check_share(share: float, at: At) -> None:
    if not 0 <= share <= 1:
        hint = f" For {share:g}%, write {share / 100:g}." if 1 < share <= 100 else ""
        raise fault(at, f"expected a number from 0 to 1, not {share:g}.{hint}")
