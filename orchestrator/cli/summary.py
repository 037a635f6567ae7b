"""How a run ends on stdout: a summary for people, or JSON. Neither holds a batch's items in memory."""

import os
import sys
from array import array
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from tempfile import TemporaryFile
from textwrap import indent

import msgspec

from orchestrator.cli.format import dollars, plain, table, tally, when
from orchestrator.core import events as e
from orchestrator.core.evidence import Evidence, combined
from orchestrator.core.findings import clip, one_line
from orchestrator.core.samples import MATCH_TOP
from orchestrator.core.steps import AGREE
from orchestrator.core.tasks import batch_of
from orchestrator.results.causes import cause_of
from orchestrator.results.costs import is_lower_bound, known_usd, replaced_usd, run_cost, task_cost
from orchestrator.results.evidence import (
    NO_CHECK,
    answer_lines,
    delivery_lines,
    evidence_lines,
    evidence_of,
    why_unverified,
)
from orchestrator.results.json_views import run_head, task_view
from orchestrator.results.resuming import after_trial, going_on, resume_with, resuming
from orchestrator.results.values import Run, TaskResult
from orchestrator.results.words import MARKS, at_least
from orchestrator.results.words import path as path
from orchestrator.results.words import rung as rung

_MOST_SHOWN = 8

Needs = Mapping[str, Sequence[str]]


class _Batch:
    def __init__(self) -> None:
        self.paths: Counter[tuple[e.Status, str]] = Counter()
        self.reasons: Counter[str] = Counter()
        self.known_usd, self.is_lower_bound = 0.0, False
        self.troubled: list[tuple[str, TaskResult]] = []
        self.evidence: Evidence | None = None
        # How many items made a commit, and a line for each of the first.
        self.commits = 0
        self.delivered: list[str] = []

    def add(self, name: str, result: TaskResult) -> None:
        self.paths[result.status, path(result.attempts)] += 1
        self.known_usd += known_usd(result)
        self.is_lower_bound |= is_lower_bound(result, stopped=False)
        for attempt in result.attempts[:-1]:
            # A climb under `match_top` is no fault, and the run's notes account for those.
            is_routine = attempt.checks and attempt.checks[-1].check == MATCH_TOP
            if attempt.reason and not is_routine and (attempt.reason in self.reasons or len(self.reasons) < 1000):
                self.reasons[attempt.reason] += 1
        if result.evidence and result.status == "succeeded":
            self.evidence = combined((self.evidence, result.evidence))
        if result.commit:
            self.commits += 1
            if self.commits <= _MOST_SHOWN:
                self.delivered.append(f"{name}: {'; '.join(delivery_lines(result, 3))}")
        if (result.status in ("failed", "exhausted") or result.unverified) and len(self.troubled) < _MOST_SHOWN:
            self.troubled.append((name, result))


