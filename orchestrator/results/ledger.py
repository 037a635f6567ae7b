"""The calls and costs of some runs, for `report` and `tune`. Prompts and replies are dropped as they are read."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from math import fsum
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.core import events as e
from orchestrator.core.budget import Spend
from orchestrator.core.calls import Usage
from orchestrator.core.history import History
from orchestrator.core.prompts import common_start
from orchestrator.core.samples import MATCH_TOP
from orchestrator.core.steps import AGREE
from orchestrator.core.tasks import Tier, batch_of
from orchestrator.results.run_state import RunState
from orchestrator.routing.tiers import raised

# The rule that routes the trials of `run --explore`.
EXPLORE = "explore"
# How the name of a run of trials with labels begins.
LABELLED = "explore with labels: "
_FALLBACK = "provider_escalation"


class CallCost(Struct, gc=False):
    """One call. `outcome` is its attempt's, or says what else it was.

    That is `check`, `repeat`, `sample`, `judging`, `no reply` or `unfinished`.
    """

    agent: str
    model: str
    outcome: str
    cost_usd: float | None
    lost_tries: int = 0
    usage: Usage | None = None
    answered: bool = False
    # Lengths in characters.
    prompt: int = 0
    feedback: int = 0
    reply: int = 0
    # The start that a task's first prompt has in common with that of the one before it.
    shared: int = 0
    # The checkers' calls about this call's work.
    checks: tuple["CallCost", ...] = ()
    # The same call made again, for an `agree` check.
    repeats: tuple["CallCost", ...] = ()
    cache_saved_usd: float = 0.0

    @property
    def checks_usd(self) -> float:
        return sum(check.paid_usd for check in self.checks) if self.checks else 0.0

    @property
    def once_usd(self) -> float:
        """With its checkers, and without its repeats."""
        return (self.cost_usd or 0.0) + self.checks_usd

    @property
    def paid_usd(self) -> float:
        return self.once_usd + sum(repeat.once_usd for repeat in self.repeats) if self.repeats else self.once_usd


class LadderUsed(Struct, frozen=True, dict=True):
    """The ladder that an agent was put on. `rungs` has a model for each attempt, so one may repeat.

    The items of a `match_top` batch have its whole ladder, whichever rungs they were put to, under that rule's name.
    """

    agent: str
    rule: str
    tier: Tier | None
    rungs: tuple[str, ...]

    @cached_property
    def models(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.rungs))

    def tier_of(self, start: int) -> Tier | None:
        """The tier of `models[start]`. A task's own ladder has no tiers."""
        by_tier = self.rule == "dynamic_routing"
        return raised(self.tier, self.rungs.index(self.models[start])) if by_tier and self.tier else None


class TaskRecord(Struct, gc=False):
    """The costs of one task's history. `attempts` are the producer's, and `run` is the run's number in the ledger."""

    run: int
    task: str
    ladder: LadderUsed
    attempts: list[CallCost]
    status: e.Status = "pending"
    escalated: bool = False
    # Whether it was in the sample of a `match_top` batch, and so climbed whatever its answers were.
    sampled: bool = False
    # Under `match_top`, how many of its attempts came before the last rung.
    below_top: int = 0

    @property
    def calls(self) -> list[CallCost]:
        return [call for attempt in self.attempts for call in (attempt, *attempt.checks, *attempt.repeats)]

    @property
    def priced(self) -> bool:
        return None not in [call.cost_usd for call in self.calls]


def batch_or_task(name: str) -> str:
    """The name under which a task or an item stands in its workflow."""
    return batch_of(name) or name


def spend_of(calls: Sequence[CallCost]) -> Spend:
    """The total of some calls, in the form of a run's."""
    spend = Spend(fsum([call.cost_usd or 0.0 for call in calls]))
    for call in calls:
        if call.lost_tries:
            spend.unpriced_calls += call.lost_tries
        if (cost := call.cost_usd) is None:
            spend.unpriced_calls += 1
            spend.unpriced_reply |= call.answered
        elif cost > spend.dearest.get(call.model, -1.0) and call.answered:
            spend.dearest[call.model] = cost
    return spend


class Ledger:
    """Every call of some runs, and every task that a model worked on. A task that was redone has a record each time."""

    def __init__(self) -> None:
        self.runs = 0
        self.spend = Spend()
        self.calls: list[CallCost] = []
        self.tasks: list[TaskRecord] = []
        # The runs of trials with labels. The journal has what their checks said, and not what was right.
        self.labelled: set[int] = set()

    def add_run(self, events: Iterable[e.Event], live: bool = False) -> None:
        """`live` says that a process is driving the run."""
        self.runs += 1
        _RunReader(self).read(events, live)

    def by_ladder(self) -> dict[LadderUsed, list[TaskRecord]]:
        """The tasks that are not trials. The ladder that was last begun comes last."""
        groups = defaultdict(list)
        for record in reversed(self.tasks):
            if record.ladder.rule != EXPLORE:
                groups[record.ladder].append(record)
        return dict(reversed(groups.items()))


