"""GSD phases as a workflow, which grows each time that a session of its run succeeds."""

import copy
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from orchestrator.core.errors import InputError
from orchestrator.core.events import Options
from orchestrator.core.tasks import Task
from orchestrator.core.workflows import Workflow
from orchestrator.gsd.delivery import Delivery
from orchestrator.gsd.milestone import LAST_TASK, Milestone, Source
from orchestrator.gsd.record import record
from orchestrator.gsd.reports import confirm_question, note_to, open_human_checks
from orchestrator.gsd.site import Site
from orchestrator.gsd.stage import Stage
from orchestrator.project.root import Project
from orchestrator.results.values import Run


def load_phase(
    cwd: str,
    number: str,
    everything: bool = False,
    setup: str | None = None,
    allow: Sequence[str] = (),
    *,
    through: str | None = None,
    preview: bool = False,
    finished: Mapping[str, bool | str] | None = None,
    **kept: Any,
) -> Workflow:
    """`kept` has the other fields of a `Source`. A `preview` has every phase's tasks, as far as they can be known.

    `finished` is given by a run whose source has no stages, which goes on as it began.
    """
    site = Site(Project.find(cwd))
    source = msgspec.convert(
        {"number": number, "everything": everything, "setup": setup, "allow": [*allow], **kept}, Source
    )
    with Milestone(site, source) as milestone:
        if finished is not None:
            return _as_earlier_run(milestone, finished)
        if source.stages:
            return _workflow(milestone, milestone.tasks())
        site.refuse_what_worktrees_lack()
        if setup and not site.checkout:
            raise InputError("--setup prepares worktrees, and these plans run in your own files. Run it yourself.")
        _choose_phases(milestone, through)
        # A fault in a later phase's plans is found now, and not in the middle of the night.
        with Milestone(site, replace(copy.deepcopy(source), is_preview=True)) as whole:
            while whole.source.later and (preview or source.later[1:]):
                whole.begin(whole.source.later.pop(0), "")
            everything_known = _workflow(whole, whole.tasks())
        if preview:
            whole.source.warnings = [*everything_known.warnings]
            return _workflow(whole, everything_known.tasks)
        milestone.warnings += whole.warnings
        tasks: list[Task] = []
        while source.later and not tasks:
            milestone.begin(source.later.pop(0), "")
            source.warnings = [*dict.fromkeys(milestone.warnings)]
            tasks = milestone.tasks()
        if not tasks:
            raise InputError(f"every plan in {source.number} is finished. To run them again, add --all.")
        return _workflow(milestone, tasks)


def _choose_phases(milestone: Milestone, through: str | None) -> None:
    planning, source = milestone.planning, milestone.source
    milestone.find_drafts(first := planning.phase(source.number))
    phases = [planning.at(first.path)]
    if through is not None:
        last = planning.phase(through)
        if source.wave is not None:
            raise InputError("--wave is part of one phase, so it does not go with --through.")
        if last.home != first.home or last.key < first.key:
            raise InputError(f"--through {through}: {last.path} does not come after {first.path}.")
        within = [phase for phase in planning.beside(first) if first.key <= phase.key <= last.key]
        phases = [phase for phase in within if source.everything or not milestone.is_complete(phase)]
        if not phases:
            raise InputError(f"phases {first.number} to {last.number} are complete. To run them again, add --all.")
        phases = planning.in_order_of_need(phases)
    elif not source.everything and milestone.is_verified(phases[0]):
        raise InputError(
            f"phase {first.number} is complete and verified. To run its plans again, add --all. "
            f"To verify it again, delete {first.path_of(first.verification_path)}, or the unmerged branch that has it."
        )
    source.number, source.later = phases[0].path, [phase.path for phase in phases]


def _workflow(milestone: Milestone, tasks: Sequence[Task]) -> Workflow:
    site, source = milestone.site, milestone.source
    folders = [*(stage.folder for stage in source.stages), *source.later] or [source.number]
    names = [folder.rpartition("/")[2] for folder in folders]
    files = {task.name: task.extras["plan"] for task in tasks if task.extras and "plan" in task.extras}
    if not site.checkout:
        milestone.warnings.append("there are no worktrees, so plans run one at a time and edit your own files")
    return Workflow(
        tasks,
        name=f"phase-{names[0]}" + f"-to-{names[-1]}" * (len(names) > 1),
        # Without worktrees, plans side by side would check each other's half-made edits.
        concurrency=site.config.concurrency if site.checkout else 1,
        source={"type": "phase", **msgspec.to_builtins(source)},
        warnings=[*dict.fromkeys(milestone.warnings)],
        locate=lambda at: str(site.root / files.get(str(at[1]) if len(at) > 1 else "", source.number)),
        after_session=partial(_after_session, str(site.root), source),
    )


