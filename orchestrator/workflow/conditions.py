"""`when`: whether a task runs. What is neither true nor false is an error, and never taken for one of them."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from orchestrator.core.errors import InputError
from orchestrator.core.findings import one_line
from orchestrator.workflow.short_answers import ShortAnswer, UnclearError, truth
from orchestrator.workflow.templates import AS_CONDITION, evaluate


def value_of(condition: str, variables: Mapping[str, Any]) -> Any:
    """What a condition gives, or else the first text in it that had to be a yes or a no and was neither."""
    needs = variables.get("needs", {})
    replies = {name: _as_answer(each) if isinstance(each, str) else each for name, each in needs.items()}
    try:
        return evaluate(condition, {**variables, "needs": replies, AS_CONDITION: True})
    except UnclearError as error:
        return error.args[0]


# Each item of a batch is given the same replies, which may be long.
@lru_cache(maxsize=16)
def _as_answer(reply: str) -> ShortAnswer:
    return ShortAnswer(reply.strip())


def holds(condition: str, variables: Mapping[str, Any]) -> bool:
    value = value_of(condition, variables)
    if not isinstance(value, str):
        return bool(value)
    if (is_true := truth(value)) is None:
        raise InputError(
            f"`when` gave {one_line(value)!r}, which is neither true nor false. "
            "Compare it, as in \"{{ needs.kind == 'refund' }}\" or \"{{ item.note != '' }}\"."
        )
    return is_true
