"""The escalation loop: the one function that decides what happens to a task next.

An attempt is a reply and then its checks, in order. Each of them leaves a verdict, and the last verdict decides:
a pass moves on, a soft failure climbs the ladder of whoever failed, a hard failure ends the task.
The engine calls `next_step`, performs the step, adds what happened to the history, and calls it again.
"""

from typing import Any

from msgspec.structs import replace

from orchestrator.core import events as e
from orchestrator.core.evidence import old_failures_text
from orchestrator.core.findings import Finding, one_line
from orchestrator.core.history import AttemptRecord, History
from orchestrator.core.prompts import denial_text, rejection_text, unmet_checks_text
from orchestrator.core.routes import Ladder, Policy, Route
from orchestrator.core.samples import MATCH_TOP
from orchestrator.core.signals import confidence_finding, is_doubt, repeat_route, repeats_left, signal_label
from orchestrator.core.steps import AGREE, CHECK_FIRST, Finish, Judge, Merge, Note, Pause, RunCheck, Seal, Spawn, Step
from orchestrator.core.success import succeeded
from orchestrator.core.tasks import Task

_PASSES = (None, "PASS")
# An agent that meets a full disk more often than this may be what fills it.
_MOST_HINDERED = 2
_Events = tuple[e.TaskEvent, ...]


def next_step(task: Task, history: History, policy: Policy) -> Step:
    if history.request:
        return _collect(task, history, policy)
    if not history.attempts:
        return _first_step(task, history, policy)
    attempt = history.attempts[-1]
    if attempt.held:
        return Seal(attempt.held, attempt.reply, attempt.verdict)
    last = attempt.last

    at_checkpoint = task.checkpoints and _checkpoint(task, history)
    if last.verdict in _PASSES and not at_checkpoint:
        return _after_pass(task, history, policy)
    if last.verdict == "FAILED":
        return _after_hard_failure(task, attempt)
    if history.repeated_failures:
        return _after_old_failures(task, history, policy)

    # A checker that rejects the work has done its job. Only one that cannot decide is asked again.
    checker_is_unsure = (
        last.by_checker and (last.verdict != "FLAG" or _was_hindered(history, last)) and last.rule != AGREE
    )
    failed = last if checker_is_unsure else attempt
    ladder = _ladder_of(task, history, policy, failed)

    lacks_a_tool = failed is attempt and _lacks_a_tool(history, ladder)
    question = _question(task, history, lacks_a_tool)
    if question and not history.approved:
        return _ask(task, question, _closing(task, failed, None))
    not_the_models_fault = question or last.verdict == "CONFLICT" or lacks_a_tool or _was_hindered(history, failed)
    if not_the_models_fault:
        return _repeat(task, history, ladder, failed)
    return _after_soft_failure(task, history, ladder, failed)


def _ladder_of(task: Task, history: History, policy: Policy, call: AttemptRecord) -> Ladder:
    return policy.ladder(task, history.judgement) if call.index is None else policy.ladder(task.checker(call.index))


def _collect(task: Task, history: History, policy: Policy) -> Spawn:
    """A call in a provider's batch is paid for, so it stands however the routing has changed since."""
    call = history.in_flight
    assert call is not None and call.rule
    ladder = policy.ladder(task, history.judgement) if call.rule == AGREE else _ladder_of(task, history, policy, call)
    alike = (r for r in (*ladder.routes, *ladder.fallbacks) if (r.model, r.backend) == (call.model, call.backend))
    route = replace(next(alike, Route(call.model, backend=call.backend)), effort=call.effort, rule=call.rule)
    step = Spawn(ladder.agent, call.attempt, route, call.feedback, checker_index=call.index, tries=history.tries)
    step.batched, step.request, step.since, step.fallback = True, history.request, call.started, bool(history.refusals)
    if step.by_checker:
        step.output = history.attempts[-1].reply
    else:
        step.wants_confidence = _wants_confidence(task, ladder, step)
    return step


