"""Progress on stderr: a line for each thing that happens, and on a terminal a live list of the tasks at work."""

import math
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from orchestrator.cli.format import dollars, plain, tally, when
from orchestrator.core import events as e
from orchestrator.core.budget import Spend
from orchestrator.core.samples import MATCH_TOP, Stage
from orchestrator.core.steps import AGREE
from orchestrator.core.tasks import batch_of
from orchestrator.results.activity import doing
from orchestrator.results.waiting import Wait, Waiting, batch_wait
from orchestrator.results.words import MARKS, rung

if TYPE_CHECKING:
    from rich.console import Console, RenderableType


# In a run larger than this, only trouble and a running count are worth a line.
_MANY = 1000
_MOST_ROWS = 12
# An outage that goes on is worth another line after this many seconds.
_REMINDER = 300
# A log gets a line of what each agent is doing at most this often.
_SECONDS_BETWEEN_ACTIONS = 30
_STAGES = {
    "fit": "a sample goes to every rung, to learn which answers can be trusted",
    "test": "a second sample tests what was learnt",
    "trust": "the other items climb until an answer is trusted",
    "top": "the other items go to the last rung",
}
_REDONE = {
    "changed": "differs from last time, so it is redone",
    "dependency": "needs work that was redone, so it is redone too",
    "files": "has an attached file that changed, so it is redone",
    "condition": "is decided again, since what says whether it runs has changed",
    "new": "is new",
    "retry": "gets a fresh start",
}
_STYLES = {"✓": "green", "✗": "red", "↑": "yellow", "‖": "yellow", "↻": "yellow", "w": "yellow"}


