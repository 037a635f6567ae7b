"""Performing one step: calling an agent, running a check, merging. Each ends in a fact for the task's history."""

import os
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any

import anyio
from msgspec.structs import replace

from orchestrator.checks import CheckInput, label, rendered_command, run_check
from orchestrator.checks.markers import has_own_markers, with_time_limit
from orchestrator.core import events as e
from orchestrator.core.budget import Quote
from orchestrator.core.calls import Call, Reply
from orchestrator.core.errors import CallError, InputError
from orchestrator.core.extensions import Extension
from orchestrator.core.findings import PASSED, Edits, Finding, clip, one_line
from orchestrator.core.json_values import UnclearValueError, json_value
from orchestrator.core.prompts import checker_prompt, system_prompt
from orchestrator.core.reasoning import without_reasoning
from orchestrator.core.replies import bare_pass, classify
from orchestrator.core.secrets import Secrets
from orchestrator.core.steps import CHECK_FIRST, Merge, RunCheck, Spawn
from orchestrator.core.tasks import Check, Task
from orchestrator.core.verdicts import Matcher
from orchestrator.engine.model_call import RETRYABLE, CallState, ModelCaller, failure_of, timeout_of
from orchestrator.engine.protocols import Host
from orchestrator.engine.timeouts import timeout
from orchestrator.extensions import extension
from orchestrator.git.protocol import WorkDir, Workspaces
from orchestrator.workflow.templates import render

Needs = Mapping[str, Any]
_Limit = Callable[[float], AbstractContextManager[object, bool]]