class Summary:
    def __init__(
        self, needs: Needs, limit: int | None = None, from_python: bool = False, is_whole: bool = True
    ) -> None:
        self._needs, self._limit, self._from_python, self._is_whole = needs, limit, from_python, is_whole
        self._batches: dict[str, _Batch] = {}
        self._advice: str | None = None
        self._unchecked = self._unproven = 0
        self._ended_usd = 0.0
        self._pauses: dict[str, e.TaskPaused] = {}

    @classmethod
    def of(cls, run: Run, needs: Needs, limit: int | None = None, from_python: bool = False) -> "Summary":
        summary = cls(needs, limit, from_python, is_whole=len(run.tasks) == sum(run.counts.values()))
        for result in run.tasks.values():
            summary.add(result)
        return summary

    def hear(self, event: e.Event) -> None:
        if type(event) is e.EscalationDisabled:
            self._advice = event.advice
        elif type(event) is e.TaskPaused:
            self._pauses[event.kind] = event
        elif type(event) is e.RunStarted:
            # A run in stages has more tasks in each session, and gives its earlier results again.
            self._needs, self._unchecked, self._unproven = event.needs, 0, 0
            self._ended_usd = 0.0

    def add(self, result: TaskResult) -> None:
        if result.ended:
            self._ended_usd += known_usd(result)
            if why := why_unverified(result):
                self._unchecked += why == NO_CHECK
                self._unproven += why != NO_CHECK
            if result.name not in self._needs:
                batch = batch_of(result.name)
                (self._batches.get(batch) or self._batches.setdefault(batch, _Batch())).add(result.name, result)

    def print(self, run: Run, outputs: bool = True) -> None:
        ending = [*_outcome(run), *self._ending(run, f"See why: orchestrate show {run.run}    ")]
        parts = [*(self._outputs(run) if outputs else ()), self.table(run), "\n".join(ending)]
        print(plain("\n\n".join(filter(None, parts))))

    def overview(self, run: Run, now: Sequence[str]) -> str:
        """The same for a reader who comes later, and so starts with the outcome and with what goes on `now`."""
        parts = ["\n".join([*_outcome(run), *now]), self.table(run), "\n".join(self._ending(run)).strip("\n")]
        return "\n\n".join(filter(None, parts))

    def table(self, run: Run) -> str:
        """Each task's path and cost, with why it escalated or fell short."""
        return "\n".join(self._tasks(run))

    def _outputs(self, run: Run) -> Iterator[str]:
        """The replies that the workflow was run for: those of the tasks that nothing needs."""
        needed = {name for needs in self._needs.values() for name in needs}
        last = [name for name in self._needs if name not in needed and name in run.tasks and run.tasks[name].output]
        for name in last if len(last) <= _MOST_SHOWN else ():
            yield f"{name}:\n{indent(clip(run.tasks[name].output or '').strip(), '  ')}"

    def _tasks(self, run: Run) -> Iterator[str]:
        rows: list[tuple[str, ...]] = []
        below: list[list[str]] = []
        for name in self._needs:
            if batch := self._batches.get(name):
                statuses = Counter[e.Status]()
                for (status, _), count in batch.paths.items():
                    statuses[status] += count
                mark = MARKS[
                    next(status for status in ("failed", "exhausted", "succeeded", "skipped") if statuses[status])
                ]
                cost = (at_least if batch.is_lower_bound else dollars)(batch.known_usd)
                rows.append((f"{mark} {name}[…]", tally(statuses), "", cost))
                below.append(_batch_lines(batch))
            elif result := run.tasks.get(name):
                state = result.status + (", unverified" if result.output is not None and not result.verified else "")
                cost = task_cost(result, run.status != "running") if result.attempts or known_usd(result) else ""
                rows.append((f"{MARKS[result.status]} {name}", state, path(result.attempts), cost))
                below.append(list(_why(result)))
            elif run.status != "succeeded":
                rows.append((f"{MARKS['pending']} {name}[…]", "no item has ended", "", ""))
                below.append([])
        for line, more in zip(table(rows).split("\n") if rows else (), below, strict=True):
            yield line
            yield from (f"    {extra}" for extra in more)

    def _ending(self, run: Run, see_why: str = "") -> Iterator[str]:
        unended_usd = sum(known_usd(one) for one in run.tasks.values() if not one.ended)
        if self._is_whole and (replaced := replaced_usd(run, self._ended_usd + unended_usd)):
            yield f"Of the cost, {dollars(replaced)} was for earlier work that has since been redone or removed."
        if self._unchecked:
            yield f"Unverified: {self._unchecked:,} succeeded on the agent's own word, with no check of its work."
        if self._unproven:
            yield f"Unverified: {self._unproven:,} succeeded, but no check shows that the task was done. See why above."
        if self._advice:
            yield f"A soft failure was not re-spawned: {self._advice}."
        yield from run.notes
        waiting = [(result, result.question) for result in run.tasks.values() if result.question]
        for result, question in waiting[:_MOST_SHOWN]:
            yield f"\n{result.name} asks:\n{indent(clip(question, 2000), '  │ ', lambda line: True)}"
            yield from answer_lines(run.run, result)
        for kind, pause in self._pauses.items():
            if kind in ("login", "quota", "transient") and run.counts.get("paused"):
                at = pause.resets_at if kind == "quota" else None
                resets = f" It resets at {when(at)}; --wait sleeps until then." if at else ""
                resets += " --wait outlasts any outage." * (kind == "transient" and not pause.waits)
                yield f"Paused: {pause.reason.removesuffix('.')}.{resets}"
        yield from after_trial(run, self._limit, self._from_python)
        if run.status in ("paused", "interrupted"):
            yield from resuming(run).first
            yield going_on(run.run, run.reason, self._from_python)
        elif run.status == "detached":
            yield f"It may be going on, on Temporal. Attach with: {resume_with(run.run, self._from_python)}"
        elif run.status == "failed":
            yield f"{see_why}Try again: {resume_with(run.run, self._from_python, 'retry_failed')}"