class Progress:
    def __init__(self) -> None:
        self._total = 0
        self._unsized: set[str] = set()
        self._ended: Counter[e.Status] = Counter()
        self._spend = Spend()
        self._counted = time.monotonic()
        self._waiting = Waiting()
        # The tasks that have slept and have had no reply since, and for each kind of wait when it is next news.
        self._held_up: set[str] = set()
        self._quiet_until: dict[e.PauseKind, float] = {}
        # For each call in flight that has reported: its latest action and its cost, and when that last got a line.
        self._acted: dict[str, e.Acted] = {}
        self._said_at: dict[str, float] = {}
        # The batches with `match_top`, and their items whose latest answer was merely not trusted.
        self._stages: dict[str, Stage | None] = {}
        self._untrusted: set[str] = set()
        # When each of the providers' batches last got a line.
        self._batch_said_at: dict[str, float] = {}

    def say(self, line: str) -> None:
        # A closed pipe or terminal is no reason to abandon paid work.
        with suppress(OSError):
            sys.stderr.write(f"{plain(line)}\n")

    def hear(self, event: e.Event) -> None:
        self._spend.add(event)
        if type(event) is e.RunStarted:
            self._total = len(event.needs) - len(event.batches) + sum(size or 0 for size in event.batches.values())
            self._unsized = {name for name, size in event.batches.items() if size is None}
        elif type(event) is e.BatchOpened and event.batch in self._unsized:
            self._unsized.remove(event.batch)
            self._total += event.size or 0
        elif type(event) is e.TaskFinished:
            self._ended[event.status] += 1
            self._tick()
        elif type(event) is e.Acted:
            before = self._acted.get(event.task)
            self._acted[event.task] = replace(event, action=before.action) if before and not event.action else event
        elif self._acted and isinstance(event, e.CallEnded):
            self._acted.pop(event.task, None)
            self._said_at.pop(event.task, None)
        if type(event) is e.ProviderBatch:
            self._hear_of_batch(event)
            return
        if (type(event) is e.AttemptStarted and event.request) or self._is_routine_for_match_top(event):
            return
        if (self._held_up or type(event) is e.TaskPaused) and self._is_part_of_a_wait(event):
            return
        routine = event.level in ("info", "debug") and type(event) not in (e.RunStarted, e.Retrying, e.TaskStarted)
        if not (routine and self._total > _MANY) and (line := self._line(event)):
            self.say(line)

    def _hear_of_batch(self, event: e.ProviderBatch) -> None:
        """A provider's batch gets the lines that its calls would."""
        self._waiting.add(event)
        if event.state == "sent" and event.time >= self._batch_said_at.get(event.key, -math.inf) + _REMINDER:
            self._batch_said_at[event.key] = event.time
            self.say(f"‖ {batch_wait(event).said(event.time)}")
        elif event.state == "ended" and event.key in self._batch_said_at:
            del self._batch_said_at[event.key]
            self.say(f"  batch {event.id} has ended")

    def _is_part_of_a_wait(self, event: e.Event) -> bool:
        """A wait gets a line for all of its tasks together, and their rounds of tries get none."""
        self._waiting.add(event)
        if type(event) is e.TaskPaused and event.waits:
            self._held_up.add(event.task)
            if event.time >= self._quiet_until.get(event.kind, 0):
                until = event.resets_at or event.time
                self._quiet_until[event.kind] = max(until, event.time + _REMINDER * (event.kind != "quota"))
                self.say(f"‖ {Wait(event.kind, event.reason, until).said(event.time)}")
            return True
        goes_on = type(event) is e.Replied or (type(event) is e.Acted and event.action is not None)
        if isinstance(event, e.TaskEvent) and (goes_on or isinstance(event, e.TaskPaused | e.TaskFinished)):
            if event.task in self._held_up and self._quiet_until and not self._waiting.sleeping:
                self._quiet_until.clear()
                if goes_on:
                    self.say("  the wait is over")
            self._held_up.discard(event.task)
        return type(event) is e.Retrying or (type(event) is e.AttemptStarted and event.task in self._held_up)

    def _is_routine_for_match_top(self, event: e.Event) -> bool:
        """Such a batch climbs as a matter of course, so only its stages and its other climbs get a line."""
        if type(event) is e.SamplePlanned and self._stages.get(event.batch) != event.plan.stage:
            self._stages[event.batch] = event.plan.stage
            self.say(f"  {event.batch}: {_STAGES[event.plan.stage]}")
        elif type(event) is e.Checked and event.check == MATCH_TOP:
            self._stages.setdefault(batch_of(event.task), None)
            self._untrusted.add(event.task)
        elif self._stages and isinstance(event, e.Escalating | e.TaskFinished) and event.task in self._untrusted:
            self._untrusted.remove(event.task)
            return type(event) is e.Escalating
        return bool(self._stages) and type(event) is e.AttemptStarted and batch_of(event.task) in self._stages

    def _doing(self, task: str) -> str:
        acted = self._acted.get(task)
        return doing([acted.action] if acted.action else [], acted.cost_usd) if acted else ""

    def _action_line(self, event: e.Acted) -> str | None:
        if not event.action or event.time - self._said_at.get(event.task, -math.inf) < _SECONDS_BETWEEN_ACTIONS:
            return None
        self._said_at[event.task] = event.time
        return f"  {event.task}: {self._doing(event.task)}"

    def _tick(self) -> None:
        if self._total > _MANY and time.monotonic() - self._counted > 5:
            self._counted = time.monotonic()
            self.say(self._count())

    def _count(self) -> str:
        return f"{tally(self._ended) or 'none ended'} of {self._total:,}, cost {dollars(self._spend.cost_usd)}"

    def _line(self, event: e.Event) -> str | None:
        match event:
            case e.TaskStarted():
                return event.redo and f"  {event.task} {_REDONE[event.redo]}"
            case e.AttemptStarted():
                return f"→ {event.task}: {_call(event)}"
            case e.Acted():
                return self._action_line(event)
            case e.TaskFinished():
                why = f": {event.reason}" if event.reason and event.status != "failed" else ""
                return (
                    f"{MARKS[event.status]} {event.task} {event.status}{', unverified' * bool(event.unverified)}{why}"
                )
            case e.Escalating():
                who = f"checker {event.agent} " if event.role == "checker" else ""
                return f"↑ {event.task}: {who}{event.from_model} → {rung(event.model, event.effort)}: {event.reason}"
            case e.Retrying():
                return f"↻ {event.task}: the same call again in {event.wait:.1f} s: {event.reason}"
            case e.MaxEscalationsReached():
                return f"✗ {event.task}: max escalations reached ({event.max_escalations})"
            case e.HardFailure():
                return f"✗ {event.task}: hard failure: {event.reason}"
            case e.TaskPaused():
                resets = f" (resets at {when(event.resets_at)})" if event.resets_at else ""
                return f"‖ {event.task} paused: {event.reason}{resets}"
            case e.Judged() if event.judgement.reason and not event.judgement.question:
                return f"  {event.task}: AUTO: {event.judgement.reason}"
            case e.Notice():
                return f"warning: {event.reason}"
            case e.PolicyChanged():
                return "  the config has changed, and applies from now on"
            case e.RunStarted():
                return f"{'Resuming' if event.resumed else 'Starting'} run {event.run} ({event.name})"
        return None


