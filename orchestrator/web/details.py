"""One task as its panel shows it. A saved page holds this for every task, so what is at its default is left out."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

from msgspec import Struct

from orchestrator.auto.decisions import Decision
from orchestrator.core.calls import Usage
from orchestrator.core.events import Outcome
from orchestrator.results.activity import VERBS, action_tally
from orchestrator.results.costs import is_lower_bound, known_usd
from orchestrator.results.evidence import LABELS, evidence_of, set_answers, why_unverified
from orchestrator.results.json_views import evidence_view
from orchestrator.results.timeline import Timeline
from orchestrator.results.values import Attempt, CheckResult, TaskResult
from orchestrator.results.words import on_one_line
from orchestrator.web.rows import is_kill_switch, level_in, stop_text


class CallDetails(Struct, gc=False, omit_defaults=True):
    """An attempt, or one of its checks. The fields up to `findings` are copied from an `Attempt`."""

    attempt: int
    model: str = ""
    effort: str | None = None
    rule: str | None = None
    tier: str | None = None
    agent: str = ""
    verdict: str | None = None
    outcome: Outcome | None = None
    reason: str | None = None
    seconds: float = 0.0
    cost_usd: float | None = None
    served_model: str | None = None
    usage: Usage | None = None
    confidence: float | None = None
    prompt: str = ""
    feedback: str | None = None
    reply: str = ""
    findings: str = ""
    diff: str = ""
    actions: Sequence[Mapping[str, str]] = ()
    action_tally: str = ""
    level: int = 0
    checks: list["CallDetails"] = []
    retries: Sequence[Mapping[str, Any]] = ()
    # For a check: its name, and what its tests showed.
    check: str = ""
    tested: str = ""
    # Whether the call has had no reply, and whether that is final.
    unanswered: bool = False
    cut_short: bool = False


class TaskDetails(Struct, gc=False, omit_defaults=True):
    state: str
    known_cost_usd: float
    attempts: list[CallDetails]
    unpriced: bool = False
    verified: bool = False
    reason: str | None = None
    unverified: str | None = None
    item: str | None = None
    other_cost_usd: float = 0.0
    # Why a soft failure was not re-spawned.
    held: str | None = None
    held_by_kill_switch: bool = False
    question: str | None = None
    answers: Mapping[str, str] | None = None
    delivery: Mapping[str, Any] | None = None
    decision: Decision | None = None


_FIELDS = CallDetails.__struct_fields__
_facts, _facts_and_texts = (attrgetter(*_FIELDS[: _FIELDS.index(end)]) for end in ("prompt", "diff"))


def details_of(timeline: Timeline, result: TaskResult, state: str, brief: bool = False) -> TaskDetails:
    """`brief` leaves out the item, prompts, replies, findings, actions and diffs."""
    name, attempts = result.name, []
    for attempt in result.attempts:
        attempts.append(shown := _call(attempt, brief))
        shown.level = level_in(result, attempt)
        if attempt.checks:
            shown.checks = [_check(check, brief) for check in attempt.checks]
    if call := result.pending_call or result.cut_short:
        (attempts if call.role == "producer" else attempts[-1].checks).append(shown := _call(call, brief))
        shown.level, shown.unanswered = level_in(result, call), True
        shown.cut_short = call is result.cut_short or state == "stopped"
    if name in timeline.retries:
        for span, shown in zip(timeline.spans(result), attempts, strict=True):
            shown.retries = [{"reason": retry.reason, "wait": retry.wait} for retry in span.retries]
    details = TaskDetails(
        state,
        known_usd(result),
        attempts,
        is_lower_bound(result, state == "stopped"),
        result.verified,
        f"It was {stop_text(timeline)}, and goes on at a resume." if state == "stopped" else result.reason,
        why_unverified(result),
        None if brief else timeline.items.get(name),
        result.other_cost_usd,
        timeline.held.get(name) if state == "exhausted" else None,
    )
    if details.held:
        details.held_by_kill_switch = is_kill_switch(details.held)
    if result.question:
        details.question, details.answers = result.question, set_answers(result)
    if result.attempts and result.attempts[-1].work:
        evidence = {"evidence": evidence_view(evidence_of(result)), "labels": LABELS}
        details.delivery = {"branch": result.branch, "commit": result.commit, "files": result.files, **evidence}
    return details


def _call(call: Attempt, brief: bool) -> CallDetails:
    shown = CallDetails(*(_facts if brief else _facts_and_texts)(call))
    if call.work and not brief:
        shown.diff = call.work.diff
    if call.actions:
        shown.action_tally = action_tally(call.actions, call.actions_left_out)
        listed = () if brief else call.actions
        shown.actions = [{"kind": one.kind, "verb": VERBS[one.kind], "text": on_one_line(one.text)} for one in listed]
    return shown


def _check(check: CheckResult, brief: bool) -> CallDetails:
    shown = _call(check, brief)
    shown.check = check.check
    if check.evidence:
        shown.tested = check.evidence.summary
    return shown