class LocalExecutor:
    """`variables` are the template variables that all tasks share, and `needs` the outputs that one task is given."""

    def __init__(
        self,
        caller: ModelCaller,
        workspaces: Workspaces | None,
        secrets: Secrets,
        variables: Mapping[str, Any],
        cwd: str,
        now: Callable[[], float],
    ) -> None:
        self.workspaces = workspaces
        self._caller = caller
        self._secrets = secrets
        self._variables = variables
        self._here = WorkDir(cwd)
        self._now = now

    def prompt(self, task: Task, needs: Needs) -> str:
        return self._render(task, needs, task.prompt)

    def quote(self, task: Task, needs: Needs, step: Spawn) -> Quote:
        if step.route == CHECK_FIRST:
            return Quote("", 0.0)
        try:
            return self._caller.quote(
                self._call(task, task if step.index is None else task.checker(step.index), needs, step), step.route
            )
        except InputError:
            # The spawn will fail in the same way, before it calls anything.
            return Quote("", 0.0)

    async def spawn(self, task: Task, needs: Needs, step: Spawn, host: Host, reserved: float = 0.0) -> e.CallEnded:
        """Raises `WithdrawnError` if the host does so before anything was sent."""
        route, redact = step.route, self._secrets.redact
        asked = task if step.index is None else task.checker(step.index)
        started = e.AttemptStarted(
            task.name,
            step.agent.name,
            "producer" if step.index is None else "checker",
            step.attempt,
            route.tier,
            route.model,
            route.effort,
            route.rule,
            "",
            step.feedback,
            route.backend,
            step.index,
            reserved,
            step.rungs,
        )
        try:
            call = self._call(task, asked, needs, step)
            started.prompt = redact(call.prompt)
            if task.env or task.workspace == "worktree":
                place = await self._place(task, needs, step.work, fresh=step.index is None)
                call.cwd, call.env = place.cwd, place.env
        except Exception as error:
            host.record(started)
            return _replied(e.Replied(task.name, route.model, 0.0, answered=False), failure_of(error, self._secrets))
        if reserved:
            call.budget_usd = reserved

        exchange = CallState(asked, call, route, started)
        if route.rule == CHECK_FIRST.rule:
            host.record(started)
        else:
            try:
                await self._caller.try_once(exchange, host)
            except RETRYABLE as setback:
                await self._caller.recover(setback, exchange, step, host)
        if exchange.refusal:
            return exchange.refusal

        reply, finding = exchange.reply, exchange.failure
        name, model, cost, assumed, lost_tries = exchange.charge()
        fact = e.Replied(name, model, cost, assumed, lost_tries, "", None, None, "", exchange.seconds)
        if reply is None:
            fact.answered = False
        else:
            if (text := redact(answer := without_reasoning(reply.text))) is not reply.text or reply.incomplete:
                reply = replace(reply, text=text, incomplete=reply.incomplete and redact(reply.incomplete))
                if text is not answer:
                    self._tell_of_redaction(task, answer, host)
            agent, checker = step.agent, step.index is not None
            reading = (reply, agent, asked.verdict or agent.verdict, bool(asked.checks), checker)
            if agent.markers and has_own_markers(agent):
                finding, fact.output = await self._classify_in_time(partial(classify, *reading), reply, asked.timeout)
            else:
                finding, fact.output = classify(*reading)
            if (task.checks or task.extras) and not checker and finding.verdict in (None, "PASS"):
                fact.output = _for_checks(fact.output, task)
                finding = self._review(task, call) or finding
            fact.served_model, fact.usage = reply.served_model, reply.usage
            if reply.denied:
                fact.denied, fact.allowed = tuple(map(redact, reply.denied)), tuple(map(redact, task.allow))
            for warning in reply.warnings:
                host.record(e.Notice(redact(warning)))
        if task.workspace == "worktree" and step.index is None:
            fact.work, finding = await self._seal(task, finding)
        if finding is None or finding.verdict is None:
            return fact
        if finding.verdict == "PASS" and step.index is None and not fact.output.strip():
            finding = bare_pass(task, fact.work, bool(self._report_files(task)))
        return _replied(fact, finding)

    async def check(self, task: Task, needs: Needs, step: RunCheck) -> e.Checked:
        check = task.checks[step.index]

        async def look() -> Finding:
            place = await self._place(task, needs, step.work, fresh=False)
            return await self._run_check(task, needs, check, step.output, place, timeout)

        return await self._checked(task, step.index, label(check, self._secrets.redact), look)

    async def merge(self, task: Task, needs: Needs, step: Merge) -> e.Checked:
        assert self.workspaces is not None
        env = self._environment(task, needs)

        async def recheck(place: WorkDir) -> Finding:
            for check in task.checks:
                if check.command:
                    merged = WorkDir(place.cwd, {**env, **place.env})
                    finding = await self._run_check(task, needs, check, step.output, merged, anyio.move_on_after)
                    if finding.verdict != "PASS":
                        return replace(finding, reason=f"on the merged tree: {finding.reason}")
            return PASSED

        merging = partial(self.workspaces.merge, task, env, step.work, recheck)
        return await self._checked(task, len(task.checks), "merge", merging)

    def _tell_of_redaction(self, task: Task, answer: str, host: Host) -> None:
        for name in self._secrets.found(answer):
            about = f"a reply to '{task.batch or task.name}' held the value of {name}"
            host.record(e.Notice(f"{about}, so checks and outputs see [redacted:{name}] in its place"))

    async def _classify_in_time(
        self, read: Callable[[Matcher], tuple[Finding, str]], reply: Reply, seconds: float
    ) -> tuple[Finding, str]:
        try:
            return await with_time_limit(read, seconds)
        except Exception as error:
            return failure_of(error, self._secrets), reply.text

    def _extensions(self, task: Task) -> list[tuple[Extension, Any]]:
        return [(extension(name), value) for name, value in task.extras.items()] if task.extras else []

    def _review(self, task: Task, call: Call) -> Finding | None:
        for feature, value in self._extensions(task):
            if finding := feature.review(value, call):
                return replace(finding, details=self._secrets.redact(finding.details))
        return None

    def _report_files(self, task: Task) -> list[str]:
        return [glob for feature, value in self._extensions(task) for glob in feature.report_files(value)]

    def _call(self, task: Task, asked: Task, needs: Needs, step: Spawn) -> Call:
        route, agent, checker = step.route, step.agent, step.index is not None
        prompt = self._render(task, needs, task.prompt) if "{" in task.prompt else task.prompt
        system = system_prompt(agent, asked.verdict or agent.verdict, checker)
        call = Call(task.name, agent.name, step.attempt, route.model, route.effort, prompt, step.feedback, system)
        call.cwd, call.repo_settings = self._here.cwd, task.repo_settings
        if checker:
            call.role = "checker"
            call.prompt = checker_prompt(self._render(task, needs, asked.prompt), prompt, step.output, step.work)
            return call
        call.max_tokens, call.allow = task.max_tokens, task.allow
        if task.extras:
            for feature, value in self._extensions(task):
                feature.prepare_call(value, call)
        if task.checks:
            rendering = partial(self._render, task, needs)
            call.commands = [rendered_command(check, rendering) for check in task.checks if check.command]
        return call

    def _render(self, task: Task, needs: Needs, text: str) -> str:
        if not task.template or "{" not in text:
            return text
        variables = {**self._variables, "needs": needs, "task": task.name}
        if task.batch:
            variables["item"] = task.item
        return render(text, variables)

    def _environment(self, task: Task, needs: Needs) -> dict[str, str]:
        if isinstance(task.env, Mapping):
            return {name: self._render(task, needs, value) for name, value in task.env.items()}
        return {name: os.environ[name] for name in task.env if name in os.environ}

    async def _place(self, task: Task, needs: Needs, work: Edits | None, fresh: bool) -> WorkDir:
        if task.workspace != "worktree":
            return WorkDir(self._here.cwd, self._environment(task, needs)) if task.env else self._here
        assert self.workspaces is not None
        env = self._environment(task, needs)
        if task.setup and not isinstance(task.setup, str):
            task = replace(task, setup=[self._render(task, needs, word) for word in task.setup])
        with anyio.move_on_after(task.timeout):
            if fresh or work is None:
                place = await self.workspaces.open(task, env, work)
            else:
                place = await self.workspaces.enter(task, env, work)
            return WorkDir(place.cwd, {**env, **place.env})
        raise CallError(f"its worktree was not ready after {task.timeout:g} s")

    async def _seal(self, task: Task, finding: Finding | None) -> tuple[Edits | None, Finding | None]:
        assert self.workspaces is not None
        try:
            # The reply is paid for, so even an abort lets its edits be committed and recorded.
            with anyio.CancelScope(shield=True):
                work = await self.workspaces.seal(task, self._report_files(task))
        except Exception as error:
            return None, failure_of(error, self._secrets)
        if work.trespassed and (finding is None or finding.verdict in (None, "PASS")):
            reason = self._secrets.redact(f"changed protected paths: {', '.join(work.trespassed)}")
            finding = Finding("FLAG", one_line(reason), clip(f"It {reason}. Leave those as they are."))
        return replace(work, diff=self._secrets.redact(work.diff)), finding

    async def _run_check(
        self, task: Task, needs: Needs, check: Check, output: str, place: WorkDir, limit: _Limit
    ) -> Finding:
        seconds = check.timeout or task.timeout
        with limit(seconds):
            return await run_check(check, CheckInput(output, place.cwd, place.env, partial(self._render, task, needs)))
        finding = timeout_of(task, seconds)
        return replace(finding, reason=f"{label(check, self._secrets.redact)} {finding.reason}")

    async def _checked(self, task: Task, index: int, name: str, look: Callable[[], Awaitable[Finding]]) -> e.Checked:
        start, redact = self._now(), self._secrets.redact
        try:
            finding = await look()
        except BaseException as error:
            finding = failure_of(error, self._secrets)
        fact = e.Checked(task.name, index, name, finding.verdict, seconds=self._now() - start)
        if finding.reason:
            fact.reason = clip(" ".join(redact(finding.reason).split()), 600)
            fact.findings = clip(redact(finding.details))
        return fact


def _for_checks(output: str, task: Task) -> str:
    """With a schema, the reply's JSON value. If that is unclear the reply stays whole, and the check says why."""
    for check in task.checks:
        if check.schema is not None:
            with suppress(UnclearValueError):
                return json_value(output, check.schema)
    return output


def _replied(fact: e.Replied, finding: Finding) -> e.Replied:
    fact.verdict, fact.reason, fact.findings = finding.verdict, finding.reason, finding.details
    return fact