def _first_step(task: Task, history: History, policy: Policy) -> Step:
    judgement = history.judgement
    if judgement is None:
        if task.approval and not history.approved:
            return _ask(task, "This task waits for approval before it starts.")
        if not history.refusals and policy.judges(task):
            return Judge()
    elif judgement.question and not history.approved:
        return _ask(task, judgement.question)
    ladder = policy.ladder(task, judgement)
    return _spawn(task, history, ladder, Spawn(ladder.agent, 0, CHECK_FIRST if task.check_first else ladder.routes[0]))


def _after_pass(task: Task, history: History, policy: Policy) -> Step:
    """The next check, then the merge, then success."""
    attempt = history.attempts[-1]
    last_check = attempt.last.index
    due = 0 if last_check is None else last_check + 1
    if due and attempt.last.rule == AGREE and repeats_left(task.checks[due - 1], due - 1, attempt):
        due -= 1
    if due < len(task.checks) and task.match_top and attempt.attempt >= len(policy.ladder(task).routes) - 1:
        # The last rung's answer stands, so repeating it would decide nothing.
        while due < len(task.checks) and task.checks[due].agree:
            due += 1
    if due < len(task.checks):
        return _check(task, history, policy, due)
    if task.match_top and due == len(task.checks) and (finding := policy.weigh(task, history)):
        return _noted(task, due, MATCH_TOP, finding)
    if attempt.work and due == len(task.checks) and not task.trial:
        return Merge(attempt.reply, attempt.work, history.accepted)
    return Finish(events=(_closed(task, attempt, "success"), succeeded(task, attempt, history)))


def _check(task: Task, history: History, policy: Policy, index: int) -> Step:
    check, attempt = task.checks[index], history.attempts[-1]
    if check.agent:
        ladder = policy.ladder(task.checker(index))
        return _spawn(task, history, ladder, Spawn(ladder.agent, 0, ladder.routes[0], checker_index=index))
    if check.agree:
        ladder = policy.ladder(task, history.judgement)
        step = Spawn(ladder.agent, attempt.attempt, repeat_route(ladder, attempt), checker_index=index)
        step.feedback = attempt.feedback
        return _spawn(task, history, replace(ladder, fallbacks=()), step)
    if check.confidence is not None:
        return _noted(task, index, check.name or signal_label(check), confidence_finding(task, check, attempt))
    return RunCheck(index, attempt.reply, attempt.work, history.accepted)


def _noted(task: Task, index: int, check: str, finding: Finding) -> Note:
    return Note(events=(e.Checked(task.name, index, check, finding.verdict, finding.reason),))


def _after_hard_failure(task: Task, attempt: AttemptRecord) -> Finish:
    last = attempt.last
    failure = e.HardFailure(*_about(task, last if last.by_checker else attempt), last.reason)
    return Finish(events=(_closed(task, attempt, "hard"), failure, e.TaskFinished(task.name, "failed", last.reason)))


def _after_old_failures(task: Task, history: History, policy: Policy) -> Step:
    """Two rungs did their work and left the same old failures. They may not be the task's, so a person decides."""
    attempt = history.attempts[-1]
    last, work = attempt.last, attempt.work
    assert last.index is not None and last.evidence and work
    accepted = history.approved and history.accepted == history.repeated_failures
    # The task may have been told to ignore them since it paused.
    if accepted or (history.status == "paused" and task.ignore_failures):
        if last.index == len(task.checks):
            return Merge(attempt.reply, work, history.accepted)
        return RunCheck(last.index, attempt.reply, work, history.accepted)
    if not history.approved:
        return _ask(task, old_failures_text(last.evidence.still_failing, work.commit))
    ladder = policy.ladder(task, history.judgement)
    if ladder.disabled or attempt.attempt >= ladder.max_escalations:
        return _repeat(task, history, ladder, attempt)
    return _after_soft_failure(task, history, ladder, attempt)


