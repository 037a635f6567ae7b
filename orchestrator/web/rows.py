"""One task as the pages draw it: a row with no prompts or replies, or all its details."""

from typing import Any

from msgspec import Struct

from orchestrator.core import events as e
from orchestrator.core.findings import one_line
from orchestrator.core.judgements import AUTO_RULE, SLOTS
from orchestrator.core.steps import CHECK_FIRST
from orchestrator.results.json_views import attempt_view, task_view
from orchestrator.results.values import Attempt, TaskResult
from orchestrator.routing.rules import RULES
from orchestrator.routing.tiers import TIERS
from orchestrator.web.run_follower import Fold

_UNTIERED = {CHECK_FIRST.rule, *(rule.name for rule in RULES if rule.kind == "pin")}


class Step(Struct, gc=False, omit_defaults=True):
    """An attempt with its checks. `level` is 1 to 3 up the tiers or rungs, and 0 for a route that has neither."""

    attempt: int
    model: str
    level: int
    # On the run's clock. One that is still going has no end.
    start: float
    end: float | None
    outcome: e.Outcome | None = None
    effort: str | None = None


class Row(Struct, gc=False, omit_defaults=True):
    name: str
    node: str
    state: str
    cost_usd: float | None
    steps: list[Step]
    verified: bool = False
    reason: str | None = None
    retries: int = 0


def row_of(fold: Fold, name: str, history: TaskResult, state: str) -> Row:
    steps = []
    for attempt in _attempts(history):
        last = attempt.checks[-1] if attempt.checks else attempt
        end = last.started + last.seconds
        if name in fold.retries and (retries := _retries(fold, name, attempt, history)):
            # A call's seconds are those of its last try.
            end = max(end, retries[-1].time + retries[-1].wait + attempt.seconds)
        start = fold.clock(attempt.started)
        model = "checks only" if attempt.rule == CHECK_FIRST.rule else attempt.model
        step = Step(attempt.attempt, model, _level(attempt, history), start, fold.clock(end), attempt.outcome)
        step.effort = attempt.effort
        steps.append(step)
    if state == "running" and not _attempts(history)[-1].finished:
        steps[-1].end = None
    rejected = next((one.reason for one in reversed(history.attempts) if one.outcome == "soft"), None)
    reason = history.reason or (rejected and f"rejected: {rejected}")
    node = fold.node_of(name)
    assert node is not None
    retried = len(fold.retries.get(name, ()))
    return Row(name, node.name, state, history.cost_usd, steps, history.verified, reason and one_line(reason), retried)


def details_of(fold: Fold, name: str, history: TaskResult, state: str) -> dict[str, Any]:
    view = task_view(history, full=True)
    # The last attempt's reply is the output, and the page has the decision in a fuller form.
    del view["output"]
    view.pop("judgement", None)
    if call := history.pending_call:
        flying = attempt_view(call, full=True) | {"in_flight": True}
        (view["attempts"] if call.role == "producer" else view["attempts"][-1]["checks"]).append(flying)
    for attempt, shown in zip(_attempts(history), view["attempts"], strict=True):
        shown["level"] = _level(attempt, history)
        shown["retries"] = [{"reason": one.reason, "wait": one.wait} for one in _retries(fold, name, attempt, history)]
    return view | {"name": name, "state": state}


def state_of(history: TaskResult, live: bool, approved: bool = False) -> str:
    """The status, with `running` told apart from `pending`, and `waiting` for a person from `paused`."""
    if history.status == "pending" and live and (history.pending_call or history.attempts):
        return "running"
    if history.question:
        return "approved" if approved else "waiting"
    return history.status


def level_of(rule: str | None, tier: str | None, rung: int) -> int:
    if rule in _UNTIERED:
        return 0
    return 1 + (TIERS.index(tier) if tier else min(rung, len(TIERS) - 1))


def _level(attempt: Attempt, history: TaskResult) -> int:
    slot = history.judgement.choice("capability") if history.judgement and attempt.rule == AUTO_RULE else None
    return level_of(attempt.rule, attempt.tier, attempt.attempt + (SLOTS.index(slot) if slot in SLOTS else 0))


def _attempts(history: TaskResult) -> list[Attempt]:
    call = history.pending_call
    return [*history.attempts, call] if call and call.role == "producer" else list(history.attempts)


def _retries(fold: Fold, name: str, attempt: Attempt, history: TaskResult) -> list[e.Retrying]:
    """The transient errors between this attempt's start and the next one's."""
    until = next((one.started for one in _attempts(history) if one.started > attempt.started), float("inf"))
    return [retry for retry in fold.retries.get(name, ()) if attempt.started <= retry.time < until]
