"""One task as the pages draw it: a row with no prompts or replies, or all its details."""

from typing import Any

from msgspec import Struct

from orchestrator.core import events as e
from orchestrator.core.findings import one_line
from orchestrator.core.judgements import AUTO_RULE, SLOTS
from orchestrator.core.steps import CHECK_FIRST
from orchestrator.results.activity import VERBS, action_tally, doing
from orchestrator.results.evidence import LABELS, set_answers
from orchestrator.results.json_views import task_view
from orchestrator.results.timeline import Timeline
from orchestrator.results.values import Attempt, TaskResult
from orchestrator.results.words import on_one_line
from orchestrator.routing.rules import RULES
from orchestrator.routing.tiers import TIERS

_UNTIERED = {CHECK_FIRST.rule, *(rule.name for rule in RULES if rule.kind == "pin")}


class AttemptBar(Struct, gc=False, omit_defaults=True):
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
    steps: list[AttemptBar]
    verified: bool = False
    reason: str | None = None
    retries: int = 0


def row_of(timeline: Timeline, result: TaskResult, state: str, node: str) -> Row:
    bars = []
    for attempt, start, end, _ in timeline.spans(result):
        model = "checks only" if attempt.checks_only else attempt.model
        level = _level(attempt, result)
        bars.append(AttemptBar(attempt.attempt, model, level, start, end, attempt.outcome, attempt.effort))
    if state == "running" and not attempt.finished:
        bars[-1].end = None
    rejected = next((one.reason for one in reversed(result.attempts) if one.outcome == "soft"), None)
    tested = result.verified and result.evidence and result.evidence.summary
    call = result.pending_call if state == "running" else None
    now = call and doing(call.actions, call.cost_usd)
    reason = now or result.reason or tested or (rejected and f"rejected: {rejected}")
    retries = len(timeline.retries.get(result.name, ()))
    return Row(result.name, node, state, result.cost_usd, bars, result.verified, reason and one_line(reason), retries)


def details_of(timeline: Timeline, result: TaskResult, state: str) -> dict[str, Any]:
    view = task_view(result, full=True)
    # The last attempt's reply is the output, and the page has the decision in a fuller form.
    del view["output"]
    view.pop("judgement", None)
    if call := result.pending_call:
        pending = view.pop("pending_call") | {"in_flight": True}
        (view["attempts"] if call.role == "producer" else view["attempts"][-1]["checks"]).append(pending)
    for span, shown in zip(timeline.spans(result), view["attempts"], strict=True):
        calls = (span.attempt, *span.attempt.checks, result.pending_call)
        for made, call_view in zip(calls, (shown, *shown["checks"]), strict=False):
            if made and made.actions:
                call_view |= _actions_of(made)
        shown["level"] = _level(span.attempt, result)
        shown["retries"] = [{"reason": retry.reason, "wait": retry.wait} for retry in span.retries]
    if result.question:
        view["answers"] = set_answers(result)
    if "evidence" in view:
        view["labels"] = LABELS
    return view | {"name": result.name, "state": state}


def _actions_of(call: Attempt) -> dict[str, Any]:
    actions = [{"kind": one.kind, "verb": VERBS[one.kind], "text": on_one_line(one.text)} for one in call.actions]
    return {"actions": actions, "action_tally": action_tally(call.actions, call.actions_left_out)}


def level_of(rule: str | None, tier: str | None, rung: int) -> int:
    if rule in _UNTIERED:
        return 0
    return 1 + (TIERS.index(tier) if tier else min(rung, len(TIERS) - 1))


def _level(attempt: Attempt, result: TaskResult) -> int:
    slot = result.judgement.choice("capability") if result.judgement and attempt.rule == AUTO_RULE else None
    return level_of(attempt.rule, attempt.tier, attempt.attempt + (SLOTS.index(slot) if slot in SLOTS else 0))
