"""The tasks that carry out one phase: one for each unfinished plan, and a last one that verifies the whole."""

from collections.abc import Callable
from functools import cached_property

from msgspec.structs import replace

from orchestrator.checks import label
from orchestrator.checks.shell import mentions_of
from orchestrator.core.errors import InputError
from orchestrator.core.findings import clip
from orchestrator.core.tasks import Check, Task
from orchestrator.git.merged_tasks import fingerprint
from orchestrator.gsd.folders import Phase
from orchestrator.gsd.gates import gate, gate_of_an_earlier_run, shell_check
from orchestrator.gsd.midway import lasting
from orchestrator.gsd.order import file_conflicts, implied_needs, in_order
from orchestrator.gsd.places import Exists, mentions_among
from orchestrator.gsd.plan_file import Plan, read_plan
from orchestrator.gsd.plans import Plans
from orchestrator.gsd.prompts import close_gaps_prompt, execute_prompt, phase_prompts, questions, verify_prompt
from orchestrator.gsd.site import Site
from orchestrator.gsd.stage import Stage


def plan_prompt(site: Site, phase: Phase, name: str, plan: Plan, summary: str = "") -> str:
    summary = summary or phase.path_of(phase.summary_path(name))
    prompt = execute_prompt(plan, phase.path_of(phase.plans[name]), summary, site.config.automatic)
    # An agent that followed a path into the checkout would edit the user's own files.
    return mentions_of(site.root).sub(".", prompt) if site.checkout else prompt


def as_written(check: Check) -> str:
    return clip(check.name or label(check), 2000)


def as_passed(check: Check) -> str:
    return as_written(check) + " (less any test that failed before the phase too)" * bool(check.since)


def how_finished(site: Site, phase: Phase, name: str) -> bool | str:
    """Whether a plan is finished, or the unmerged commit that finished it."""
    has_summary = phase.outcome(name) == "done"
    # A linked folder gets its summaries before the work is merged.
    if (has_summary and not site.is_linked) or not any(mark.startswith(f"{name} ") for mark in site.merged):
        return has_summary
    prompt = plan_prompt(site, phase, name, read_plan(phase.plans[name]))
    return site.merged.get(fingerprint(Task(name, prompt=prompt)), has_summary)