def _as_earlier_run(milestone: Milestone, finished: Mapping[str, bool | str]) -> Workflow:
    source = milestone.source
    source.stages.append(stage := Stage(milestone.planning.phase(source.number).path, "verify", finished={**finished}))
    plans = milestone.plan_tasks(stage)
    tasks = [*plans.execute(as_earlier_run=True), *plans.verify_as_earlier_run(LAST_TASK)]
    earlier = sorted({commit for commit in stage.finished.values() if isinstance(commit, str)})
    milestone.warnings += plans.plans.warnings
    workflow = _workflow(milestone, [milestone.placed(task, earlier) for task in tasks])
    options = {"everything": source.everything, "setup": source.setup, "allow": source.allow}
    kept = {"type": "phase", "number": source.number, **options, "finished": stage.finished}
    return replace(workflow, source=kept, after_session=None)


def _after_session(root: str, source: Source, run: Run, options: Options) -> tuple[list[str], Workflow | None]:
    site = Site(Project(root))
    if run.status != "succeeded" and not site.is_linked:
        return [*run.notes, *_phases_left(source)], None
    delivery = Delivery(site, run.run, options.remote)
    delivery.move_notes_off_the_branch()
    notes: list[str] = []
    with Milestone(site, copy.deepcopy(source)) as milestone:
        if run.status == "succeeded":
            # Redoing a phase's work has withdrawn its record.
            for stage in milestone.source.stages[:-1]:
                notes += _record(milestone, stage, run, delivery)
            done = milestone.tasks()
            while _go_on(milestone, run, delivery, notes):
                if (tasks := milestone.tasks()) != done:
                    return notes, _workflow(milestone, tasks)
    return [*notes, *_where_it_is(run, delivery), *_phases_left(milestone.source)], None


def _go_on(milestone: Milestone, run: Run, delivery: Delivery, notes: list[str]) -> bool:
    """Take the last phase one step further, now that its tasks have succeeded. False when there is no step left."""
    source, tip = milestone.source, delivery.tip
    stage = source.stages[-1]
    if stage.step in ("plan", "review"):
        # After a review, the branch may have the person's own changes to the plans.
        if stage.is_planned_here:
            milestone.take_draft(stage.folder, tip)
        stage.note = note_to(run.tasks.get(f"review-{milestone.planning.at(stage.folder).number}"))
        (milestone.review if stage.step == "plan" else milestone.execute)(stage, tip)
        return True
    tasks = milestone.plan_tasks(stage)
    number = tasks.plans.phase.number
    if tasks.left:
        notes.append(f"Phase {number} has plans left ({', '.join(tasks.left)}). Run them: orchestrate phase {number}")
        return False
    had_tests = tasks.test_command
    if not (had_tests or stage.confirm):
        milestone.find_tests(stage, [tip])
    if stage.step == "execute" or tasks.test_command != had_tests:
        stage.step = "verify"
        return True
    if not stage.confirm and (checks := open_human_checks(tasks.plans.all, run.tasks.get(milestone.last_task(stage)))):
        stage.confirm = confirm_question(
            number, checks, f"To try the work: git switch --detach {tip[:12]}\n" * bool(tip)
        )
        return True
    notes += _record(milestone, stage, run, delivery)
    if not source.later:
        return False
    milestone.begin(source.later.pop(0), delivery.tip)
    return True


def _record(milestone: Milestone, stage: Stage, run: Run, delivery: Delivery) -> list[str]:
    tasks = milestone.plan_tasks(stage)
    return record(milestone.site, milestone.planning, tasks, run, milestone.last_task(stage), delivery)


def _where_it_is(run: Run, delivery: Delivery) -> list[str]:
    notes = [*run.notes]
    if delivery.branch and delivery.has_committed and not any(delivery.branch.name in note for note in notes):
        name = delivery.branch.name
        notes = [f"The run's work is on the branch {name}. To take it: git merge {name}"]
        notes += (note for note in run.notes if note != "No files were changed.")
    if delivery.branch and delivery.in_place:
        notes.append(f"Written in your own folder, since git does not hold them: {', '.join(delivery.in_place)}")
    return notes


def _phases_left(source: Source) -> list[str]:
    names = ", ".join(folder.rpartition("/")[2] for folder in source.later)
    return [f"Still to come in this run: {names}."] if names else []
