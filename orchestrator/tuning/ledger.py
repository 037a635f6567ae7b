"""Runs' events boiled down to money. Prompts and replies are dropped as they stream past."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from orchestrator.core import events as e
from orchestrator.core.calls import Usage
from orchestrator.core.steps import CHECK_FIRST
from orchestrator.core.tasks import Tier, batch_of
from orchestrator.routing.tiers import raised

# The rule that routes the trials of `run --explore`.
EXPLORE = "explore"
_STAND_IN = "provider_escalation"


class Bill(Struct, gc=False):
    """One call. `outcome` is its attempt's, or says what else it was: `check`, `judging`, `no reply`, `unfinished`."""

    agent: str
    model: str
    outcome: str
    cost_usd: float | None
    usage: Usage | None = None
    answered: bool = False
    # In characters.
    prompt: int = 0
    feedback: int = 0
    # The checkers' calls about this call's work.
    checks: tuple["Bill", ...] = ()
    escalated: bool = False

    @property
    def checks_usd(self) -> float:
        return sum(check.paid_usd for check in self.checks)

    @property
    def paid_usd(self) -> float:
        return (self.cost_usd or 0.0) + self.checks_usd


class Course(Struct, frozen=True, gc=False):
    """The ladder that an agent was put on. `rungs` has a model for each attempt, so one may repeat."""

    agent: str
    rule: str
    tier: Tier | None
    rungs: tuple[str, ...]

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.rungs))

    def tier_of(self, start: int) -> Tier | None:
        """The tier of `models[start]`. A task's own ladder has no tiers."""
        by_tier = self.rule == "dynamic_routing"
        return raised(self.tier, self.rungs.index(self.models[start])) if by_tier and self.tier else None


class Climb(Struct, gc=False):
    """One task's way up its ladder. `attempts` are the producer's, and `run` is the run's place in the ledger."""

    run: int
    task: str
    course: Course
    attempts: list[Bill]
    status: e.Status = "pending"

    @property
    def calls(self) -> list[Bill]:
        return [call for bill in self.attempts for call in (bill, *bill.checks)]

    @property
    def priced(self) -> bool:
        return all(call.cost_usd is not None for call in self.calls)


def batch_or_task(name: str) -> str:
    """The name under which a task or an item stands in its workflow."""
    return batch_of(name) or name


class Ledger:
    """Every call of some runs, and every task that a model worked on."""

    def __init__(self, runs: Iterable[Iterable[e.Event]]) -> None:
        self.runs = 0
        self.bills: list[Bill] = []
        self.climbs: list[Climb] = []
        self._courses: dict[Course, Course] = {}
        for events in runs:
            self.runs += 1
            self._read(events)

    def by_course(self) -> dict[Course, list[Climb]]:
        """Real work, without trials. The course that was begun last comes last."""
        groups = defaultdict(list)
        for climb in reversed(self.climbs):
            if climb.course.rule != EXPLORE:
                groups[climb.course].append(climb)
        return dict(reversed(groups.items()))

    def _read(self, events: Iterable[e.Event]) -> None:
        # Work goes by its digest, since a resume may give it another name, or give its name to new work.
        digests: dict[str, str] = {}
        climbs: dict[str, Climb] = {}
        calls: dict[str, e.AttemptStarted] = {}
        for event in events:
            if not isinstance(event, e.TaskEvent):
                continue
            work = digests.get(event.task, event.task)
            climb = climbs.get(work)
            match event:
                case e.TaskStarted():
                    digests[event.task] = event.digest
                    if event.redo == "retry":
                        climbs.pop(event.digest, None)
                case e.AttemptStarted():
                    calls[work] = event
                    # A stand-in for a rate-limited model does not say what ladder the task is on.
                    if climb is None or not (climb.attempts or event.role == "checker" or event.rule == _STAND_IN):
                        climbs[work] = Climb(self.runs, event.task, self._course(event, climb), [])
                case e.Replied() if climb:
                    self._replied(calls.pop(work), event, climb)
                # Once an account has refused, other tasks are given its refusal with no call made.
                case e.NoReply() if work in calls:
                    self.bills.append(Bill(calls.pop(work).agent, event.model, "no reply", event.cost_usd))
                case e.Judged() if event.judgement.cost_usd != 0:
                    self.bills.append(Bill("(auto)", "(decision service)", "judging", event.judgement.cost_usd))
                case e.AttemptFinished(role="producer") if climb and climb.attempts:
                    climb.attempts[-1].outcome = event.outcome or "unfinished"
                case e.Escalating(role="producer") if climb and climb.attempts:
                    climb.attempts[-1].escalated = True
                case e.TaskFinished() if climb:
                    climb.status = event.status

    def _course(self, call: e.AttemptStarted, before: Climb | None) -> Course:
        # Under `check_first`, the entry that only runs checks may be the one that lists the rungs.
        rungs = call.rungs or (before.course.rungs if before and call.model in before.course.rungs else ())
        course = Course(call.agent, call.rule, call.tier, rungs if len(rungs) > 1 else (call.model,))
        return self._courses.setdefault(course, course)

    def _replied(self, call: e.AttemptStarted, reply: e.Replied, climb: Climb) -> None:
        if call.rule == CHECK_FIRST.rule:
            return
        outcome = "check" if call.role == "checker" else "unfinished"
        bill = Bill(call.agent, call.model, outcome, reply.cost_usd, reply.usage, reply.answered)
        bill.prompt, bill.feedback = len(call.prompt), len(call.feedback or "")
        self.bills.append(bill)
        if call.role == "producer":
            if not climb.attempts:
                self.climbs.append(climb)
            climb.attempts.append(bill)
        elif climb.attempts:
            climb.attempts[-1].checks += (bill,)
