"""Performing steps on this machine: calling an agent, running a check, merging. Each ends in an event."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import anyio
from msgspec.structs import replace

from orchestrator.checks import CheckInput, label, run_check
from orchestrator.checks.markers import has_own_markers, with_time_limit
from orchestrator.checks.turns import turn
from orchestrator.core import events as e
from orchestrator.core.budget import Quote
from orchestrator.core.calls import Call, Reply
from orchestrator.core.errors import CallError, InputError
from orchestrator.core.evidence import Compared
from orchestrator.core.findings import MAX_FINDINGS, MAX_LOG, Edits, Finding, clip, one_line
from orchestrator.core.json_values import UnclearValueError, json_value
from orchestrator.core.judgements import Judgement
from orchestrator.core.reasoning import without_reasoning
from orchestrator.core.replies import bare_pass, classify
from orchestrator.core.secrets import Secrets
from orchestrator.core.signals import agreement_finding
from orchestrator.core.steps import AGREE, CHECK_FIRST, MERGE, Merge, RunCheck, Spawn
from orchestrator.core.tasks import Check, Task
from orchestrator.engine.model_call import RETRYABLE, CallState, ModelCaller, failure_of, timeout_of
from orchestrator.engine.protocols import Host, Judge, Needs
from orchestrator.engine.task_context import TaskContext
from orchestrator.engine.timeouts import timeout
from orchestrator.git.protocol import SetupError, WorkDir, Workspaces
from orchestrator.routing.router import Router

if TYPE_CHECKING:
    from orchestrator.engine.check_runs import CheckRuns, KeptRuns


class LocalExecutor:
    def __init__(
        self,
        caller: ModelCaller,
        context: TaskContext,
        judge: Judge,
        workspaces: Workspaces | None,
        secrets: Secrets,
        now: Callable[[], float],
        kept: "KeptRuns | None" = None,
    ) -> None:
        """A run with `workspaces` also has `kept`."""
        self._kept = kept
        self._caller = caller
        self._context = context
        self._judge = judge
        self._workspaces = workspaces
        self._secrets = secrets
        self._here = WorkDir(context.cwd)
        self._now = now

    async def quote(self, task: Task, needs: Needs, step: Spawn) -> Quote:
        asked = _asked(task, step)
        # After an `InputError` the spawn fails in the same way, before it calls anything.
        with suppress(InputError):
            if step.route != CHECK_FIRST:
                return self._caller.quote(self._context.call(task, asked, needs, step), step.route)
        return Quote("", 0.0)

    async def spawn(self, task: Task, needs: Needs, step: Spawn, host: Host, reserved: float = 0.0) -> e.CallEnded:
        """Raises `WithdrawnError` if the host does so before anything was sent."""
        route, agent = step.route, step.agent
        by_producer = step.checker_index is None
        asked = task if by_producer else _asked(task, step)
        started = e.AttemptStarted(
            task.name,
            agent.name,
            "producer" if by_producer else "checker",
            step.attempt,
            route.tier,
            route.model,
            route.effort,
            route.rule,
            "",
            step.feedback,
            route.backend,
            step.checker_index,
            reserved,
            step.rungs,
        )
        try:
            call = self._context.call(task, asked, needs, step)
            started.prompt = self._secrets.redact(call.prompt)
            if task.env or task.workspace == "worktree":
                place = await self._work_dir(task, needs, step.work, fresh=by_producer)
                call.cwd, call.env = place.cwd, place.env
                if self._kept and by_producer and route.rule != CHECK_FIRST.rule:
                    self._test_base_early(task, needs)
        except Exception as error:
            host.record(started)
            return _replied(e.Replied(task.name, route.model, 0.0, answered=False), failure_of(error, self._secrets))
        if reserved:
            call.budget_usd = reserved

        state = CallState(asked, call, route, started)
        if route.rule == CHECK_FIRST.rule:
            host.record(started)
        else:
            try:
                await self._caller.try_once(state, host)
            except RETRYABLE as error:
                await self._caller.recover(error, state, step, host)
        if state.refusal:
            return state.refusal

        name, model, cost, assumed, lost_tries = state.charge()
        replied, finding = e.Replied(name, model, cost, assumed, lost_tries, "", None, None, "", state.seconds), None
        if state.reply is None:
            replied.answered, finding = False, state.failure
        else:
            reply = self._cleaned(task, state.reply, replied, host)
            reading = (reply, agent, asked.verdict or agent.verdict, bool(asked.checks), asked is not task)
            if agent.markers and has_own_markers(agent):
                try:
                    finding, replied.output = await with_time_limit(partial(classify, *reading), asked.timeout)
                except Exception as error:
                    finding, replied.output = failure_of(error, self._secrets), reply.text
            else:
                finding, replied.output = classify(*reading)
            if (task.checks or task.extras) and by_producer and finding.verdict in (None, "PASS"):
                replied.output = _for_checks(replied.output, task)
                finding = self._review(task, call) or finding
            elif not by_producer and route.rule == AGREE:
                replied.output = _for_checks(replied.output, task)
                finding = self._agreement(task, step.output, replied.output, finding)
        if task.workspace == "worktree" and by_producer:
            replied.work, finding = await self._seal(task, finding)
        if finding is None or finding.verdict is None:
            return replied
        if finding.verdict == "PASS" and by_producer and not replied.output.strip():
            finding = bare_pass(task, replied.work, bool(self._context.report_files(task)))
        return _replied(replied, finding)

    async def check(self, task: Task, needs: Needs, step: RunCheck) -> e.Checked:
        check = task.checks[step.index]

        async def look() -> Finding:
            place = await self._work_dir(task, needs, step.work, fresh=False)
            if step.work and check.command:
                from orchestrator.engine.before_after import BeforeAfter

                runs = self._check_runs(task, needs)
                return await BeforeAfter(runs, step.work, place, step.output, step.accepted).check(step.index)
            given = CheckInput(step.output, place.cwd, place.env, partial(self._context.render, task, needs), task)
            if check.command:
                async with turn():
                    return await self._run_check(task, check, given)
            finding = await self._run_check(task, check, given)
            if step.work and check.files and finding.verdict == "PASS":
                from orchestrator.engine.before_after import files_evidence

                return await files_evidence(check, given, step.work)
            return finding

        return await self._checked(task, step.index, label(check, self._secrets.redact), look)

    async def merge(self, task: Task, needs: Needs, step: Merge) -> e.Checked:
        from orchestrator.engine.before_after import merge

        merging = partial(merge, self._check_runs(task, needs), step)
        return await self._checked(task, len(task.checks), MERGE, merging)

    def quote_judgement(self) -> Quote:
        return self._judge.quote()

    async def judge(self, task: Task, needs: Needs, router: Router) -> Judgement:
        return await self._judge(task, partial(self._context.render, task, needs, task.prompt), router)

    async def release(self, task: Task) -> None:
        if self._kept:
            self._kept.stop(task)
        if self._workspaces:
            await self._workspaces.close(task)

    def withdraw(self) -> None:
        """All waiting is done through the host."""

    def abandon(self) -> bool:
        return False

    def _cleaned(self, task: Task, reply: Reply, replied: e.Replied, host: Host) -> Reply:
        """The reply without its reasoning and secrets. What it says of itself goes into `replied`."""
        redact = self._secrets.redact
        replied.served_model, replied.usage = reply.served_model and redact(reply.served_model), reply.usage
        # NaN fails both comparisons.
        if reply.confidence is not None and 0 <= reply.confidence <= 1:
            replied.confidence = reply.confidence
        elif reply.confidence is not None:
            host.record(e.Notice(f"replies to '{task.batch or task.name}' gave a confidence that is not from 0 to 1"))
        if reply.denied:
            replied.denied, replied.allowed = tuple(map(redact, reply.denied)), tuple(map(redact, task.allow))
        for warning in reply.warnings:
            host.record(e.Notice(redact(warning)))
        text = redact(answer := without_reasoning(reply.text))
        for name in self._secrets.found(answer) if text is not answer else ():
            about = f"a reply to '{task.batch or task.name}' held the value of {name}"
            host.record(e.Notice(f"{about}, so checks and outputs see [redacted:{name}] in its place"))
        if text is reply.text and not reply.incomplete:
            return reply
        return replace(reply, text=text, incomplete=reply.incomplete and redact(reply.incomplete))

    def _agreement(self, task: Task, first: str, repeat: str, own: Finding) -> Finding:
        try:
            return agreement_finding(task, first, repeat, own)
        except Exception as error:
            return replace(failure_of(error, self._secrets), verdict="INCONCLUSIVE")

    def _review(self, task: Task, call: Call) -> Finding | None:
        for extension, value in self._context.extensions(task):
            if finding := extension.review(value, call):
                return replace(finding, details=self._secrets.redact(finding.details))
        return None

    async def _work_dir(self, task: Task, needs: Needs, work: Edits | None, fresh: bool) -> WorkDir:
        if task.workspace != "worktree":
            return WorkDir(self._here.cwd, self._context.environment(task, needs)) if task.env else self._here
        assert self._workspaces is not None
        env, task = self._context.environment(task, needs), self._with_setup(task, needs)
        with anyio.move_on_after(task.timeout):
            if fresh or work is None:
                place = await self._workspaces.open(task, env, work)
            else:
                place = await self._workspaces.enter(task, env, work)
            return WorkDir(place.cwd, {**env, **place.env})
        raise CallError(f"its worktree was not ready after {task.timeout:g} s")

    def _with_setup(self, task: Task, needs: Needs) -> Task:
        if not task.setup or isinstance(task.setup, str):
            return task
        return replace(task, setup=[self._context.render(task, needs, word) for word in task.setup])

    def _check_runs(self, task: Task, needs: Needs) -> "CheckRuns":
        from orchestrator.engine.check_runs import CheckRuns

        assert self._workspaces is not None
        assert self._kept is not None
        env, render = self._context.environment(task, needs), partial(self._context.render, task, needs)
        return CheckRuns(self._with_setup(task, needs), env, render, self._workspaces, self._kept)

    def _test_base_early(self, task: Task, needs: Needs) -> None:
        if task.workspace == "worktree" and any(check.command for check in task.checks):
            runs = self._check_runs(task, needs)
            runs.kept.start(runs, runs.workspaces.base_of(task))

    async def _seal(self, task: Task, finding: Finding | None) -> tuple[Edits | None, Finding | None]:
        assert self._workspaces is not None
        try:
            # The reply is paid for, so even an abort lets its edits be committed and recorded.
            with anyio.CancelScope(shield=True):
                work = await self._workspaces.seal(task, self._context.report_files(task))
        except Exception as error:
            return None, failure_of(error, self._secrets)
        if work.trespassed and (finding is None or finding.verdict in (None, "PASS")):
            reason = self._secrets.redact(f"changed protected paths: {', '.join(work.trespassed)}")
            finding = Finding("FLAG", one_line(reason), clip(f"It {reason}. Leave those as they are."))
        if work.incomplete and (finding is None or finding.verdict in (None, "PASS")):
            finding = Finding("FLAG", one_line(work.incomplete), clip(self._secrets.redact(work.incomplete)))
        return replace(work, diff=self._secrets.redact(work.diff)), finding

    async def _run_check(self, task: Task, check: Check, given: CheckInput) -> Finding:
        seconds = check.timeout or task.timeout
        with timeout(seconds):
            return await run_check(check, given)
        finding = timeout_of(task, seconds)
        return replace(finding, reason=f"{label(check, self._secrets.redact)} {finding.reason}")

    async def _checked(self, task: Task, index: int, name: str, look: Callable[[], Awaitable[Finding]]) -> e.Checked:
        start, redact = self._now(), self._secrets.redact
        try:
            finding = await look()
        except SetupError as error:
            finding = error.finding()
        except BaseException as error:
            finding = failure_of(error, self._secrets)
        checked = e.Checked(task.name, index, name, finding.verdict, seconds=self._now() - start)
        if finding.reason:
            checked.reason = clip(" ".join(redact(finding.reason).split()), 600)
            checked.findings = clip(redact(finding.details))
            if len(finding.details) > MAX_FINDINGS:
                checked.log = clip(redact(finding.details), MAX_LOG)
        if type(finding) is Compared:
            checked.evidence, checked.log = finding.evidence, clip(redact(finding.log), MAX_LOG)
            checked.branch, checked.commit = finding.branch, finding.commit
        return checked


def _asked(task: Task, step: Spawn) -> Task:
    """The task that a call is made as: itself, also for a repeat, or else its checker."""
    return task if step.checker_index is None or step.route.rule == AGREE else task.checker(step.checker_index)


def _for_checks(output: str, task: Task) -> str:
    """With a schema, the reply's JSON value. If that is unclear the reply stays whole, and the check says why."""
    for check in task.checks:
        if check.schema is not None:
            with suppress(UnclearValueError):
                return json_value(output, check.schema)
    return output


def _replied(replied: e.Replied, finding: Finding) -> e.Replied:
    replied.verdict, replied.reason, replied.findings = finding.verdict, finding.reason, finding.details
    return replied
