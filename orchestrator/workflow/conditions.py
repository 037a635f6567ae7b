"""`when`: whether a task runs. What is neither true nor false is an error, and never taken for one of them."""

from collections.abc import Mapping
from typing import Any

from orchestrator.core.errors import InputError
from orchestrator.core.findings import one_line
from orchestrator.workflow.short_answers import ShortAnswer, truth
from orchestrator.workflow.templates import evaluate


def value_of(condition: str, variables: Mapping[str, Any]) -> Any:
    needs = variables.get("needs", {})
    replies = {name: ShortAnswer(each.strip()) if isinstance(each, str) else each for name, each in needs.items()}
    return evaluate(condition, {**variables, "needs": replies})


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
