"""The task that plans a phase, and reading its plans as a run would before a checker agent is paid to."""

from collections.abc import Iterator
from pathlib import Path

from orchestrator.checks.shell import mentions_of
from orchestrator.core.calls import Call
from orchestrator.core.errors import InputError
from orchestrator.core.extensions import Extension
from orchestrator.core.findings import Finding, one_line
from orchestrator.core.tasks import Check, Task
from orchestrator.git.command import Git
from orchestrator.git.ignored import CACHES, is_code
from orchestrator.gsd.folders import Phase, Planning
from orchestrator.gsd.order import implied_needs, in_order
from orchestrator.gsd.plans import Plans
from orchestrator.gsd.prompts import phase_prompts
from orchestrator.gsd.roadmap import requirements_in
from orchestrator.gsd.site import Site
from orchestrator.project.root import Project


def planner_task(phase: Phase, checked: bool) -> Task:
    prompts = phase_prompts()
    prompt = prompts.plan.format(number=phase.number, name=phase.folder.name, folder=phase.path, home=phase.home)
    checks = [Check(files=[f"{phase.path}/*PLAN.md"])]
    checks += [Check(agent=prompts.plan_checker, prompt=prompts.check_plan)] * checked
    return Task(f"plan-{phase.number}", prompts.planner, prompt, checks=checks, extras={"planning": phase.path})


def faults_in_plans(root: Path, path: str) -> Iterator[str]:
    site, planning = Site(Project(root)), Planning(root / ".planning")
    plans = Plans(site, planning, phase := planning.at(path))
    if not plans.all:
        yield f"{path} holds no plan. A plan's file is named like {phase.number}-01-PLAN.md."
    for name, plan in plans.all.items():
        if not plan.has_front_matter:
            yield f"{plans.path(name)} has no front matter."
        if not plan.commands and not plan.checkpoints:
            yield f"{plans.path(name)} has no <automated> command within a <verify>, so nothing could check its work."
        if mentions_of(root).search(plan.text):
            yield f"{plans.path(name)} names your working folder, which will be gone. Give paths from its root."
        if phase.outcome(name):
            yield f"{plans.path(name)} has a summary. Delete it: the plan has not been carried out."
        yield from (f"{plans.path(name)}: {warning}." for warning in plan.warnings if "never closed" in warning)
        plans.refuse_faults(name, (), site.exists_in(()))
    # A plan of an earlier phase need not have a summary yet.
    written = {name: plans.needs(name, plans.all, lambda other, _: other.key < phase.key) for name in plans.all}
    in_order(implied_needs(plans.all, written), phase.plans)
    entry, covered = planning.entry(phase), requirements_in(" ".join(p.text for p in plans.all.values()))
    if plans.all and entry and (missing := [name for name in entry.requirements if name not in covered]):
        yield f"No plan covers {', '.join(missing)}, which the roadmap gives this phase."


def _new_code(root: Path, checkout: Path) -> list[str]:
    """The task's `protected` keeps the old files as they are, but allows new ones."""
    others = ("--others", "--exclude-standard", "--full-name", *(f"--exclude={name}" for name in (*CACHES, ".*")))
    names = (Git(root).ask("ls-files", "-z", *others) or "").split("\0")
    return [name for name in names if is_code(name) and not (checkout / name).exists()]


class NewPlans(Extension):
    """A task's extra is the folder of the phase that it plans."""

    def review(self, path: str, call: Call, /) -> Finding | None:
        root, faults = Path(call.cwd or ".").resolve(), list[str]()
        try:
            faults += faults_in_plans(root, path)
        except InputError as error:
            faults.append(str(error).replace(f"{root}/", ""))
        if (checkout := (call.env or {}).get("ORCHESTRATOR_CHECKOUT")) and (code := _new_code(root, Path(checkout))):
            faults.append(f"A planner carries nothing out. Delete {', '.join(code[:20])}.")
        if not faults:
            return None
        return Finding("FLAG", one_line(faults[0]), "\n- ".join(("These plans cannot be run:", *faults)))


EXTENSION = NewPlans()
