"""What an agent did or is doing, as lines for people."""

from collections import Counter
from collections.abc import Sequence

from orchestrator.core.actions import Action
from orchestrator.results.values import TaskResult
from orchestrator.results.words import counted, dollars, on_one_line

VERBS = {"command": "ran", "edit": "edited", "read": "read", "tool": "used", "denied": "was denied"}
_NOUNS = {"command": "command", "edit": "edit", "read": "read", "tool": "other tool call", "denied": "denial"}


def action_line(action: Action) -> str:
    return f"{VERBS[action.kind]} {on_one_line(action.text)}"


def doing(actions: Sequence[Action], cost_usd: float | None) -> str:
    """Such as `$0.12 so far, ran pytest -q`. The action comes last, where a narrow screen may cut it."""
    spent = [] if cost_usd is None else [f"{dollars(cost_usd)} so far"]
    return ", ".join([*spent, *map(action_line, actions[-1:])])


def action_tally(actions: Sequence[Action], left_out: int) -> str:
    """Such as `3 commands, 1 edit, 1 denial`."""
    kinds = Counter[str](action.kind for action in actions)
    more = [f"{left_out:,} more that were not kept"] if left_out else []
    return ", ".join([*(counted(kinds[kind], noun) for kind, noun in _NOUNS.items() if kinds[kind]), *more])


def cut_short_usd(result: TaskResult) -> float:
    """What the tries cost that an attempt's own figure leaves out."""
    judged = (result.judgement and result.judgement.cost_usd) or 0.0
    return round(result.other_cost_usd - judged, 10)
