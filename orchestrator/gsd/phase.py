"""A GSD phase as a workflow: a task for each unfinished plan, and a last one that verifies the whole."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from orchestrator.checks.shell import HOME_PATH, mentions_of
from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.core.tasks import DEFAULT_TIMEOUT, Check, Task
from orchestrator.core.workflows import Workflow
from orchestrator.git.command import Git, GitError, checkout_of
from orchestrator.git.merged_tasks import fingerprint, merged_tasks
from orchestrator.gsd.folders import Phase, Planning
from orchestrator.gsd.gates import gate, shell_check
from orchestrator.gsd.order import file_conflicts, implied_needs, in_order
from orchestrator.gsd.plan_file import Plan, read_plan
from orchestrator.gsd.prompts import close_gaps_prompt, execute_prompt, phase_prompts, questions
from orchestrator.project.gsd_config import read_config
from orchestrator.project.links import link_error
from orchestrator.project.root import Project

LAST_TASK = "verify"
_Positive = Annotated[float, Meta(gt=0)]


class _Parallelization(Struct):
    enabled: bool | None = None
    max_concurrent_agents: Annotated[int, Meta(ge=1)] | None = None


class _WorkflowConfig(Struct, rename={"chained": "_auto_chain_active"}):
    verifier: bool | None = None
    use_worktrees: bool | None = None
    auto_advance: bool | None = None
    chained: bool | None = None
    test_command: str | None = None
    test_gate_timeout: _Positive | None = None
    # In milliseconds.
    subagent_timeout: _Positive | None = None


class _PhaseConfig(Struct):
    """The keys of `.planning/config.json` that bear on running a phase. GSD writes null for a default."""

    parallelization: bool | _Parallelization | None = None
    workflow: _WorkflowConfig | None = None


def load_phase(
    cwd: str,
    number: str,
    everything: bool = False,
    setup: str | None = None,
    allow: Sequence[str] = (),
    finished: Mapping[str, bool | str] = {},
) -> Workflow:
    """On resume, `finished` is the record from the workflow's `source`, so that the same tasks are built again.

    It maps each plan to whether it was finished at the start, or to the unmerged commit that finished it.
    """
    project = Project.find(cwd)
    reader = _PhaseReader(project, number, everything, finished)
    tasks = [replace(task, setup=setup, allow=tuple(allow)) for task in reader.tasks()]
    folder = str(reader.phase.folder.relative_to(project.root))
    options = {"everything": everything, "setup": setup, "allow": [*allow]}
    return Workflow(
        tasks,
        name=f"phase-{reader.phase.folder.name}",
        concurrency=reader.concurrency,
        source={"type": "phase", "number": folder, **options, "finished": reader.finished},
        warnings=[*dict.fromkeys(reader.warnings)],
        locate=reader.locate,
    )


class _PhaseReader:
    def __init__(self, project: Project, number: str, everything: bool, finished: Mapping[str, bool | str]) -> None:
        self._project, self._root = project, project.root
        self._planning = Planning(project.config_path.parent)
        self._everything = everything
        self.phase = self._planning.phase(number)
        self.finished = dict(finished)
        self.warnings: list[str] = []
        try:
            config = msgspec.convert(read_config(project), _PhaseConfig, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"{project.config_path}: {error}") from None
        self._switches = switches = config.workflow or _WorkflowConfig()
        self._automatic = bool(switches.auto_advance or switches.chained)
        self._gate_timeout = switches.test_gate_timeout or 600
        self._checkout = checkout_of(self._root) if switches.use_worktrees is not False else None
        parallel = config.parallelization
        parallel = parallel if isinstance(parallel, _Parallelization) else _Parallelization(parallel)
        # Without worktrees, plans side by side would check each other's half-made edits.
        self.concurrency = (
            (parallel.max_concurrent_agents or 3) if self._checkout and parallel.enabled is not False else 1
        )

    def locate(self, at: tuple[str | int, ...]) -> str:
        return str(self.phase.plans.get(str(at[1]) if len(at) > 1 else "", self.phase.folder))

    def tasks(self) -> list[Task]:
        files = self.phase.plans
        if not files:
            raise InputError(f"{self.phase.folder} holds no plan. A plan's file name ends in -PLAN.md.")
        plans = {name: plan for name, path in files.items() if not (plan := self._read(path)).superseded}
        due = {
            name: plan for name, plan in plans.items() if self._everything or not self._is_finished(self.phase, name)
        }
        needs = implied_needs(due, {name: self._needs(name, plans, due) for name in due})
        order = in_order(needs, files)
        after = file_conflicts(order, due, needs)
        tasks = [self._execute(name, due[name], needs[name], after[name]) for name in order]
        tasks += self._verify(plans, order)
        if not tasks:
            raise InputError(f"every plan in {self.phase.folder} is finished. To run them again, add --all.")
        timeout = (self._switches.subagent_timeout or DEFAULT_TIMEOUT * 1000) / 1000
        tasks = [replace(task, timeout=timeout, template=False, workspace="shared") for task in tasks]
        if not self._checkout:
            self.warnings.append("there are no worktrees, so plans run one at a time and edit your own files")
            return tasks
        earlier = sorted({commit for commit in self.finished.values() if isinstance(commit, str)})
        return [replace(task, workspace="worktree", borrow=[".planning"], builds_on=earlier) for task in tasks]

    def _read(self, path: Path) -> Plan:
        if not self._project.owns(path):
            raise link_error(path, "Put a copy of the plan in place of the link.")
        return read_plan(path)

    def _needs(self, name: str, plans: Mapping[str, Plan], due: Mapping[str, Plan]) -> list[str]:
        """The plans of this run that a plan depends on. Any other that it depends on must be finished."""
        needs = []
        for reference in plans[name].depends_on:
            fault = f"{self.phase.plans[name]}: it depends on '{reference}', which"
            found = self._planning.resolve(reference, self.phase)
            if not found:
                raise InputError(f"{fault} is no plan.{did_you_mean(reference, plans)}")
            if len(found) > 1:
                choices = " or ".join(str(phase.plans[plan].relative_to(self._root)) for phase, plan in found)
                raise InputError(f"{fault} could be {choices}. Give the full id.")
            phase, plan = found[0]
            if phase is self.phase and plan in due:
                needs.append(plan)
                waves = plans[name].wave, plans[plan].wave
                if waves[0] is not None and waves[1] is not None and waves[0] <= waves[1]:
                    self._warn(name, f"it is in wave {waves[0]}, and still waits for {plan}, which it depends on")
            elif phase is self.phase and plan not in plans and phase.outcome(plan) != "done":
                raise InputError(f"{fault} is superseded. Name the plan that replaced it.")
            elif not self._is_finished(phase, plan):
                raise InputError(f"{fault} is not finished. Run `orchestrate phase {phase.token}` first.")
        return [*dict.fromkeys(needs)]

    def _is_finished(self, phase: Phase, name: str) -> bool:
        if name not in self.finished:
            self.finished[name] = phase.outcome(name) == "done" or self._is_merged(phase, name)
        if isinstance(commit := self.finished[name], str):
            self.warnings.append(
                f"this run builds on plans that an earlier one finished and you have not merged, in {commit[:12]}"
                ". To do without them, delete its branch."
            )
        return bool(self.finished[name])

    def _is_merged(self, phase: Phase, name: str) -> bool | str:
        if not self._merged:
            return False
        prompt = self._prompt(phase, name, self._read(phase.plans[name]))
        return self._merged.get(fingerprint(Task(name, prompt=prompt)), False)

    @cached_property
    def _merged(self) -> Mapping[str, bool | str]:
        try:
            return merged_tasks(Git(self._checkout)) if self._checkout else {}
        except GitError as error:
            raise InputError(str(error)) from None

    def _prompt(self, phase: Phase, name: str, plan: Plan) -> str:
        path, summary = (str(path.relative_to(self._root)) for path in (phase.plans[name], phase.summary_path(name)))
        prompt = execute_prompt(plan, path, summary, self._automatic)
        # An agent that followed a path into the checkout would edit the user's own files.
        return mentions_of(self._root).sub(".", prompt) if self._checkout else prompt

    def _execute(self, name: str, plan: Plan, needs: list[str], after: list[str]) -> Task:
        checks = gate(plan, self._root, self._checkout, self._gate_timeout)
        for warning in plan.warnings:
            self._warn(name, warning)
        for kind, texts in ("a command", plan.commands), ("an artifact", [each.path for each in plan.artifacts]):
            for path in (found[0] for text in texts for found in HOME_PATH.finditer(text)):
                if not mentions_of(self._checkout or self._root).match(path):
                    self._warn(name, f"{kind} names {path}, in a home folder: it may check the wrong tree, or none")
        if not checks:
            self._warn(name, "it has no <automated> command or artifact, so it will be reported as unverified")
        halted = self.phase.outcome(name) == "halted"
        if halted or plan.user_setup:
            self._warn(
                name, f"it waits for approval, since {'its summary says halted' if halted else 'it has user_setup'}"
            )
        checkpoints = questions(plan, self._automatic)
        return Task(
            name,
            phase_prompts().executor,
            self._prompt(self.phase, name, plan),
            needs,
            checks,
            after=after,
            approval=halted or plan.user_setup,
            checkpoints=checkpoints,
            extras={"plan": str(self.phase.plans[name].relative_to(self._root))},
            # After a person's review, the next attempt continues from the reviewed edits.
            keep_edits=bool(checkpoints and self._checkout),
        )

    def _verify(self, plans: Mapping[str, Plan], needs: list[str]) -> list[Task]:
        """Attempt 0 only checks. Later attempts give an executor the gaps that were found."""
        checks = []
        if command := (self._switches.test_command or "").strip():
            checks.append(shell_check(command, self._checkout, self._gate_timeout))
        if self._switches.verifier is not False:
            checks.append(Check(agent=phase_prompts().verifier, prompt=phase_prompts().verify))
        if not checks:
            return []
        prompt = close_gaps_prompt(self.phase.folder.name, str(self.phase.folder.relative_to(self._root)), plans)
        keep_edits = bool(self._checkout)
        return [
            Task(LAST_TASK, phase_prompts().executor, prompt, needs, checks, check_first=True, keep_edits=keep_edits)
        ]

    def _warn(self, name: str, warning: str) -> None:
        self.warnings.append(f"{self.phase.plans[name].relative_to(self._root)}: {warning}")