class _RunReader(RunState):
    """Adds one run to a ledger. Statuses, outcomes and spend are `RunState`'s, as in every other view."""

    def __init__(self, ledger: Ledger) -> None:
        super().__init__("")
        self.spend = ledger.spend
        self._ledger = ledger
        # By the history's id, since both a name and a digest can pass to another history.
        self._records: dict[int, tuple[History, TaskRecord]] = {}
        # The latest first prompt, by agent and batch.
        self._prompts: dict[tuple[str, str], str] = {}
        self._ladders: dict[LadderUsed, LadderUsed] = {}

    def read(self, events: Iterable[e.Event], live: bool) -> None:
        handlers: dict[type[e.Event], Callable[[Any], None]] = {
            e.RunStarted: self._run_started,
            e.AttemptStarted: self._started,
            e.Replied: self._replied,
            e.NoReply: self._no_reply,
            e.Checked: self._checked,
            e.Judged: self._judged,
            e.ProviderBatch: self._batch_noted,
        }
        add = self.add
        for event in events:
            handlers.get(type(event), add)(event)
        for history, record in self._records.values():
            _copy_outcomes(history, record)
        for name, call in self.lost_calls(live):
            self._no_reply(e.NoReply(name, call.model, call.cost_usd, lost_tries=int(call.cost_usd is not None)))

    def ended(self, name: str, history: History) -> None:
        """No later event changes a finished history, so only its record is kept."""
        if entry := self._records.pop(id(history), None):
            _copy_outcomes(*entry)
        self.unbind(name)
        self.by_digest.pop(history.digest, None)

    def _run_started(self, event: e.RunStarted) -> None:
        self.add(event)
        if event.name.startswith(LABELLED):
            self._ledger.labelled.add(self._ledger.runs)

    def _started(self, event: e.AttemptStarted) -> None:
        self.add(event)
        history = self.histories[event.task]
        _, before = self._records.get(id(history), (None, None))
        # Neither a checker nor a fallback for an unavailable model says what ladder the task is on.
        if before and (before.attempts or event.role == "checker" or event.rule == _FALLBACK):
            return
        # Under `check_first`, the entry that only runs checks may be the one that lists the rungs.
        rungs = event.rungs or (before.ladder.rungs if before and event.model in before.ladder.rungs else ())
        ladder = LadderUsed(event.agent, event.rule, event.tier, rungs if len(rungs) > 1 else (event.model,))
        record = TaskRecord(self._ledger.runs, event.task, ladder, [])
        if self.samples and (sample := self.samples.get(batch_of(event.task))):
            ladder = LadderUsed(event.agent, MATCH_TOP, None, sample.plan.models)
            record.sampled, record.below_top = sample.plan.is_sampling, max(len(rungs) - 1, 0)
        record.ladder = self._ladders.setdefault(ladder, ladder)
        self._records[id(history)] = history, record

    def _replied(self, event: e.Replied) -> None:
        history = self.histories[event.task]
        call, (_, record) = history.in_flight, self._records[id(history)]
        assert call is not None
        self.add(event)
        cost = CallCost(call.agent, call.model, "check", call.cost_usd, event.lost_tries, call.usage, event.answered)
        cost.cache_saved_usd = event.cache_saved_usd
        cost.prompt, cost.feedback, cost.reply = len(call.prompt), len(call.feedback or ""), len(call.reply or "")
        if call.role == "producer" and not record.attempts:
            kind = call.agent, event.task.rpartition("[")[0]
            cost.shared = len(common_start(call.prompt, self._prompts.get(kind, "")))
            self._prompts[kind] = call.prompt
        call.prompt = call.feedback = call.reply = call.findings = ""
        call.work = None
        if call.checks_only:
            return
        self._ledger.calls.append(cost)
        if call.rule == AGREE and record.attempts:
            cost.outcome = "repeat"
            record.attempts[-1].repeats += (cost,)
        elif call.role == "producer":
            if not record.attempts:
                self._ledger.tasks.append(record)
            record.attempts.append(cost)
        elif record.attempts:
            record.attempts[-1].checks += (cost,)

    def _no_reply(self, event: e.NoReply) -> None:
        history = self.histories.get(event.task)
        call = history.in_flight if history else None
        self.add(event)
        # Once an account has refused, other tasks are given its refusal at no cost, with no call made.
        if call or event.cost_usd != 0:
            agent = call.agent if call else "(unknown)"
            self._ledger.calls.append(CallCost(agent, event.model, "no reply", event.cost_usd, event.lost_tries))

    def _batch_noted(self, event: e.ProviderBatch) -> None:
        self.add(event)
        if event.unclaimed_usd:
            self._ledger.calls.append(CallCost("(changed tasks)", event.model, "no reply", event.unclaimed_usd))

    def _checked(self, event: e.Checked) -> None:
        self.add(replace(event, findings="") if event.findings else event)

    def _judged(self, event: e.Judged) -> None:
        self.add(event)
        if event.judgement.cost_usd != 0:
            self._ledger.calls.append(CallCost("(auto)", "(decision service)", "judging", event.judgement.cost_usd))


def _copy_outcomes(history: History, record: TaskRecord) -> None:
    record.status = history.status
    costs = iter(record.attempts)
    for attempt in history.attempts:
        if not attempt.checks_only:
            for_sample = record.sampled and attempt.outcome == "soft" and attempt.last.check == MATCH_TOP
            next(costs).outcome = "sample" if for_sample else attempt.outcome or "unfinished"
            # It may have stopped between an escalation and the reply to it.
            record.escalated = attempt.attempt > 0 or (history.escalated and attempt.outcome == "soft")
    if record.ladder.rule == MATCH_TOP:
        *lower, top = record.ladder.rungs
        # An item that began under an earlier plan passes over rungs, so the model tells best, unless it is on two.
        if top not in lower:
            record.below_top = sum(call.model != top for call in record.attempts)
