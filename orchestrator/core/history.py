"""A task's events folded into one value. The loop decides from it, and users' results are copied from it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from orchestrator.core import events as e
from orchestrator.core.actions import MOST_ACTIONS, Action
from orchestrator.core.calls import ReportedUsage, Role
from orchestrator.core.evidence import Evidence, combined
from orchestrator.core.findings import Edits
from orchestrator.core.judgements import Judgement
from orchestrator.core.prompts import answer_text
from orchestrator.core.steps import AGREE, CHECK_FIRST, MERGE
from orchestrator.core.tasks import Effort, Tier, Verdict


class AttemptRecord(Struct, gc=False):
    """One call and what came of it. An entry of `checks` has the same shape, and a `rule` only if it was a call."""

    attempt: int
    model: str = ""
    effort: Effort | None = None
    rule: str | None = None
    tier: Tier | None = None
    agent: str = ""
    role: Role = "checker"
    backend: str | None = None
    prompt: str = ""
    feedback: str | None = None
    started: float = 0.0
    index: int | None = None
    reserved_usd: float = 0.0
    check: str | None = None
    reply: str = ""
    verdict: Verdict | None = None
    outcome: e.Outcome | None = None
    reason: str | None = None
    findings: str = ""
    seconds: float = 0.0
    cost_usd: float | None = None
    served_model: str | None = None
    usage: ReportedUsage | None = None
    denied: tuple[str, ...] = ()
    allowed: tuple[str, ...] = ()
    work: Edits | None = None
    checks: Sequence["AttemptRecord"] = ()
    finished: bool = False
    evidence: Evidence | None = None
    confidence: float | None = None
    # What the agent did, over all the call's tries. Those that are left out came in the middle.
    actions: tuple[Action, ...] = ()
    actions_left_out: int = 0
    hindered: bool = False
    held: str = ""
    request_usd: float | None = None

    @property
    def passed(self) -> bool:
        return self.verdict == "PASS"

    @property
    def by_checker(self) -> bool:
        return self.index is not None and self.rule is not None

    @property
    def checks_only(self) -> bool:
        """Whether this is the entry of `check_first`, which calls no model and spends no attempt."""
        return self.rule == CHECK_FIRST.rule

    @property
    def last(self) -> "AttemptRecord":
        """Whoever had the last word on this attempt: its latest check, or else itself."""
        return self.checks[-1] if self.checks else self

    @property
    def all_evidence(self) -> Evidence | None:
        """That of its checks together, or of the merge if that ran the commands again."""
        if self.last.check == MERGE and self.last.evidence:
            return self.last.evidence
        return combined(check.evidence for check in self.checks)

    @property
    def old_failures(self) -> str:
        """The digest of the old failures, if they are all that is wrong with work that gives evidence."""
        last = self.last
        if last.verdict != "FLAG" or last.evidence is None or not last.evidence.only_old_failures:
            return ""
        evidence = self.all_evidence
        return last.evidence.failures_digest if evidence and evidence.shows_change else ""


class History(Struct, gc=False):
    """What is known of one task."""

    status: e.Status = "pending"
    attempts: list[AttemptRecord] = []
    verified: bool = False
    # Why it did not succeed, or what it waits for.
    reason: str | None = None
    question: str | None = None
    judgement: Judgement | None = None
    # The call that has started and not come back.
    in_flight: AttemptRecord | None = None
    # Since the last reply: the routes that were unavailable, the share of the budget that was too small,
    # whether the climb was announced, and whether a person agreed.
    refusals: tuple[e.NoReply, ...] = ()
    outgrown_usd: float = 0.0
    escalated: bool = False
    approved: bool = False
    answers: tuple[str, ...] = ()
    # How many questions a person has answered since the work began.
    answered: int = 0
    # What the task's budget has been charged, and the known cost of what is not in `attempts`.
    charged_usd: float = 0.0
    other_usd: float = 0.0
    digest: str = ""
    # How often this same work has been given a fresh start.
    retries: int = 0
    # The tries of the present call that failed and were charged, each of which had its own reservation.
    tries: int = 0
    # For a task in a worktree: what its tests showed, why a success is not verified, and where the work is.
    evidence: Evidence | None = None
    unverified: str | None = None
    branch: str | None = None
    commit: str | None = None
    files: Mapping[str, str] | None = None
    # The digest of the old failures that a person has accepted.
    accepted: str = ""
    # The present call as it stood when its last try ended with no reply.
    cut_short: AttemptRecord | None = None
    # The id of the call in flight, if it is in a provider's batch.
    request: str = ""
    # The tries that may have been billed for more than is known.
    lost_tries: int = 0

    @property
    def ended(self) -> bool:
        return self.status not in ("pending", "paused")

    @property
    def output(self) -> str | None:
        """The accepted reply. Rejected ones are in `attempts`."""
        return self.attempts[-1].reply if self.status == "succeeded" else None

    @property
    def repeated_failures(self) -> str:
        """The digest of the old failures, if the last two attempts were rejected for those alone."""
        failures = self.attempts[-1].old_failures if len(self.attempts) > 1 else ""
        return failures if failures and failures == self.attempts[-2].old_failures else ""

    @property
    def calls(self) -> list[AttemptRecord]:
        """Every call to a model, checkers' too."""
        return [call for attempt in self.attempts for call in (attempt, *attempt.checks) if call.rule]

    @property
    def cost_usd(self) -> float | None:
        total = self.other_usd
        for attempt in self.attempts:
            for call in (attempt, *attempt.checks) if attempt.checks else (attempt,):
                if call.cost_usd is not None:
                    total += call.cost_usd
                elif call.rule:
                    return None
        return round(total, 10)

    def add(self, event: e.Event) -> None:
        if fold := REDUCERS.get(type(event)):
            fold(self, event)


