"""A task's attempts as `show` prints them."""

from collections.abc import Iterator
from textwrap import indent

from orchestrator.core.evidence import MAX_NAMES
from orchestrator.core.findings import one_line
from orchestrator.core.steps import AGREE
from orchestrator.results.activity import action_line, action_tally, cut_short_usd
from orchestrator.results.check_logs import CheckLogs
from orchestrator.results.evidence import evidence_lines
from orchestrator.results.values import Attempt, TaskResult
from orchestrator.results.words import dollars

_MOST_ACTIONS = 30


def attempt_lines(result: TaskResult, logs: CheckLogs | None) -> Iterator[str]:
    """With `logs` come the long texts too: prompts, replies, findings, diffs and all that the checks printed."""
    full = logs is not None
    for attempt in result.attempts:
        yield from _call_lines(f"attempt {attempt.attempt}", attempt, "  ", full)
        for check in attempt.checks:
            if check.by_checker:
                title = "check agree, a repeat" if check.rule == AGREE else f"check, attempt {check.attempt}"
                yield from _call_lines(title, check, "    ", full)
                continue
            yield f"    check {one_line(check.check)}: {'passed' if check.passed else check.reason}"
            yield from (f"      {line}" for line in evidence_lines(check.evidence, MAX_NAMES))
            if logs:
                yield from _block("findings", check.findings, "      ")
                yield from _block("whole log", logs.of(check), "      ")
    if call := result.pending_call:
        yield f"  attempt {call.attempt}: {call.agent} on {call.model}, no reply yet"
        yield from _action_lines(call, "    ", full)
    elif call := result.cut_short:
        yield f"  attempt {call.attempt}: {call.agent} on {call.model}, no reply: {one_line(call.reason or '')}"
        yield from _action_lines(call, "    ", full)
    if (cut_usd := cut_short_usd(result)) > 0:
        yield f"  tries that were cut short cost {dollars(cut_usd)}, which is in no line above"


def _call_lines(title: str, call: Attempt, margin: str, full: bool) -> Iterator[str]:
    facts = [
        f"{call.agent} on {call.model or 'no model named'}",
        call.effort and f"effort {call.effort}",
        call.served_model and call.served_model != call.model and f"served by {call.served_model}",
        f"rule {call.rule}",
        call.usage and f"{call.usage.input_tokens:,} tokens in, {call.usage.output_tokens:,} out",
        call.confidence is not None and f"confidence {call.confidence:.4g}",
        f"cost {dollars(call.cost_usd)}",
        f"{call.seconds:.1f} s",
    ]
    yield f"{margin}{title}: {', '.join(str(fact) for fact in facts if fact)}"
    margin += "  "
    yield f"{margin}outcome: {call.outcome or 'none'}" + (f" ({call.reason})" if call.reason else "")
    yield from _action_lines(call, margin, full)
    if full:
        yield from _block("prompt", call.prompt, margin)
        yield from _block("feedback", call.feedback, margin)
        yield from _block("reply", call.reply, margin)
        yield from _block("findings", None if call.findings == call.reply.strip() else call.findings, margin)
        yield from _block("diff", call.work.diff if call.work else None, margin)


def _action_lines(call: Attempt, margin: str, full: bool) -> Iterator[str]:
    if not call.actions:
        return
    yield f"{margin}actions: {action_tally(call.actions, call.actions_left_out)}"
    shown = [action for action in call.actions if full or action.kind != "read"]
    if not full and (extra := len(shown) - _MOST_ACTIONS) > 0:
        denied = [action for action in shown[:extra] if action.kind == "denied"]
        yield from (f"{margin}  {action_line(action)}" for action in denied)
        yield f"{margin}  … {extra - len(denied):,} earlier ones, which --full lists"
        shown = shown[extra:]
    yield from (f"{margin}  {action_line(action)}" for action in shown)


def _block(title: str, text: str | None, margin: str) -> Iterator[str]:
    if text and text.strip():
        yield f"{margin}{title}:"
        yield indent(text.strip("\n"), f"{margin}  │ ", lambda line: True)
