"""Performing a check or a merge on this machine. Each ends in a `Checked`, or raises `MachineError`."""

from collections.abc import Awaitable, Callable
from functools import partial

from msgspec.structs import replace

from orchestrator.checks import CheckInput, label, run_check
from orchestrator.checks.turns import turn
from orchestrator.core import events as e
from orchestrator.core.errors import CallError
from orchestrator.core.evidence import Compared
from orchestrator.core.findings import MAX_FINDINGS, MAX_LOG, Finding, clip
from orchestrator.core.secrets import Secrets
from orchestrator.core.steps import MERGE, Merge, RunCheck
from orchestrator.core.tasks import Check, Task
from orchestrator.engine.model_call import failure_of, timeout_of
from orchestrator.engine.protocols import Needs
from orchestrator.engine.task_context import TaskContext
from orchestrator.engine.timeouts import timeout
from orchestrator.engine.work_dirs import WorkDirs
from orchestrator.git.protocol import SetupError
from orchestrator.processes.machine import moved, raise_trouble_behind


class CheckSteps:
    def __init__(self, context: TaskContext, dirs: WorkDirs, secrets: Secrets, now: Callable[[], float]) -> None:
        self._context = context
        self._dirs = dirs
        self._secrets = secrets
        self._now = now

    async def check(self, task: Task, needs: Needs, step: RunCheck) -> e.Checked:
        check = task.checks[step.index]

        async def look() -> Finding:
            place = await self._dirs.for_check(task, needs, step.work)
            if step.work and check.command:
                from orchestrator.engine.before_after import BeforeAfter

                runs = self._dirs.check_runs(task, needs)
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

        merging = partial(merge, self._dirs.check_runs(task, needs), step)
        return await self._checked(task, len(task.checks), MERGE, merging)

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
            raise_trouble_behind(error)
            # A tree borrows the project's objects, so git fails in it too once the project has moved.
            if isinstance(error, CallError) and (trouble := moved(self._context.cwd)):
                raise trouble from error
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