def _after_soft_failure(task: Task, history: History, ladder: Ladder, failed: AttemptRecord) -> Step:
    """Attempt+1 of whoever failed, until the kill-switch or `max_escalations` stops it."""
    attempt = history.attempts[-1]
    reason, closing = attempt.last.reason, _closing(task, attempt, "soft")
    if failed.checks_only:
        step = _following(task, history, ladder, failed, 0, ladder.routes[0], keep_edits=task.keep_edits)
        return _spawn(task, history, ladder, step, closing)

    if task.trial and not failed.by_checker:
        why: _Events = ()
    elif ladder.disabled:
        why = (e.EscalationDisabled(*_about(task, failed), reason, ladder.disabled),)
    elif failed.attempt >= ladder.max_escalations:
        why = (e.MaxEscalationsReached(*_about(task, failed), reason, ladder.max_escalations),)
    else:
        return _escalate(task, history, ladder, failed, () if failed.by_checker else closing)
    return Finish(
        events=(*closing, *why, e.TaskFinished(task.name, "exhausted", reason, evidence=attempt.all_evidence))
    )


def _escalate(task: Task, history: History, ladder: Ladder, failed: AttemptRecord, events: _Events) -> Step:
    number = failed.attempt + 1
    spawn = _following(task, history, ladder, failed, number, ladder.route(number), keep_edits=task.keep_edits)
    step = _spawn(task, history, ladder, spawn, events)
    if step is spawn and not history.escalated:
        to = (number, spawn.route.tier, spawn.route.model, spawn.route.effort)
        spawn.escalating = e.Escalating(
            task.name, failed.agent, failed.role, *to, failed.last.reason, failed.model, ladder.max_escalations
        )
    return step


def _repeat(task: Task, history: History, ladder: Ladder, failed: AttemptRecord) -> Step:
    """The same attempt again, going on from its edits."""
    route = CHECK_FIRST if failed.checks_only else ladder.route(failed.attempt)
    step = _following(task, history, ladder, failed, failed.attempt, route, keep_edits=True)
    return _spawn(task, history, ladder, step, _closing(task, failed, None))


def _following(
    task: Task, history: History, ladder: Ladder, failed: AttemptRecord, number: int, route: Route, keep_edits: bool
) -> Spawn:
    """The call that follows on from `failed`, with what was wrong with it."""
    step, last = Spawn(ladder.agent, number, route, checker_index=failed.index), failed.last
    # Work that failed to merge is redone on the new base.
    failed_to_merge = last.index == len(task.checks)
    if keep_edits and not failed.by_checker and not failed_to_merge:
        step.work = failed.work
    is_independent = task.match_top and not failed.by_checker and number < len(ladder.routes)
    if is_independent or (last is not failed and is_doubt(task, last)):
        return step
    if last.verdict not in (*_PASSES, "NEEDS_HUMAN"):
        findings = last.findings or last.reason or ""
        kept = step.work is not None
        step.feedback = (
            unmet_checks_text(findings) if failed.checks_only else rejection_text(findings, failed.work, kept)
        )
        if failed.denied and set(task.allow) <= set(failed.allowed):
            step.feedback += f"\n\n{denial_text(failed.denied)}"
    elif not failed.by_checker and (rejected := [a for a in history.attempts if a.outcome == "soft"]):
        # A question does not make the findings that led to this attempt any less true.
        step.feedback = rejection_text(rejected[-1].last.findings or rejected[-1].reason or "", None, False)
    return step


def _spawn(task: Task, history: History, ladder: Ladder, step: Spawn, events: _Events = ()) -> Step:
    """Complete `step`. If its route has been unavailable, take the next fallback, or pause."""
    step.events, step.tries = events, history.tries
    if refusals := history.refusals:
        if refusals[0].cause == "login" or len(refusals) > len(ladder.fallbacks):
            return _wait(task, refusals, events)
        step.route, step.fallback = ladder.fallbacks[len(refusals) - 1], True
    if step.by_checker:
        step.output, step.work = history.attempts[-1].reply, history.attempts[-1].work
    else:
        if step.attempt == 0 and len(ladder.routes) > 1:
            step.rungs = ladder.models
        if task.checks or task.match_top or task.trial:
            step.wants_confidence = _wants_confidence(task, ladder, step)
    if history.answers and step.route.rule != AGREE:
        step.feedback = "\n\n".join(filter(None, (step.feedback, *history.answers)))
    return step


