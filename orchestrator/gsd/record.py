"""Leaving behind a passed phase what GSD's own run leaves: its report, and the state files brought up to date."""

from datetime import datetime
from pathlib import PurePath

from msgspec.structs import replace

from orchestrator.core.tasks import Task
from orchestrator.git.command import Git
from orchestrator.git.superseded import trailers
from orchestrator.gsd import reports
from orchestrator.gsd.delivery import Delivery
from orchestrator.gsd.folders import Phase, Planning, says_passed
from orchestrator.gsd.plan_tasks import PlanTasks, as_passed
from orchestrator.gsd.plans import Plans
from orchestrator.gsd.roadmap import read_roadmap
from orchestrator.gsd.site import Site
from orchestrator.gsd.state_files import Completion, Position, complete_requirements, complete_roadmap, complete_state
from orchestrator.results.values import Run, TaskResult


def record_mark(phase: Phase) -> Task:
    """The commit is named as this task's would be, so later runs find it, and redoing the phase withdraws it."""
    return Task(f"record-{phase.number}", prompt=phase.path)


def record(site: Site, planning: Planning, tasks: PlanTasks, run: Run, last: str, delivery: Delivery) -> list[str]:
    """`last` is the name of the task that verified the phase. Returns what the user should be told."""
    phase, plans = tasks.plans.phase, tasks.plans.all
    path = phase.path_of(phase.verification_path)
    if reports.run_mark(run.run).strip() in (report := delivery.read(path) or ""):
        return [_outcome(phase, says_passed(report))]
    now, entry = datetime.now().astimezone(), planning.entry(phase)
    checked, confirmed = run.tasks.get(last), run.tasks.get(f"confirm-{phase.number}")
    unchecked = [
        name
        for name, plan in plans.items()
        if not (site.config.verifier or plan.human_checks or plan.by_hand or plan.checkpoints)
        and (not (tasks.test_command or plan.commands or plan.artifacts) or _did_nothing(run.tasks.get(name)))
    ]
    files = {
        summary: reports.summary(phase.folder.name, name, run.run, run.tasks.get(name))
        for name in plans
        if delivery.read(summary := phase.path_of(phase.summary_path(name))) is None
    }
    notes = [_outcome(phase, not unchecked)]
    if checked and checked.evidence and checked.evidence.ignored:
        notes.append(f"These tests fail, as they did before phase {phase.number}: {checked.evidence.ignored}.")
    if not unchecked:
        changed = _state_files(planning, phase, completion_of(site, planning, phase, now), delivery)
        notes += _uncommitted(site, [*changed])
        files |= changed
    title = f"Phase {phase.number}" + (f": {entry.name}" if entry else "")
    gates = [*map(as_passed, tasks.final_checks)]
    # GSD takes a report that is older than a summary for stale, so this is written last.
    files[path] = reports.verification(
        phase.folder.name, title, entry.goal if entry else "", run.run, now, checked, confirmed, gates, unchecked
    )
    mark = replace(record_mark(phase), needs=[*tasks.due, last])
    delivery.write(files, f"docs(phase-{phase.number}): complete phase execution\n\n{trailers(mark, run.run)}")
    return notes


def completion_of(site: Site, planning: Planning, phase: Phase, time: datetime) -> Completion:
    entry, plans = planning.entry(phase) or phase.as_entry, Plans(site, planning, phase).all
    requirements = [*entry.requirements, *(name for plan in plans.values() for name in plan.requirements)]
    return Completion(entry.number, [*plans], requirements, time)


def _did_nothing(result: TaskResult | None) -> bool:
    """Its gate passed without any work, and so says nothing of the plan."""
    if not result or result.verified:
        return False
    return all(".planning" in PurePath(path).parts for path in result.files or ())


def _outcome(phase: Phase, is_complete: bool) -> str:
    state = "is complete" if is_complete else "is not marked complete, since nothing has checked some of its work"
    return f"Phase {phase.number} {state}: see {phase.path_of(phase.verification_path)}."


def _state_files(planning: Planning, phase: Phase, done: Completion, delivery: Delivery) -> dict[str, str]:
    """The new text of those that change."""
    paths = phase.state_files
    roadmap, requirements, state = before = [delivery.read(path) or "" for path in paths]
    roadmap = complete_roadmap(roadmap, done)
    after = (
        roadmap,
        complete_requirements(requirements, done),
        complete_state(state, done, _position(planning, phase, roadmap, delivery)),
    )
    return {path: new for path, old, new in zip(paths, before, after, strict=True) if new != old}


def _position(planning: Planning, phase: Phase, roadmap: str, delivery: Delivery) -> Position:
    phases = {other.key: other for other in planning.beside(phase)}
    entries = read_roadmap(roadmap) or {key: other.as_entry for key, other in phases.items()}

    def has_passed(other: Phase | None) -> bool:
        report = other and delivery.read(other.path_of(other.verification_path))
        return other is phase or bool(report and says_passed(report))

    left = [entry for key, entry in entries.items() if not (entry.ticked or has_passed(phases.get(key)))]
    open_keys = {entry.key for entry in left}
    counts = {key: len(other.plans) for key, other in phases.items() if key in entries}
    finished = sum(
        sum(phases[key].outcome(name) == "done" for name in phases[key].plans) if key in open_keys else count
        for key, count in counts.items()
    )
    return Position(next(iter(left), None), len(entries), len(entries) - len(left), sum(counts.values()), finished)


def _uncommitted(site: Site, paths: list[str]) -> list[str]:
    names = Git(site.root).ask("diff", "--name-only", "HEAD", "--", *paths) if site.checkout and paths else None
    return [f"Commit your own changes to {', '.join(names.splitlines())} before you merge."] if names else []
