"""What a task delivered and what shows that it is right, in the words that every view uses."""

import shlex
from collections.abc import Iterator, Mapping
from itertools import islice

from orchestrator.core.evidence import Evidence
from orchestrator.results.values import TaskResult
from orchestrator.results.words import on_one_line

NO_CHECK = "no check looked at its work"

# The groups whose tests a reader must be told of by name, worst first.
LABELS = {
    "broken": "broken by the work",
    "lost": "lost (now missing or skipped)",
    "still_failing": "still failing, as before the work",
    "weakened": "weakened (changed so that it passes without the work)",
    "flaky": "flaky (failed and passed on the same code)",
    "removed": "removed or skipped, as allowed",
    "ignored": "failing, but ignored",
}
_ON_OLD_FAILURES = {"Accept the work as it is": "", "Have those tests mended too": "Make those tests pass too."}


def evidence_of(result: TaskResult) -> Evidence | None:
    """For a task that has not ended, that of the check at which it stands."""
    if result.ended or not result.attempts:
        return result.evidence
    checks = result.attempts[-1].checks
    return checks[-1].evidence if checks else None


def why_unverified(result: TaskResult) -> str | None:
    """None unless the task succeeded and is not verified."""
    if result.status != "succeeded" or result.verified:
        return None
    return result.unverified or result.reason or NO_CHECK


def evidence_lines(evidence: Evidence | None, most: int) -> Iterator[str]:
    """The counts, and up to `most` names of each kind."""
    if evidence:
        yield f"tests: {evidence.summary or 'none ran'}"
        for name, label in LABELS.items():
            if group := getattr(evidence, name):
                yield f"  {label}: {_listed(group.names[:most], group.count)}"
        if evidence.note:
            yield f"  {on_one_line(evidence.note)}"


def delivery_lines(result: TaskResult, most: int) -> Iterator[str]:
    """Up to `most` of the files that it changed, and where they are."""
    if result.files:
        yield f"files: {_files(result.files, most)}"
    if result.commit:
        yield f"commit: {result.commit[:12]} on {result.branch}"


def set_answers(result: TaskResult) -> Mapping[str, str]:
    """The choices that a task's question leaves, each with the note that makes it. An open question has none."""
    evidence = evidence_of(result)
    # Any other question after a failed check, such as one about a denied tool, closes its attempt.
    return _ON_OLD_FAILURES if evidence and evidence.still_failing and not result.attempts[-1].finished else {}


def answer_lines(run: str, result: TaskResult) -> list[str]:
    """What to type for each answer to a task's question."""
    notes = set_answers(result) or {"Answer with": "TEXT"}
    approve = ["orchestrate", "approve", run, result.name]
    return [f"{label}: {shlex.join([*approve, '--note', note] if note else approve)}" for label, note in notes.items()]


def _files(files: Mapping[str, str], most: int) -> str:
    shown = tuple(path if kind == "changed" else f"{path} ({kind})" for path, kind in islice(files.items(), most))
    return _listed(shown, len(files))


def _listed(names: tuple[str, ...], count: int) -> str:
    return on_one_line(", ".join(names)) + (f" and {count - len(names):,} more" if count > len(names) else "")