class PlanTasks:
    """`is_done` says whether the run has finished another phase. What is found out is kept in `stage`."""

    def __init__(
        self,
        site: Site,
        plans: Plans,
        stage: Stage,
        everything: bool,
        wave: int | None,
        is_done: Callable[[Phase], bool],
        exists: Exists,
        has_setup: bool,
    ) -> None:
        self.plans = plans
        self._site, self._phase, self._stage = site, plans.phase, stage
        self._is_done, self._exists, self._has_setup = is_done, exists, has_setup
        self._unfinished = {
            name: plan for name, plan in plans.all.items() if everything or not self._is_finished(plans.phase, name)
        }
        written = {name: plans.needs(name, self._unfinished, self._is_finished) for name in self._unfinished}
        self._needs = implied_needs(self._unfinished, written)
        self.due = in_order(self._needs, plans.phase.plans)
        if wave is not None:
            self._keep_wave(wave, everything)
        # The plans that will still be to do after this run.
        self.left = [
            name for name in self._unfinished if name not in self.due and not self._is_finished(plans.phase, name)
        ]

    @property
    def test_command(self) -> str:
        return self._site.config.test_command or self._stage.test_command

    def execute(self, as_earlier_run: bool = False) -> list[Task]:
        site, tasks = self._site, []
        after = file_conflicts(self.due, self._unfinished, self._needs)
        for name in self.due:
            plan, about = self.plans.all[name], (site.root, site.checkout, site.config.gate_timeout)
            if as_earlier_run:
                checks = gate_of_an_earlier_run(plan, *about)
            else:
                self.plans.refuse_faults(name, self._stage.elsewhere, self._exists)
                checks = gate(plan, *about, name, self._stage.elsewhere)
            tasks.append(self._execute(name, plan, checks, after[name]))
        return tasks

    def verify(self, name: str) -> list[Task]:
        """Attempt 0 only checks. Later attempts give an executor the gaps that were found."""
        checks, prompts = [*self.final_checks], phase_prompts()
        if self._site.config.verifier:
            meant = {command: text for plan in self.plans.all.values() for command, text in plan.fails_when.items()}
            passed = [(as_passed(check), meant.get(check.name or "", "")) for check in checks]
            checks.append(Check(agent=prompts.verifier, prompt=verify_prompt(passed)))
        # A lone plan's gate has just passed on the final tree.
        elif len(self.plans.all) == len(self.due) == 1 and not self.test_command:
            return []
        return self._last(name, checks)

    def verify_as_earlier_run(self, name: str) -> list[Task]:
        site, prompts, checks = self._site, phase_prompts(), []
        if command := site.config.test_command:
            plan = replace(next(iter(self.plans.all.values())), artifacts=[], commands=[command])
            checks += gate_of_an_earlier_run(plan, site.root, site.checkout, site.config.gate_timeout)
        return self._last(name, checks + [Check(agent=prompts.verifier, prompt=prompts.verify)] * site.config.verifier)

    @cached_property
    def final_checks(self) -> list[Check]:
        site, elsewhere, plans = self._site, self._stage.elsewhere, self.plans
        usable = {
            name: plans.all[name]
            if name in self.due
            else plans.without_faults(name, elsewhere, self._exists, self._has_setup)
            for name in self._order_of_all
        }
        timeout = site.config.gate_timeout
        gates = [gate(plan, site.root, site.checkout, timeout, "", elsewhere) for plan in lasting(usable).values()]
        checks = [check for each in gates for check in each]
        if self.test_command:
            checks.append(
                replace(shell_check(self.test_command, site.checkout, timeout), since=self._stage.before or None)
            )
        return [*{repr(check): check for check in checks}.values()]

    @cached_property
    def _needs_of_all(self) -> dict[str, list[str]]:
        return implied_needs(self.plans.all, self.plans.order_of_all())

    @cached_property
    def _order_of_all(self) -> list[str]:
        try:
            return in_order(self._needs_of_all, self._phase.plans)
        # A cycle among finished plans stops nothing.
        except InputError:
            return [*self.plans.all]

    def _keep_wave(self, wave: int, everything: bool) -> None:
        """A plan that names no wave is in the one after those that it needs."""
        waves: dict[str, int] = {}
        for name in self._order_of_all:
            written, needs = self.plans.all[name].wave, self._needs_of_all[name]
            waves[name] = 1 + max((waves.get(need, 0) for need in needs), default=0) if written is None else written
        chosen = [name for name in self.due if waves[name] == wave]
        if not chosen:
            left = ", ".join(map(str, sorted({waves[name] for name in self.due}))) or "none"
            raise InputError(f"wave {wave} of {self._phase.path} has no plan left to run. Waves that have: {left}.")
        needed = {need for name in chosen for need in self._needs[name]}
        for name in self.due:
            is_earlier = waves[name] < wave or (name in needed and name not in chosen)
            if is_earlier and not (everything and self._is_finished(self._phase, name)):
                raise InputError(
                    f"{name} comes before wave {wave}, and is not finished. Run --wave {waves[name]} first."
                )
        self.due = chosen
        self._needs = {name: [need for need in self._needs[name] if need in chosen] for name in chosen}

    def _is_finished(self, phase: Phase, name: str) -> bool:
        if phase is not self._phase and self._is_done(phase):
            return True
        if name not in self._stage.finished:
            self._stage.finished[name] = how_finished(self._site, phase, name)
        return bool(self._stage.finished[name])

    def _execute(self, name: str, plan: Plan, checks: list[Check], after: list[str]) -> Task:
        site, warn = self._site, self.plans.warn
        for warning in plan.warnings:
            warn(name, warning)
        for command in filter(plan.meant.__contains__, plan.commands):
            warn(name, f"`{clip(command, 200)}` is taken to mean `{clip(plan.meant[command], 200)}`")
        if not checks:
            warn(name, "it has no <automated> command or artifact, so it will be reported as unverified")
        halted = self._phase.outcome(name) == "halted"
        if halted or plan.user_setup:
            warn(name, f"it waits for approval, since {'its summary says halted' if halted else 'it has user_setup'}")
        checkpoints, extras = questions(plan, site.config.automatic), dict[str, object](plan=self.plans.path(name))
        if others := sorted(set(mentions_among(self._stage.elsewhere).findall(plan.text))):
            warn(name, f"{' and '.join(others)} is taken to mean this project, so the gate tests the task's tree")
            extras["elsewhere"] = others
        if self._stage.note:
            extras["approval_note"] = self._stage.note
        summary = self._stage.summaries.setdefault(name, self._phase.path_of(self._phase.summary_path(name)))
        return Task(
            name,
            phase_prompts().executor,
            plan_prompt(site, self._phase, name, plan, summary),
            self._needs[name],
            checks,
            after=after,
            approval=halted or plan.user_setup,
            checkpoints=checkpoints,
            extras=extras,
            # After a person's review, the next attempt continues from the reviewed edits.
            keep_edits=bool(checkpoints and site.checkout),
        )

    def _last(self, name: str, checks: list[Check]) -> list[Task]:
        prompt = close_gaps_prompt(self._phase.folder.name, self._phase.path, self.plans.all)
        executor, keep_edits = phase_prompts().executor, bool(self._site.checkout)
        return (
            [Task(name, executor, prompt, self.due, checks, check_first=True, keep_edits=keep_edits)] if checks else []
        )
