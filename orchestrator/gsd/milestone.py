"""The phases of one run, and the tasks that each has so far. A phase joins the run when the one before is complete."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.core.errors import InputError
from orchestrator.core.tasks import Check, Task
from orchestrator.git.merged_tasks import fingerprint
from orchestrator.gsd.delivery import as_text
from orchestrator.gsd.folders import Phase, Planning, says_passed
from orchestrator.gsd.joining import joined
from orchestrator.gsd.places import other_checkouts
from orchestrator.gsd.plan_tasks import PlanTasks, how_finished
from orchestrator.gsd.planner import planner_task
from orchestrator.gsd.plans import Plans
from orchestrator.gsd.project_tests import may_bring_tests
from orchestrator.gsd.record import record_mark
from orchestrator.gsd.reports import review_question
from orchestrator.gsd.site import Site
from orchestrator.gsd.stage import Stage

LAST_TASK = "verify"


class Source(Struct):
    """What the journal keeps of a run. `number` is its first phase, and `later` has those that it has not reached."""

    number: str
    everything: bool = False
    setup: str | None = None
    allow: list[str] = []
    wave: int | None = None
    stages: list[Stage] = []
    later: list[str] = []
    # The phases whose plans are not in the user's folder, each with the commit that has them.
    drafts: dict[str, str] = {}
    # Whether the phases are only being looked at, each before the one before it has run.
    is_preview: bool = False
    # What was found at the start, also about the later phases.
    warnings: list[str] = []


class Milestone(ExitStack):
    """It changes its `source` as the run goes on. Leaving it deletes its copies of the `drafts`."""

    def __init__(self, site: Site, source: Source) -> None:
        super().__init__()
        self.site, self.source = site, source
        self.planning = Planning(site.project.config_path.parent, site.config.project_code)
        self.warnings = [*source.warnings]
        for folder, commit in source.drafts.items():
            if not self.planning.at(folder).plans:
                self.take_draft(folder, commit)

    def take_draft(self, folder: str, commit: str) -> None:
        """Read a phase's plans from a commit, unless the user's folder has them."""
        if not commit or Phase(self.site.root / folder).plans:
            return
        copy = Path(self.enter_context(tempfile.TemporaryDirectory()), folder)
        for name in self.site.files_under(commit, folder):
            # Its summaries say nothing of what the user's own branch holds.
            if "plan" in Path(name).name.lower() and (data := self.site.committed(commit, f"{folder}/{name}")):
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                (copy / name).write_bytes(data)
        self.planning.stand_in(Phase(copy, folder))
        self.source.drafts[folder] = commit

    def find_drafts(self, phase: Phase) -> None:
        """Take the plans that earlier runs wrote, and that have not been merged."""
        for other in self.planning.beside(phase):
            if not other.plans and isinstance(
                commit := self.site.merged.get(fingerprint(planner_task(other, False))), str
            ):
                self.take_draft(other.path, commit)

    def is_complete(self, phase: Phase) -> bool:
        entry = self.planning.entry(phase)
        if not phase.plans:
            return bool(entry and entry.ticked)
        marked = phase.has_passed or (entry and entry.ticked) or fingerprint(record_mark(phase)) in self.site.merged
        plans = Plans(self.site, self.planning, phase).all
        return bool(marked) and all(how_finished(self.site, phase, name) for name in plans)

    def is_verified(self, phase: Phase) -> bool:
        """Whether it is complete with a report that says so, in the user's folder or on an unmerged branch."""
        commit = self.site.merged.get(fingerprint(record_mark(phase)))
        report = isinstance(commit, str) and self.site.committed(commit, phase.path_of(phase.verification_path))
        return bool(phase.has_passed or (report and says_passed(as_text(report)))) and self.is_complete(phase)

    def begin(self, folder: str, tip: str) -> None:
        """Add a phase's first tasks to the run. `tip` is the run's branch, once it has one."""
        phase = self.planning.at(folder)
        stage = Stage(folder, "plan")
        self.source.stages.append(stage)
        if phase.plans:
            is_unseen = folder in self.source.drafts and not any(how_finished(self.site, phase, n) for n in phase.plans)
            (self.review if is_unseen else self.execute)(stage, tip)
            return
        if not self.planning.entry(phase):
            raise InputError(
                f"{phase.folder} holds no plan, and {phase.home}/ROADMAP.md has no Phase {phase.number} to plan from. "
                "A plan's file name ends in -PLAN.md."
            )
        if self.source.wave is not None:
            raise InputError(f"phase {phase.number} has no plans yet, and so no waves. Leave out --wave to plan it.")
        stage.is_planned_here, stage.planned_on = (
            True,
            joined(self.site, self.planning, phase, self._unmerged_before(phase), tip),
        )

    def review(self, stage: Stage, tip: str) -> None:
        """Have a person approve plans that an agent wrote, unless the project advances by itself."""
        if self.site.config.automatic:
            self.execute(stage, tip)
            return
        phase, commit = self.planning.at(stage.folder), self.source.drafts.get(stage.folder)
        where = f"They are in {stage.folder}. "
        if commit:
            where = f"To read them: git log -1 -p {commit[:12]} -- {stage.folder}\n"
            where += f"To edit them in your own folder, first: git merge {commit[:12]}\n"
        stage.step, stage.review = (
            "review",
            review_question(phase.number, Plans(self.site, self.planning, phase).all, where),
        )

    def execute(self, stage: Stage, tip: str) -> None:
        phase = self.planning.at(stage.folder)
        stage.step, stage.began_at = "execute", tip
        tasks = self.plan_tasks(stage)
        own = [commit for commit in stage.finished.values() if isinstance(commit, str)]
        # A branch that this run's planner wrote to is the run's own.
        if (draft := self.source.drafts.get(stage.folder)) and not stage.is_planned_here:
            own.append(draft)
        earlier = self._unmerged_before(phase)
        stage.builds_on = joined(self.site, self.planning, phase, [*earlier, *own], tip)
        has_merged_work = any(how_finished(self.site, phase, name) is True for name in phase.plans)
        stage.before = self.site.commit_before(stage.folder if has_merged_work else "", [tip] if tip else earlier)
        plans = [*tasks.plans.all.values()]
        stage.elsewhere = other_checkouts(plans, self.site.root, self.site.exists_in([*stage.builds_on, tip or "HEAD"]))
        self.find_tests(stage, [tip or "HEAD", *stage.builds_on])
        written = (path for name in tasks.due for path in tasks.plans.all[name].files_modified)
        # Where the plans may bring the project its first tests, the last task waits until that is known.
        if not tasks.left and (tasks.test_command or self.source.is_preview or not any(map(may_bring_tests, written))):
            stage.step = "verify"

    def find_tests(self, stage: Stage, commits: Sequence[str]) -> None:
        stage.test_command, stage.untested = "", ""
        if not self.site.config.test_command:
            plans = Plans(self.site, self.planning, self.planning.at(stage.folder)).all.values()
            gates = [command for plan in plans for command in plan.commands]
            stage.test_command, stage.untested = self.site.test_command(commits, bool(self.source.setup), gates)

    def plan_tasks(self, stage: Stage) -> PlanTasks:
        site, source = self.site, self.source
        earlier = {each.folder for each in source.stages[: source.stages.index(stage)]}
        exists = site.exists_in([*stage.builds_on, *filter(None, [stage.began_at])])
        return PlanTasks(
            site,
            Plans(site, self.planning, self.planning.at(stage.folder)),
            stage,
            source.everything,
            source.wave,
            lambda phase: phase.path in earlier,
            (lambda path: True) if self.source.is_preview and earlier else exists,
            bool(source.setup),
        )

    def last_task(self, stage: Stage) -> str:
        is_alone = len(self.source.stages) == 1 and not self.source.later
        return LAST_TASK if is_alone else f"{LAST_TASK}-{self.planning.at(stage.folder).number}"

    def tasks(self) -> list[Task]:
        tasks: list[Task] = []
        ends: list[str] = []
        for stage in self.source.stages:
            for step in self._steps(stage):
                # This matters to a resume, after an earlier plan has been changed.
                tasks += (task if task.needs else replace(task, after=[*task.after, *ends]) for task in step)
                needed = {name for task in step for name in task.needs}
                ends = [task.name for task in step if task.name not in needed] or ends
        if any(stage.builds_on or stage.planned_on for stage in self.source.stages):
            commits = dict.fromkeys(
                c[:12] for stage in self.source.stages for c in (*stage.planned_on, *stage.builds_on)
            )
            self.warnings.append(
                "this run builds on plans that an earlier one finished and you have not merged, "
                f"in {', '.join(commits)}. To do without them, delete its branch."
            )
        return tasks

    def placed(self, task: Task, builds_on: Sequence[str]) -> Task:
        task = replace(
            task, template=False, workspace="shared", setup=self.source.setup, allow=tuple(self.source.allow)
        )
        if not self.site.checkout:
            return task
        return replace(task, workspace="worktree", borrow=[".planning"], builds_on=builds_on)

    def _steps(self, stage: Stage) -> list[list[Task]]:
        site, phase, steps = self.site, self.planning.at(stage.folder), []
        if stage.is_planned_here:
            task = self.placed(planner_task(phase, site.config.plan_check), stage.planned_on)
            kept = {"keep_edits": True, "protected": ["*"]} if site.checkout else {}
            steps.append([replace(task, setup=None, **kept)])
        if stage.review:
            steps.append([_question(f"review-{phase.number}", stage.review, [])])
        if stage.step in ("execute", "verify"):
            tasks = self.plan_tasks(stage)
            last = tasks.verify(self.last_task(stage)) if stage.step == "verify" else []
            steps.append([self.placed(task, stage.builds_on) for task in (*tasks.execute(), *last)])
            self.warnings += (*tasks.plans.warnings, *filter(None, [stage.untested]))
        if stage.confirm:
            steps.append([_question(f"confirm-{phase.number}", stage.confirm, [task.name for task in steps[-1]])])
        return steps

    def _unmerged_before(self, phase: Phase) -> list[str]:
        """The commits with the unmerged work of the phases that it depends on, less those of this run."""
        site, commits = self.site, list[bool | str]()
        here = {stage.folder for stage in self.source.stages}
        entry = self.planning.entry(phase)
        for other in (other for other in self.planning.prerequisites(phase) if other.path not in here):
            finished = [how_finished(site, other, name) for name in other.plans]
            commits += finished
            if site.is_linked or not other.has_passed:
                commits.append(site.merged.get(fingerprint(record_mark(other)), False))
            ticked = (known := self.planning.entry(other)) and known.ticked
            if entry and entry.depends_on and not (any(finished) or ticked):
                self.warnings.append(f"phase {phase.number} depends on phase {other.number}, which has not been run")
        return [commit for commit in commits if isinstance(commit, str)]


def _question(name: str, question: str, needs: Sequence[str]) -> Task:
    """A task that only waits for a person. Its check always passes, so it calls no model."""
    checks = [Check(command=["true"], name="a person has approved")]
    return Task(
        name, needs=needs, checks=checks, check_first=True, checkpoints=[question], template=False, workspace="shared"
    )
