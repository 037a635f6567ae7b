"""Performing steps on this machine: above all calling an agent and reading its reply. Each ends in an event."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from orchestrator.checks.markers import has_own_markers, with_time_limit
from orchestrator.core import events as e
from orchestrator.core.budget import Quote
from orchestrator.core.calls import Call, Reply
from orchestrator.core.errors import InputError, MachineError
from orchestrator.core.findings import Edits, Finding, clip, one_line
from orchestrator.core.json_values import UnclearValueError, json_value
from orchestrator.core.judgements import Judgement
from orchestrator.core.outputs import output_type
from orchestrator.core.reasoning import without_reasoning
from orchestrator.core.replies import bare_pass, classify
from orchestrator.core.secrets import Secrets
from orchestrator.core.signals import agreement_finding
from orchestrator.core.steps import AGREE, CHECK_FIRST, Seal, Spawn
from orchestrator.core.tasks import Task
from orchestrator.engine.call_inputs import CallInputs
from orchestrator.engine.check_steps import CheckSteps
from orchestrator.engine.model_call import RETRYABLE, CallState, ModelCaller, failure_of
from orchestrator.engine.protocols import Host, Judge, Needs, WithdrawnError
from orchestrator.engine.task_context import TaskContext
from orchestrator.engine.work_dirs import WorkDirs
from orchestrator.processes.machine import raise_trouble_behind, trouble_in
from orchestrator.routing.router import Router

if TYPE_CHECKING:
    from orchestrator.engine.batching.batch_call import BatchCaller


class LocalExecutor:
    def __init__(
        self,
        caller: ModelCaller,
        context: TaskContext,
        judge: Judge,
        dirs: WorkDirs,
        secrets: Secrets,
        now: Callable[[], float],
        inputs: CallInputs | None = None,
        batches: "BatchCaller | None" = None,
    ) -> None:
        """`inputs` is for a run that has attachments or calls a model's API."""
        self._inputs = inputs
        self._batches = batches
        self._caller = caller
        self._context = context
        self._judge = judge
        self._dirs = dirs
        self._secrets = secrets
        steps = CheckSteps(context, dirs, secrets, now)
        self.check, self.merge = steps.check, steps.merge

    async def quote(self, task: Task, needs: Needs, step: Spawn) -> Quote:
        asked = asked_task(task, step)
        # After an `InputError` the spawn fails in the same way, before it calls anything.
        with suppress(InputError):
            if step.route != CHECK_FIRST:
                call = self._context.call(task, asked, needs, step)
                if task.attach and self._inputs:
                    await self._inputs.for_quote(task, needs, call, self._caller.backend_of(step.route))
                return self._caller.quote(call, step.route, step.batched)
        return Quote("", 0.0)

    async def spawn(self, task: Task, needs: Needs, step: Spawn, host: Host, reserved: float = 0.0) -> e.CallEnded:
        """Raises `WithdrawnError` if the host does so before anything was sent."""
        route, agent = step.route, step.agent
        by_producer = step.checker_index is None
        asked = task if by_producer else asked_task(task, step)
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
            if (step.key or task.env) and not step.batched:
                await self._dirs.place_call(task, needs, step, call, self._caller.backend_of(route).edits_files)
            # A reply that is paid for is read even if its files have gone since.
            if self._inputs and route.rule != CHECK_FIRST.rule and not step.request:
                await self._inputs.complete(task, asked, needs, call, self._caller.backend_of(route), host)
        except Exception as error:
            raise_trouble_behind(error)
            host.record(started)
            return _replied(e.Replied(task.name, route.model, 0.0, answered=False), failure_of(error, self._secrets))
        if reserved:
            call.budget_usd = reserved

        state = CallState(asked, call, route, started)
        if call.attachments and self._inputs:
            state.load = self._inputs.loaded
        if route.rule == CHECK_FIRST.rule:
            host.record(started)
        elif step.batched and self._batches:
            await self._batches.exchange(state, step, host)
        else:
            try:
                await self._caller.try_once(state, host)
            except RETRYABLE as error:
                await self._caller.recover(error, state, step, host)
            except WithdrawnError:
                if step.key and not call.interrupted:
                    await self._dirs.answered(task, step.key)
                raise
        if state.refusal:
            return state.refusal
        trouble = self._hindrance(state) if step.key or state.failure else None
        if trouble and state.reply is None:
            return e.NoReply(*state.charge(), "machine", self._secrets.redact(str(trouble)))

        name, model, cost, assumed, lost_tries = state.charge()
        replied, finding = e.Replied(name, model, cost, assumed, lost_tries, "", None, None, "", state.seconds), None
        if state.reply is None:
            replied.answered, finding = False, state.failure
        else:
            reply = self._cleaned(task, state.reply, replied, host)
            if reply.usage and (reply.usage.cache_read_tokens or reply.usage.cache_write_tokens):
                replied.cache_saved_usd = self._caller.cache_saving(route, reply, step.batched)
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
        if trouble:
            replied.hindered = True
        if task.workspace == "worktree" and by_producer:
            try:
                replied.work, finding = await self._seal(task, call.prompt, replied.output, finding)
            except MachineError:
                replied.held = step.key
        elif finding and finding.verdict == "PASS" and by_producer and not replied.output.strip():
            finding = bare_pass(task, None, bool(self._context.report_files(task)))
        if finding is None or finding.verdict is None:
            return replied
        return _replied(replied, finding)

    async def seal(self, task: Task, needs: Needs, step: Seal) -> e.Committed:
        if not await self._dirs.reopen(task, step.key):
            reason = "its edits could not be committed, and the worktree that held them is gone"
            return e.Committed(task.name, None, "INCONCLUSIVE", reason, f"Do the task again: {reason}.", hindered=True)
        prompt, given = self._context.render(task, needs, task.prompt), Finding(step.verdict)
        work, finding = await self._seal(task, prompt, step.output, given)
        if finding is None or finding is given:
            return e.Committed(task.name, work)
        return e.Committed(task.name, work, finding.verdict, finding.reason, finding.details)

    async def answered(self, task: Task, call: str) -> None:
        await self._dirs.answered(task, call)

    def quote_judgement(self) -> Quote:
        return self._judge.quote()

    async def judge(self, task: Task, needs: Needs, router: Router) -> Judgement:
        return await self._judge(task, partial(self._context.render, task, needs, task.prompt), router)

    async def release(self, task: Task) -> None:
        await self._dirs.release(task)

    def withdraw(self) -> None:
        """All waiting is done through the host."""

    def abandon(self) -> bool:
        return False

    def _cleaned(self, task: Task, reply: Reply, replied: e.Replied, host: Host) -> Reply:
        """The reply without its reasoning and secrets. What it says of itself goes into `replied`."""
        redact = self._secrets.redact
        replied.served_model = reply.served_model and redact(reply.served_model)
        replied.usage = reply.usage  # type: ignore[assignment]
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

    async def _seal(
        self, task: Task, prompt: str, output: str, finding: Finding | None
    ) -> tuple[Edits | None, Finding | None]:
        """The producer's edits, and what its reply comes to in the light of them."""
        try:
            work = await self._dirs.seal(task, prompt, output)
        except Exception as error:
            raise_trouble_behind(error)
            return None, failure_of(error, self._secrets)
        if work.trespassed and (finding is None or finding.verdict in (None, "PASS")):
            reason = self._secrets.redact(f"changed protected paths: {', '.join(work.trespassed)}")
            finding = Finding("FLAG", one_line(reason), clip(f"It {reason}. Leave those as they are."))
        if work.incomplete and (finding is None or finding.verdict in (None, "PASS")):
            finding = Finding("FLAG", one_line(work.incomplete), clip(self._secrets.redact(work.incomplete)))
        if finding and finding.verdict == "PASS" and not output.strip():
            finding = bare_pass(task, work, bool(self._context.report_files(task)))
        return replace(work, diff=self._secrets.redact(work.diff)), finding

    def _hindrance(self, state: CallState) -> MachineError | None:
        """The trouble on this machine that the agent met, if it met any."""
        call, on_disk = state.call, state.call.state_dir or "ORCHESTRATOR_WORKTREE" in (state.call.env or ())
        if trouble := state.trouble or (self._dirs.trouble_for(call) if on_disk else None):
            return trouble
        if state.failure:
            return trouble_in(state.failure.reason or "")
        # The disk may have room again by now. But a task may also be about such errors.
        return trouble_in(state.reply.text) if on_disk and state.reply and not trouble_in(call.prompt) else None


def asked_task(task: Task, step: Spawn) -> Task:
    """The task that a call is made as: itself, also for a repeat, or else its checker."""
    return task if step.checker_index is None or step.route.rule == AGREE else task.checker(step.checker_index)


def _for_checks(output: str, task: Task) -> str:
    """With a schema, the reply's JSON value. If that is unclear the reply stays whole, and the check says why."""
    if task.output is not None:
        return output_type(task.output).output(output)
    for check in task.checks:
        if check.schema is not None:
            with suppress(UnclearValueError):
                return json_value(output, check.schema)
    return output


def _replied(replied: e.Replied, finding: Finding) -> e.Replied:
    replied.verdict, replied.reason, replied.findings = finding.verdict, finding.reason, finding.details
    return replied
