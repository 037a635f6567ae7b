"""The escalation loop: the one function that decides what happens to a task next.

An attempt is a reply and then its checks, in order. Each of them leaves a verdict, and the last verdict decides:
a pass moves on, a soft failure climbs the ladder of whoever failed, a hard failure ends the task.
Drivers call `next_step`, perform the step, add what happened to the history, and call it again.
"""

from typing import Any

from orchestrator.core import events as e
from orchestrator.core.findings import one_line
from orchestrator.core.history import Attempt, History
from orchestrator.core.prompts import rejection_text
from orchestrator.core.routes import Ladder, Policy
from orchestrator.core.steps import CHECK_FIRST, Finish, Judge, Merge, Pause, RunCheck, Spawn, Step
from orchestrator.core.tasks import Task

_PASSES = (None, "PASS")


def next_step(task: Task, history: History, policy: Policy) -> Step:
    if not history.attempts:
        return _begin(task, history, policy)
    attempt = history.attempts[-1]
    last = attempt.checks[-1] if attempt.checks else attempt

    if last.verdict in _PASSES and not (task.checkpoints and _checkpoint(task, history)):
        due = 0 if last.index is None else last.index + 1
        if due < len(task.checks):
            if task.checks[due].agent is None:
                return RunCheck(due, attempt.reply, attempt.work)
            return _spawn(task, history, policy.ladder(task.checker(due)), 0, index=due)
        if attempt.work and due == len(task.checks) and not task.trial:
            return Merge(attempt.reply, attempt.work)
        return Finish(events=(_closed(task, attempt, "success"), _succeeded(task, attempt)))

    if last.verdict == "FAILED":
        failure = e.HardFailure(*_about(task, last if last.rule else attempt), last.reason)
        ended = e.TaskFinished(task.name, "failed", last.reason)
        return Finish(events=(_closed(task, attempt, "hard"), failure, ended))

    # A checker that rejects the work has done its job. Only one that cannot decide is asked again.
    index = last.index if last.rule and last.verdict != "FLAG" else None
    failed = attempt if index is None else last
    ladder = policy.ladder(task, history.judgement) if index is None else policy.ladder(task.checker(index))

    question = _question(task, history, failed)
    if question or last.verdict == "CONFLICT" or (index is None and attempt.denied):
        events: tuple[e.TaskEvent, ...] = (
            (_closed(task, attempt, None),) if index is None and not attempt.finished else ()
        )
        if question and not history.approved:
            return _ask(task, question, events)
        return _spawn(task, history, ladder, failed.attempt, failed, index, events)

    events = () if attempt.finished else (_closed(task, attempt, "soft"),)
    if task.trial and index is None:
        pass
    elif ladder.disabled:
        events += (e.EscalationDisabled(*_about(task, failed), last.reason, ladder.disabled),)
    elif failed.attempt >= ladder.max_escalations:
        events += (e.MaxEscalationsReached(*_about(task, failed), last.reason, ladder.max_escalations),)
    else:
        return _spawn(task, history, ladder, failed.attempt + 1, failed, index, events if index is None else ())
    return Finish(events=(*events, e.TaskFinished(task.name, "exhausted", last.reason)))


def _begin(task: Task, history: History, policy: Policy) -> Step:
    judgement = history.judgement
    if judgement is None:
        if task.approval and not history.approved:
            return _ask(task, "This task waits for approval before it starts.")
        if not history.refusals and policy.judges(task):
            return Judge()
    elif judgement.question and not history.approved:
        return _ask(task, judgement.question)
    return _spawn(task, history, policy.ladder(task, judgement), 0)


