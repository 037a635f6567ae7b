"""A task's attempts as `show` prints them."""

from collections.abc import Iterator
from textwrap import indent

from orchestrator.core.evidence import MAX_NAMES
from orchestrator.core.findings import one_line
from orchestrator.results.check_logs import CheckLogs
from orchestrator.results.evidence import evidence_lines
from orchestrator.results.values import Attempt, TaskResult
from orchestrator.results.words import dollars


def attempt_lines(result: TaskResult, logs: CheckLogs | None) -> Iterator[str]:
    """With `logs` come the long texts too: prompts, replies, findings, diffs and all that the checks printed."""
    full = logs is not None
    for attempt in result.attempts:
        yield from _call_lines(f"attempt {attempt.attempt}", attempt, "  ", full)
        for check in attempt.checks:
            if check.by_checker:
                yield from _call_lines(f"check, attempt {check.attempt}", check, "    ", full)
                continue
            yield f"    check {one_line(check.check)}: {'passed' if check.passed else check.reason}"
            yield from (f"      {line}" for line in evidence_lines(check.evidence, MAX_NAMES))
            if logs:
                yield from _block("findings", check.findings, "      ")
                yield from _block("whole log", logs.of(check), "      ")
    if call := result.pending_call:
        yield f"  attempt {call.attempt}: {call.agent} on {call.model}, no reply yet"


def _call_lines(title: str, call: Attempt, margin: str, full: bool) -> Iterator[str]:
    facts = [
        f"{call.agent} on {call.model or 'no model named'}",
        call.effort and f"effort {call.effort}",
        call.served_model and call.served_model != call.model and f"served by {call.served_model}",
        f"rule {call.rule}",
        call.usage and f"{call.usage.input_tokens:,} tokens in, {call.usage.output_tokens:,} out",
        f"cost {dollars(call.cost_usd)}",
        f"{call.seconds:.1f} s",
    ]
    yield f"{margin}{title}: {', '.join(str(fact) for fact in facts if fact)}"
    margin += "  "
    yield f"{margin}outcome: {call.outcome or 'none'}" + (f" ({call.reason})" if call.reason else "")
    if full:
        yield from _block("prompt", call.prompt, margin)
        yield from _block("feedback", call.feedback, margin)
        yield from _block("reply", call.reply, margin)
        yield from _block("findings", None if call.findings == call.reply.strip() else call.findings, margin)
        yield from _block("diff", call.work.diff if call.work else None, margin)


def _block(title: str, text: str | None, margin: str) -> Iterator[str]:
    if text and text.strip():
        yield f"{margin}{title}:"
        yield indent(text.strip("\n"), f"{margin}  │ ", lambda line: True)