def _started(history: History, event: e.AttemptStarted) -> None:
    history.status, history.reason, history.question = "pending", None, None
    history.in_flight = AttemptRecord(
        event.attempt,
        event.model,
        event.effort,
        event.rule,
        event.tier,
        event.agent,
        event.role,
        event.backend,
        event.prompt,
        event.feedback,
        event.time,
        event.index,
        event.reserved_usd,
    )
    history.request = event.request
    if before := history.cut_short:
        history.in_flight.actions, history.in_flight.actions_left_out = before.actions, before.actions_left_out


def _acted(history: History, event: e.Acted) -> None:
    if call := history.in_flight:
        call.cost_usd, call.actions_left_out = event.cost_usd, call.actions_left_out + event.left_out
        call.request_usd = event.request_usd
        if event.action and len(call.actions) >= MOST_ACTIONS:
            call.actions = call.actions[: MOST_ACTIONS // 4] + call.actions[MOST_ACTIONS // 4 + 1 :]
            call.actions_left_out += 1
        if event.action:
            call.actions += (event.action,)


def _replied(history: History, event: e.Replied) -> None:
    call = history.in_flight
    assert call is not None
    call.reply = event.output
    call.verdict = event.verdict
    call.reason = event.reason
    call.findings = event.findings
    call.seconds = event.seconds
    call.cost_usd = event.cost_usd
    call.served_model = event.served_model
    call.usage = event.usage
    if event.denied:
        call.denied, call.allowed = event.denied, event.allowed
    call.work = event.work
    call.confidence = event.confidence
    if event.hindered or event.held:
        call.hindered, call.held = event.hindered, event.held
    history.in_flight = history.cut_short = None
    history.request = ""
    history.lost_tries += event.lost_tries
    history.refusals = ()
    history.outgrown_usd, history.tries = 0.0, 0
    history.escalated = history.approved = False
    history.charged_usd += (event.cost_usd or 0.0) + event.assumed_usd
    if call.index is None:
        history.attempts.append(call)
    else:
        call.check = AGREE if call.rule == AGREE else f"agent {call.agent}"
        history.attempts[-1].checks = [*history.attempts[-1].checks, call]


def _committed(history: History, event: e.Committed) -> None:
    history.status, history.reason = "pending", None
    attempt = history.attempts[-1]
    attempt.work, attempt.held, attempt.hindered = event.work, "", attempt.hindered or event.hindered
    if event.verdict:
        attempt.verdict, attempt.reason, attempt.findings = event.verdict, event.reason, event.findings


def _no_reply(history: History, event: e.NoReply) -> None:
    if event.cause == "budget" and history.in_flight:
        history.outgrown_usd = history.in_flight.reserved_usd
    if call := history.in_flight:
        call.reason, call.cost_usd, call.seconds = event.reason, event.cost_usd, max(event.time - call.started, 0.0)
        history.cut_short = call
    history.in_flight, history.tries, history.request = None, event.tries, ""
    history.other_usd += event.cost_usd or 0.0
    history.lost_tries += event.lost_tries + (event.cost_usd is None)
    history.charged_usd += (event.cost_usd or 0.0) + event.assumed_usd
    if event.cause not in ("budget", "withdrawn", "lost", "machine"):
        history.refusals += (event,)


def _checked(history: History, event: e.Checked) -> None:
    check = AttemptRecord(
        0,
        started=event.time - event.seconds,
        index=event.index,
        check=event.check,
        verdict=event.verdict,
        reason=event.reason,
        findings=event.findings,
        seconds=event.seconds,
        evidence=event.evidence,
    )
    if event.commit:
        history.branch, history.commit = event.branch, event.commit
    earlier = history.attempts[-1].checks
    if earlier and earlier[-1].index == event.index and earlier[-1].evidence:
        # The check was run again after a pause on old failures.
        earlier = earlier[:-1]
        history.status, history.reason, history.question, history.approved = "pending", None, None, False
    history.attempts[-1].checks = [*earlier, check]


def _finished(history: History, event: e.AttemptFinished) -> None:
    attempt = history.attempts[-1]
    if event.role == "checker":
        attempt = attempt.last
    attempt.outcome, attempt.reason, attempt.finished = event.outcome, event.reason, True


def _escalating(history: History, _: e.Escalating) -> None:
    history.escalated = True


def _judged(history: History, event: e.Judged) -> None:
    history.judgement, history.approved = event.judgement, False
    history.other_usd += event.judgement.cost_usd or 0.0
    history.charged_usd += event.judgement.cost_usd or 0.0


def _paused(history: History, event: e.TaskPaused) -> None:
    history.status, history.reason, history.question = "paused", event.reason, event.question
    history.refusals, history.tries = (), 0


def _approved(history: History, event: e.Approved) -> None:
    asked = history.question if history.attempts or history.judgement else None
    failures = history.repeated_failures
    if failures and not event.note:
        history.accepted = failures
    elif asked or event.note:
        history.answers += (answer_text(asked, event.note),)
    history.answered += bool(history.attempts) and not failures
    history.status, history.reason, history.question, history.approved = "pending", None, None, True


def _ended(history: History, event: e.TaskFinished) -> None:
    history.status, history.reason, history.verified = event.status, event.reason, event.verified
    if event.evidence or event.unverified or event.files:
        history.evidence, history.unverified, history.files = event.evidence, event.unverified, event.files


REDUCERS: dict[type[e.Event], Callable[[History, Any], None]] = {
    e.AttemptStarted: _started,
    e.Acted: _acted,
    e.Replied: _replied,
    e.Committed: _committed,
    e.NoReply: _no_reply,
    e.Checked: _checked,
    e.AttemptFinished: _finished,
    e.Escalating: _escalating,
    e.Judged: _judged,
    e.TaskPaused: _paused,
    e.Approved: _approved,
    e.TaskFinished: _ended,
}