def _spawn(
    task: Task,
    history: History,
    ladder: Ladder,
    number: int,
    failed: Attempt | None = None,
    index: int | None = None,
    events: tuple[e.TaskEvent, ...] = (),
) -> Step:
    """Attempt `number` of the producer or of the checker at `index`, following on from `failed`."""
    rung = number - 1 if task.check_first and index is None else number
    step = Spawn(ladder.agent, number, ladder.route(rung) if rung >= 0 else CHECK_FIRST)
    step.events = events

    if refusals := history.refusals:
        if refusals[0].cause == "login" or len(refusals) > len(ladder.fallbacks):
            return _wait(task, refusals, events)
        step.route, step.fallback = ladder.fallbacks[len(refusals) - 1], True

    if index is None and number == 0 and len(ladder.routes) > 1:
        step.rungs = ladder.models
    if index is not None:
        step.index, step.output, step.work = index, history.attempts[-1].reply, history.attempts[-1].work
    if failed:
        last = failed.last
        # Work that failed to merge is redone on the new base; work that paused for a person goes on.
        if index is None and last.index != len(task.checks) and (task.keep_edits or number == failed.attempt):
            step.work = failed.work
        if last.verdict not in (*_PASSES, "NEEDS_HUMAN"):
            step.feedback = rejection_text(last.findings or last.reason or "", failed.work, step.work is not None)
        elif index is None and (rejected := [a for a in history.attempts if a.outcome == "soft"]):
            # A question does not make the findings that led to this attempt any less true.
            step.feedback = rejection_text(rejected[-1].last.findings or rejected[-1].reason or "", None, False)
        if number > failed.attempt and not history.escalated:
            to = (step.route.tier, step.route.model, step.route.effort)
            step.escalating = e.Escalating(
                task.name, failed.agent, failed.role, number, *to, last.reason, failed.model, ladder.max_escalations
            )
    if history.answers:
        step.feedback = "\n\n".join(filter(None, (step.feedback, *history.answers)))
    return step


def _checkpoint(task: Task, history: History) -> str | None:
    """The question that the latest reply had to stop at, whether or not the agent remembered to ask it."""
    passed = history.answered - history.approved
    return task.checkpoints[passed] if passed < len(task.checkpoints) else None


def _question(task: Task, history: History, failed: Attempt) -> str | None:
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
    if failed is attempt and attempt.denied and set(task.allow) <= set(attempt.allowed):
        return (
            f"The agent was denied {', '.join(attempt.denied)}, and its work was not accepted ({last.reason}). "
            "Grant that with `orchestrate resume --allow RULE` or the task's `allow:`, or approve to try again without."
        )
    return None


def _ask(task: Task, question: str, events: tuple[e.TaskEvent, ...] = ()) -> Pause:
    return Pause("person", events=(*events, e.TaskPaused(task.name, "person", one_line(question), question)))


def _wait(task: Task, refusals: tuple[e.NoReply, ...], events: tuple[e.TaskEvent, ...]) -> Pause:
    cause = refusals[0]
    resets_at = min((refusal.resets_at for refusal in refusals if refusal.resets_at), default=None)
    paused = e.TaskPaused(task.name, cause.cause, cause.reason, resets_at=resets_at)
    return Pause(cause.cause, resets_at, events=(*events, paused))


def _succeeded(task: Task, attempt: Attempt) -> e.TaskFinished:
    untouched = attempt.work is not None and not attempt.work.diff and attempt.rule != CHECK_FIRST.rule
    if untouched and task.checks and all(check.command or check.files for check in task.checks):
        return e.TaskFinished(task.name, "succeeded", "its checks passed on an unchanged tree")
    if attempt.denied and not task.checks:
        return e.TaskFinished(task.name, "succeeded", f"the agent was denied {', '.join(attempt.denied)}")
    return e.TaskFinished(task.name, "succeeded", None, bool(task.checks))


def _closed(task: Task, a: Attempt, outcome: e.Outcome | None) -> e.AttemptFinished:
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


def _about(task: Task, call: Attempt) -> tuple[str, str, Any, int, Any, str, Any]:
    return task.name, call.agent, call.role, call.attempt, call.tier, call.model, call.effort
