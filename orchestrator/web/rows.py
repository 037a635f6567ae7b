"""One task as a line of the timeline: no prompts and no replies."""

from functools import cache

from msgspec import Struct

from orchestrator.core import events as e
from orchestrator.core.findings import one_line
from orchestrator.core.judgements import AUTO_RULE, SLOTS
from orchestrator.core.steps import CHECK_FIRST
from orchestrator.results.activity import doing
from orchestrator.results.causes import cause_of
from orchestrator.results.costs import is_lower_bound, known_usd
from orchestrator.results.timeline import Timeline
from orchestrator.results.values import Attempt, TaskResult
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
    batched: bool = False


class Row(Struct, gc=False, omit_defaults=True):
    name: str
    node: str
    state: str
    known_cost_usd: float
    steps: list[AttemptBar]
    verified: bool = False
    reason: str | None = None
    item: str | None = None
    # Whether a call's cost is unknown, so that the task's is a lower bound.
    unpriced: bool = False
    retries: int = 0


def row_of(timeline: Timeline, result: TaskResult, state: str, node: str) -> Row:
    name, bars = result.name, []
    for span in timeline.spans(result):
        one = span.attempt
        model = "checks only" if one.rule == CHECK_FIRST.rule else one.model
        bars.append(
            AttemptBar(one.attempt, model, level_in(result, one), span.start, span.end, one.outcome, one.effort)
        )
    if state in ("running", "batched") and bars and not one.finished:
        bars[-1].end, bars[-1].batched = None, state == "batched"
    reason, item = _reason(timeline, result, state), timeline.items.get(name)
    unpriced, retries = is_lower_bound(result, state == "stopped"), len(timeline.retries.get(name, ()))
    return Row(name, node, state, known_usd(result), bars, result.verified, reason, item, unpriced, retries)


def is_kill_switch(advice: str) -> bool:
    """Whether that is why a soft failure was not re-spawned."""
    return "the kill-switch is on" in advice


def stop_text(timeline: Timeline) -> str:
    """What became of a `stopped` task."""
    return "ended by the stop" if timeline.finished else "ended with the run's process"


def _reason(timeline: Timeline, result: TaskResult, state: str) -> str | None:
    if state == "running" and (call := result.pending_call) and (now := doing(call.actions, call.cost_usd)):
        return one_line(now)
    if state == "running" and not result.pending_call and result.attempts and not result.attempts[-1].finished:
        return "its checks are running"
    if state == "stopped":
        return stop_text(timeline)
    if state == "exhausted" and (advice := timeline.held.get(result.name)):
        why = "held by the kill-switch" if is_kill_switch(advice) else "not re-spawned"
        return one_line(f"{why}: {result.reason}")
    if result.reason:
        return cause_of(result)
    if result.evidence and result.verified and result.evidence.summary:
        return result.evidence.summary
    for attempt in reversed(result.attempts):
        if attempt.outcome == "soft" and attempt.reason:
            # The line stands beside the task's state, so it must not read as if it were about the last attempt.
            has_gone_up = attempt is not result.attempts[-1] or result.pending_call or result.cut_short
            climb = f"{'escalated' if has_gone_up else 'waits to escalate'} from {attempt.model or 'the default model'}"
            before = "before any call" if attempt.checks_only else climb
            return one_line(f"{before}: {attempt.reason}")
    return "its call is with the provider" if state == "batched" else None


@cache
def level_of(rule: str | None, tier: str | None, rung: int) -> int:
    if rule in _UNTIERED:
        return 0
    return 1 + (TIERS.index(tier) if tier else min(rung, len(TIERS) - 1))


def level_in(result: TaskResult, attempt: Attempt) -> int:
    slot = result.judgement.choice("capability") if result.judgement and attempt.rule == AUTO_RULE else None
    return level_of(attempt.rule, attempt.tier, attempt.attempt + (SLOTS.index(slot) if slot in SLOTS else 0))
