"""The words that the loop itself says to an agent."""

import json
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import Any

from orchestrator.core.attachments import Attachment
from orchestrator.core.findings import Edits, clip
from orchestrator.core.tasks import Agent, Task, VerdictMode

_PRODUCER_VERDICT = """\
End your reply with one line of the form `VERDICT: <word>`, where the word is
- PASS if the task is done and nothing is wrong,
- FLAG if you found a problem that is not fixed,
- INCONCLUSIVE if you could not finish or cannot tell,
- NEEDS_HUMAN if only a person can decide; put your question above that line."""

# Checks follow such work, so an old failure or a test that the agent could not run is no reason to go up a tier.
EDITOR_VERDICT = """\
End your reply with one line of the form `VERDICT: <word>`, where the word is
- PASS if you have done what the task asks, even if something that is no part of it was already wrong,
- FLAG if your work has a fault that you have not fixed,
- INCONCLUSIVE if you could not do the task, or did only part of it,
- NEEDS_HUMAN if only a person can decide; put your question above that line."""

_CHECKER_VERDICT = """\
You are checking another agent's work. Do not fix it, and do not take its word for what it did. Say what is wrong \
precisely enough for it to be put right. End your reply with one line of the form `VERDICT: <word>`, where the word is
- PASS if the work does what the task asked,
- FLAG if it does not,
- INCONCLUSIVE if you cannot tell,
- NEEDS_HUMAN if only a person can decide; put your question above that line."""

INTERRUPTED = """\
An earlier try at this task was cut short. Any edits that it made are still in your working folder: look at them, and \
go on from there."""


def asks_for_verdict(agent: Agent, verdict: VerdictMode | None) -> bool:
    """An agent with no prompt of its own is asked for a verdict only where one is due."""
    return verdict == "required" or (verdict != "off" and agent.prompt != "")


def system_prompt(agent: Agent, verdict: VerdictMode | None, checker: bool) -> str:
    if not asks_for_verdict(agent, verdict):
        return agent.prompt
    return f"{agent.prompt}\n\n{_CHECKER_VERDICT if checker else _PRODUCER_VERDICT}".strip()


def schema_request(schema: Mapping[str, Any]) -> str:
    written = json.dumps(schema, ensure_ascii=False, separators=(",", ":"))
    return f"Reply with only a JSON value that fits this JSON Schema: {written}"


def attached_paths(files: Sequence[Attachment]) -> str:
    return "\n".join(("These files are attached to the task:", *(file.path for file in files)))


def worktree_rules(task: Task) -> str:
    """What a producer would otherwise learn only from a rejection."""
    rules = {
        "Do not change or delete the files under these protected paths; you may add new files there": task.protected,
        "You may remove or skip the tests that match these patterns": task.removable_tests,
        "The tests that match these patterns need not pass": task.ignore_failures,
    }
    return "\n".join(f"{rule}: {', '.join(patterns)}" for rule, patterns in rules.items() if patterns)


def checker_prompt(instructions: str, prompt: str, output: str, work: Edits | None) -> str:
    parts = [instructions or "Check that the work below does what the task asked.", f"<task>\n{prompt}\n</task>"]
    if output:
        parts.append(f"<work>\n{output}\n</work>")
    if work and work.diff:
        parts.append(f"The edits are in your working folder:\n<diff>\n{work.diff}\n</diff>")
    return "\n\n".join(parts)


def rejection_text(findings: str, work: Edits | None, kept: bool) -> str:
    text = f"An earlier attempt at this task was not accepted:\n{findings}"
    if work and work.diff:
        where = "are still in your working folder" if kept else "have been discarded"
        text += f"\n\nIts edits {where}:\n{work.diff}"
    return text


def denial_text(denied: Sequence[str]) -> str:
    return f"It was denied these, and you will be too. Do the task without them: {', '.join(denied)}"


def unmet_checks_text(findings: str) -> str:
    return f"The task's checks were run before any work, and do not pass yet:\n{findings}"


def answer_text(question: str | None, note: str) -> str:
    if question is None:
        return f"A person approved this task, with a note:\n{note}"
    return f"This task paused for a person:\n{clip(question)}\n\nThey answered:\n{note or 'Approved. Go on.'}"


def common_start(text: str, other: str) -> str:
    if other.startswith(text):
        return text
    return text[: bisect_left(range(1, len(text) + 1), True, key=lambda length: not other.startswith(text[:length]))]