def _outcome(run: Run) -> Iterator[str]:
    spend = run.spend
    cost = f"cost {run_cost(run)}"
    if spend.unpriced_calls and spend.known_usd:
        cost += f" ({spend.unpriced_calls:,} of its calls had no known cost)"
    yield f"Run {run.run} {run.status}{f': {run.reason}' if run.reason else ''}".removesuffix(".") + "."
    yield f"Tasks: {tally(run.counts) or 'none'}; {cost}."


def _why(result: TaskResult) -> Iterator[str]:
    for attempt in result.attempts:
        checkers = [check for check in attempt.checks if check.rule and check.rule != AGREE]
        for agent in dict.fromkeys(check.agent for check in checkers if check.attempt):
            yield f"checker {agent}: {path([check for check in checkers if check.agent == agent])}"
        if attempt.reason and attempt.reason != result.reason:
            yield f"{rung(attempt.model, attempt.effort)}: {one_line(attempt.reason)}"
    if result.reason and not result.question:
        yield _reason(result, result.reason)
    yield from evidence_lines(evidence_of(result), _MOST_SHOWN)
    yield from delivery_lines(result, _MOST_SHOWN)


def _reason(result: TaskResult, said: str | None) -> str:
    why = why_unverified(result)
    return f"unverified: {why}" if why else said or ""


def _batch_lines(batch: _Batch) -> list[str]:
    paths = [(f"{count:,} ×", way, status) for (status, way), count in batch.paths.most_common(_MOST_SHOWN)]
    return [
        *table(paths).split("\n"),
        *(f"escalated {count:,} ×: {one_line(reason)}" for reason, count in batch.reasons.most_common(3)),
        *evidence_lines(batch.evidence, _MOST_SHOWN),
        *batch.delivered,
        *([f"and {batch.commits - _MOST_SHOWN:,} more commits"] if batch.commits > _MOST_SHOWN else []),
        *(f"{name}: {one_line(_reason(result, cause_of(result)) or result.status)}" for name, result in batch.troubled),
    ]


class JsonReport:
    """Items wait on disk until the run ends, and then go out in order."""

    def __init__(self, needs: Needs, sizes: Mapping[str, int | None], limit: int | None = None) -> None:
        self._needs, self._limit = needs, limit
        self._sizes = sizes
        self._spool = TemporaryFile()  # noqa: SIM115
        self._end = 0
        self._spooled_usd = 0.0
        self._spans = {name: array("q") for name in sizes}

    def hear(self, event: e.Event) -> None:
        if type(event) is e.RunStarted:
            self._needs, self._spooled_usd = event.needs, 0.0

    def add(self, result: TaskResult) -> None:
        if result.ended and result.name not in self._needs:
            batch, _, number = result.name.removesuffix("]").rpartition("[")
            spans, index = self._spans[batch], int(number)
            spans.extend([0] * (2 * index + 2 - len(spans)))
            size = self._spool.write(_encode(task_view(result)))
            spans[2 * index], spans[2 * index + 1] = size, self._end
            self._end += size
            self._spooled_usd += known_usd(result)

    def print(self, run: Run) -> None:
        with self._spool:
            self._spool.flush()
            out = sys.stdout.buffer
            out.write(_encode(run_head(run))[:-1] + b',"tasks":{')
            for number, (name, body) in enumerate(self._tasks(run)):
                out.write(b"%s%s:%s" % (b"," * bool(number), _encode(name), body))
            rest = (one for one in run.tasks.values() if not one.ended or one.name in self._needs)
            replaced = replaced_usd(run, self._spooled_usd + sum(map(known_usd, rest)))
            out.write(b'},"replaced_cost_usd":%s}\n' % _encode(replaced))
        for note in (*run.notes, *after_trial(run, self._limit, from_python=False)):
            print(plain(note), file=sys.stderr)

    def _tasks(self, run: Run) -> Iterator[tuple[str, bytes]]:
        for declared in self._needs:
            if declared in run.tasks:
                yield declared, _encode(task_view(run.tasks[declared]))
                continue
            spans = self._spans[declared]
            for index in range(max(run.batches.get(declared) or self._sizes[declared] or 0, len(spans) // 2)):
                name = f"{declared}[{index}]"
                size, offset = spans[2 * index : 2 * index + 2] or (0, 0)
                spooled = os.pread(self._spool.fileno(), size, offset)
                yield name, spooled or _encode(task_view(run.tasks.get(name) or TaskResult(name)))


_encode = msgspec.json.Encoder().encode