def _call(event: e.AttemptStarted) -> str:
    if event.rule == "check_first":
        return "checks only"
    if event.rule == AGREE:
        return f"a repeat on {rung(event.model, event.effort)}"
    who = f"checker {event.agent}, " if event.role == "checker" else ""
    return f"{who}attempt {event.attempt} on {rung(event.model, event.effort)}"


class LiveProgress(Progress):
    """rich draws this from its own thread, so drawing only reads."""

    def __init__(self, console: "Console") -> None:
        super().__init__()
        self._console = console
        self._working: dict[str, tuple[str, float]] = {}

    def say(self, line: str) -> None:
        from rich.text import Text

        text = Text(plain(line))
        text.stylize(_STYLES.get(line[0], "dim"), 0, 1 if line[0] in _STYLES and line[0] != "w" else None)
        with suppress(OSError):
            self._console.print(text)

    def hear(self, event: e.Event) -> None:
        if type(event) is e.AttemptStarted:
            if event.request:
                self._working.pop(event.task, None)
            else:
                self._working[event.task] = (_call(event), event.time)
            self._waiting.add(event)
            return
        if type(event) is e.Replied and event.task in self._working:
            self._working[event.task] = (f"checking {rung(event.model, None)}'s work", event.time)
        elif type(event) is e.Retrying:
            self._working[event.task] = (f"trying {rung(event.model, event.effort)} again", event.time)
        elif isinstance(event, e.TaskFinished | e.TaskPaused):
            self._working.pop(event.task, None)
        super().hear(event)

    def _tick(self) -> None:
        return

    def _action_line(self, event: e.Acted) -> None:
        return

    def __rich__(self) -> "RenderableType":
        from rich.console import Group
        from rich.text import Text

        now, working = time.time(), list(self._working.copy().items())
        spinner = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"[int(now * 8) % 10]
        cells = [(f"{spinner} {name}", call, f"{now - since:.0f} s") for name, (call, since) in working[:_MOST_ROWS]]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        # A row that is too long loses the end of its action, and never its name or its time.
        rows = [Text(no_wrap=True, overflow="ellipsis") for _ in cells]
        for row, texts, (name, _) in zip(rows, cells, working, strict=False):
            for text, width, style in zip(texts, widths, ("bold", "cyan", ""), strict=True):
                row.append(plain(text).ljust(width + 2), style)
            row.append(self._doing(name), "dim")
        more = f"{len(working) - _MOST_ROWS} more at work; " if len(working) > _MOST_ROWS else ""
        waits = (Text(plain(f"‖ {wait.said(now)}"), "yellow") for wait in self._waiting.waits())
        return Group(*rows, *waits, Text(more + self._count(), "dim"))


@contextmanager
def progress_display() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield Progress()
        return
    from rich.console import Console
    from rich.live import Live

    console = Console(stderr=True)
    progress = LiveProgress(console)
    with Live(progress, console=console, refresh_per_second=8, transient=True, redirect_stdout=False):
        yield progress
    console.print()