def _wants_confidence(task: Task, ladder: Ladder, step: Spawn) -> bool:
    return (task.match_top is not None and step.attempt < len(ladder.routes) - 1) or task.reads_confidence


def _checkpoint(task: Task, history: History) -> str | None:
    """The question that the latest reply had to stop at, whether or not the agent remembered to ask it."""
    passed = history.answered - history.approved
    return task.checkpoints[passed] if passed < len(task.checkpoints) else None


def _was_hindered(history: History, call: AttemptRecord) -> bool:
    return call.hindered and sum(each.hindered for each in history.calls) <= _MOST_HINDERED


def _lacks_a_tool(history: History, ladder: Ladder) -> bool:
    """Whether the latest attempt was denied something, and no higher rung is likely to manage without it."""
    attempt = history.attempts[-1]
    if not attempt.denied:
        return False
    paused_already = attempt.finished and attempt.outcome is None
    on_last_rung = ladder.disabled is not None or attempt.attempt >= ladder.max_escalations
    twice_running = len(history.attempts) > 1 and not set(attempt.denied).isdisjoint(history.attempts[-2].denied)
    return paused_already or on_last_rung or twice_running


def _question(task: Task, history: History, lacks_a_tool: bool) -> str | None:
    """What a person must settle before this task can go on, where a bigger model would not help."""
    attempt = history.attempts[-1]
    last = attempt.last
    if last.verdict in _PASSES:
        return _checkpoint(task, history)
    if last.verdict == "NEEDS_HUMAN":
        return last.findings or "The agent asked for a person, and did not say why."
    if last.verdict == "CONFLICT":
        again = any(earlier.last.verdict == "CONFLICT" for earlier in history.attempts[:-1])
        return f"It met a second merge conflict ({last.reason}). Approve to redo it once more." if again else None
    if lacks_a_tool and set(task.allow) <= set(attempt.allowed):
        return (
            f"The agent was denied {', '.join(attempt.denied)}, and its work was not accepted ({last.reason}). "
            "Grant that with `orchestrate resume --allow RULE` or the task's `allow:`, or approve to try again without."
        )
    return None


def _ask(task: Task, question: str, events: _Events = ()) -> Pause:
    return Pause("person", events=(*events, e.TaskPaused(task.name, "person", one_line(question), question)))


def _wait(task: Task, refusals: tuple[e.NoReply, ...], events: _Events) -> Pause:
    cause = refusals[0]
    awaited = [refusal for refusal in refusals if refusal.waits]
    resets_at = min((refusal.resets_at for refusal in awaited or refusals if refusal.resets_at), default=None)
    paused = e.TaskPaused(task.name, cause.cause, cause.reason, resets_at=resets_at, waits=bool(awaited))
    return Pause(cause.cause, resets_at if awaited else None, events=(*events, paused))


def _closing(task: Task, attempt: AttemptRecord, outcome: e.Outcome | None) -> _Events:
    """The event that closes a producer's attempt, unless it has had one. A checker's closed with its reply."""
    return () if attempt.finished or attempt.by_checker else (_closed(task, attempt, outcome),)


def _closed(task: Task, a: AttemptRecord, outcome: e.Outcome | None) -> e.AttemptFinished:
    reason = None if outcome == "success" else a.last.reason
    # Spelt out, since unpacking `_about` would cost more than the rest of the decision.
    return e.AttemptFinished(
        task.name,
        a.agent,
        a.role,
        a.attempt,
        a.tier,
        a.model,
        a.effort,
        outcome,
        reason,
        a.cost_usd,
        a.served_model,
        a.usage,
    )


def _about(task: Task, call: AttemptRecord) -> tuple[str, str, Any, int, Any, str, Any]:
    return task.name, call.agent, call.role, call.attempt, call.tier, call.model, call.effort
