"""A run or a task as Markdown for a pull request.

All text that is not ours goes through `_code` or `_block`, so it can open no markup, mention nobody and close no issue.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from orchestrator.core.evidence import Evidence, combined
from orchestrator.core.findings import clip, one_line
from orchestrator.results.activity import action_tally, cut_short_usd
from orchestrator.results.costs import run_cost, task_cost
from orchestrator.results.evidence import LABELS, evidence_of, why_unverified
from orchestrator.results.values import Attempt, Run, TaskResult
from orchestrator.results.words import MARKS, counted, dollars, on_one_line, path, rung, tally, without_colour

# GitHub takes 65,536 characters in a pull request's body. The rest is room for the caller's own lines.
MAX_LENGTH = 60_000
_MOST_IN_FULL = 10
_MOST_LISTED = 50
_MOST_TESTS = 10
_LONGEST_REPLY = 3000
_OUTCOMES = {"success": "accepted", "soft": "rejected", "hard": "failed", None: "not finished"}
# Code spans stop the page from acting on these. But bots read the raw text, and a squash merge copies it to a commit.
_ACTIVE = re.compile(r"(?<![a-z0-9])@(?=\w)|#(?=\d)|\bGH-(?=\d)|/(?=(?:issues|pull|merge_requests)/\d)", re.IGNORECASE)


def task_markdown(run: str, result: TaskResult, stopped: bool = False) -> str:
    return _joined([*_task_parts(result, "##", stopped), f"Task {_code(result.name)} of run {_code(run)}."])


def run_markdown(run: Run) -> str:
    if len(run.tasks) == 1:
        return task_markdown(run.run, next(iter(run.tasks.values())), run.status != "running")
    return _joined(_run_parts(run))


def _run_parts(run: Run) -> Iterator[str]:
    results, stopped = run.tasks.values(), run.status != "running"
    yield f"## Run {_code(run.run)} {run.status}"
    verified = sum(result.verified for result in results)
    yield f"Tasks: {tally(run.counts) or 'none'}; {verified:,} verified. Cost: {run_cost(run)}."
    if run.reason:
        yield f"It stopped because {_line(run.reason)}"
    yield _listed((_line(line) for line in run.notes), len(run.notes)) if run.matches else ""
    # What a reviewer must look at comes first.
    ordered = sorted(results, key=lambda result: (result.verified, result.status in ("pending", "skipped")))
    yield _listed((_task_line(result, stopped) for result in ordered), len(ordered))
    if len(ordered) <= _MOST_IN_FULL:
        for result in results:
            if result.attempts:
                yield f"### {_code(result.name)}"
                yield from _task_parts(result, "####", stopped)
    else:
        done = [result for result in results if result.status == "succeeded"]
        yield from _changes({name: kind for result in done for name, kind in (result.files or {}).items()}, "###")
        yield from _tests(combined(result.evidence for result in done), "### Evidence")


def _task_line(result: TaskResult, stopped: bool) -> str:
    state = result.status + (", verified" if result.verified else ", unverified" * (result.status == "succeeded"))
    way = f" ({_code(path(result.attempts))}, cost {task_cost(result, stopped)})" if result.attempts else ""
    why = why_unverified(result) or result.reason
    return f"{MARKS[result.status]} {_code(result.name)} {state}{way}" + (f": {_line(why)}" if why else "")


def _task_parts(result: TaskResult, heading: str, stopped: bool) -> Iterator[str]:
    if result.verified:
        yield "**Succeeded, and verified.**"
    elif why := why_unverified(result):
        yield f"**Succeeded, but not verified:** {_line(why)}"
    elif result.question:
        yield f"**Waits for an answer:**\n\n{_block(result.question)}"
    else:
        yield f"**{result.status.capitalize()}**" + (f": {_line(result.reason)}" if result.reason else ".")
    yield from _changes(dict(result.files or {}), heading)
    if result.commit:
        yield f"Commit {_code(result.commit[:12])} on {_code(result.branch or '')}."
    if result.attempts and (checks := result.attempts[-1].checks):
        yield f"{heading} Evidence"
        said = (
            f"{_line(check.check)}: {'passed' if check.passed else _line(check.reason or 'failed')}" for check in checks
        )
        yield _listed(said, len(checks))
        yield from _tests(evidence_of(result))
    if result.attempts:
        yield f"{heading} Attempts"
        yield _listed(map(_attempt_line, result.attempts), len(result.attempts))
        calls = counted(sum(not call.checks_only for call in result.calls), "call")
        cut_usd = cut_short_usd(result)
        cut = f" Of that, {dollars(cut_usd)} went on tries that were cut short." if cut_usd > 0 else ""
        yield f"Cost: {task_cost(result, stopped)}, for {calls}.{cut}"
    if result.output and result.output.strip():
        yield f"{heading} The agent's own account\n\n{_block(result.output)}"


def _changes(files: dict[str, str], heading: str) -> Iterator[str]:
    if files:
        yield f"{heading} Changes"
        kinds = {"added": " (added)", "deleted": " (deleted)"}
        yield _listed((_code(name) + kinds.get(kind, "") for name, kind in files.items()), len(files))


def _tests(evidence: Evidence | None, *heading: str) -> Iterator[str]:
    if evidence is None:
        return
    yield from heading
    yield f"Tests: {evidence.summary or 'none ran'}."
    lines = []
    for name, label in (LABELS | {"fixed": "failed before, and pass now", "added": "new, and need the work"}).items():
        if group := getattr(evidence, name):
            shown = group.names[:_MOST_TESTS]
            more = f" and {group.count - len(shown):,} more" if group.count > len(shown) else ""
            lines.append(f"{label}: {', '.join(map(_code, shown))}{more}")
    lines += [_line(evidence.note)] if evidence.note else []
    yield _listed(lines, len(lines))


def _attempt_line(attempt: Attempt) -> str:
    who = "the checks alone" if attempt.checks_only else _code(rung(attempt.model, attempt.effort))
    why = f": {_line(attempt.reason)}" if attempt.reason else ""
    did = f" ({action_tally(attempt.actions, attempt.actions_left_out)})" if attempt.actions else ""
    return f"{who}, cost {dollars(attempt.cost_usd)}, {attempt.seconds:,.0f} s{did}, {_OUTCOMES[attempt.outcome]}{why}"


def _listed(lines: Iterable[str], count: int) -> str:
    more = [f"and {count - _MOST_LISTED:,} more"] if count > _MOST_LISTED else []
    return "\n".join(f"- {line}" for line in (*islice(lines, _MOST_LISTED), *more))


def _joined(parts: Iterable[str]) -> str:
    """Whole parts only, since a cut could leave a code span open."""
    kept, room = [], MAX_LENGTH - 100
    for part in filter(None, parts):
        if (room := room - len(part) - 2) < 0:
            kept.append("The rest is left out for its length. `orchestrate show` has it.")
            break
        kept.append(part)
    return "\n\n".join(kept) + "\n"


def _line(text: str) -> str:
    return _code(one_line(without_colour(text)))


def _code(text: str) -> str:
    text = _inert(on_one_line(text)[:300]).strip() or "?"
    ticks = _ticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def _block(text: str) -> str:
    lines = clip(without_colour(text), _LONGEST_REPLY).strip().splitlines()
    text = _inert("\n".join(on_one_line(line.expandtabs(4)) for line in lines))
    ticks = _ticks(text, 3)
    return f"{ticks}text\n{text}\n{ticks}"


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _inert(text: str) -> str:
    """GitHub's parser knows no delimiter of over 80 backticks in a span or 255 in a fence, so long runs are split."""
    return re.sub("`{16}(?=`)", "\\g<0>\N{WORD JOINER}", _ACTIVE.sub("\\g<0>\N{WORD JOINER}", text))
