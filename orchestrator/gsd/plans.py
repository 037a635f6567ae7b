"""A phase's plans, read and checked against each other and against the project."""

import re
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.gsd.folders import Phase, Planning
from orchestrator.gsd.places import Exists, missing_folders, stray_paths
from orchestrator.gsd.plan_file import Plan, read_plan
from orchestrator.gsd.script import MAX_SCRIPT_SIZE, NotAScriptError, parse_script
from orchestrator.gsd.site import IN_PLACE, Site
from orchestrator.project.links import link_error

_FIRST_PROGRAM = re.compile(r"(?:cd \S+ *&&\s*)?(?:\w+=[\w./:-]* +)*+(\w[\w.+-]*+)(?:$| (?!\())")


class Plans:
    """`all` has those that are not superseded. Each error and warning names its file."""

    def __init__(self, site: Site, planning: Planning, phase: Phase) -> None:
        self.phase = phase
        self.warnings: list[str] = []
        self._site, self._planning = site, planning
        for path in phase.plans.values():
            if path.is_relative_to(site.root) and not site.project.owns(path):
                raise link_error(path, "Put a copy of the plan in place of the link.")
        self.all = {name: plan for name, path in phase.plans.items() if not (plan := read_plan(path)).superseded}

    def path(self, name: str) -> str:
        return self.phase.path_of(self.phase.plans[name])

    def warn(self, name: str, warning: str) -> None:
        self.warnings.append(f"{self.path(name)}: {warning}")

    def needs(self, name: str, due: Mapping[str, Plan], is_finished: Callable[[Phase, str], bool]) -> list[str]:
        """The `due` plans that a plan depends on. Any other that it depends on must be finished."""
        needs, plans = [], self.all
        for reference in plans[name].depends_on:
            fault = f"{self.path(name)}: it depends on '{reference}', which"
            found = self._planning.resolve(reference, self.phase)
            if not found:
                raise InputError(f"{fault} is no plan.{did_you_mean(reference, plans)}")
            if len(found) > 1:
                choices = " or ".join(phase.path_of(phase.plans[plan]) for phase, plan in found)
                raise InputError(f"{fault} could be {choices}. Give the full id.")
            phase, plan = found[0]
            if phase is self.phase and plan in due:
                needs.append(plan)
                waves = plans[name].wave, plans[plan].wave
                if waves[0] is not None and waves[1] is not None and waves[0] <= waves[1]:
                    self.warn(name, f"it is in wave {waves[0]}, and still waits for {plan}, which it depends on")
            elif phase is self.phase and plan not in plans and phase.outcome(plan) != "done":
                raise InputError(f"{fault} is superseded. Name the plan that replaced it.")
            elif not is_finished(phase, plan):
                raise InputError(f"{fault} is not finished. Run `orchestrate phase {phase.number}` first.")
        return [*dict.fromkeys(needs)]

    def order_of_all(self) -> dict[str, list[str]]:
        """What each plan depends on within the phase, finished or not. What cannot be resolved is passed over."""
        found = {
            name: (self._planning.resolve(each, self.phase) for each in plan.depends_on)
            for name, plan in self.all.items()
        }
        return {
            name: [plan for each in references for phase, plan in each[:1] if phase is self.phase and plan in self.all]
            for name, references in found.items()
        }

    def refuse_faults(self, name: str, elsewhere: Sequence[str], exists: Exists) -> None:
        """Raise `InputError` for a plan whose gate no work could rightly pass."""
        plan = self.all[name]
        for _, fault in self._faults(name, elsewhere, exists):
            raise InputError(f"{self.path(name)}: {fault}")
        for path in (*plan.files_modified, *(artifact.path for artifact in plan.artifacts)):
            if folder := self._site.inner_repository(path):
                raise InputError(
                    f"{self.path(name)}: {path} is in {folder}, a repository of its own, so a run's branch could not "
                    f"hold the work. {IN_PLACE}"
                )

    def without_faults(self, name: str, elsewhere: Sequence[str], exists: Exists, has_setup: bool) -> Plan:
        """A finished plan, less what cannot be checked here."""
        plan, faults = self.all[name], dict(self._faults(name, elsewhere, exists))
        for command in () if has_setup else plan.commands:
            if program := _missing_program(command):
                faults.setdefault(command, f"{program} is not installed")
        for fault in faults.values():
            self.warn(name, f"a part of its gate is not run again: {fault}")
        commands = [command for command in plan.commands if command not in faults]
        return replace(plan, commands=commands, artifacts=[each for each in plan.artifacts if each.path not in faults])

    def _faults(self, name: str, elsewhere: Sequence[str], exists: Exists) -> Iterator[tuple[str, str]]:
        """Each command or artifact that cannot test the task's tree, with why."""
        plan, root = self.all[name], self._site.checkout or self._site.root
        advice = "Give the path from the project's root."
        for command in plan.commands:
            if fault := _syntax_fault(command):
                yield command, fault
            for folder in missing_folders(command, self._site.root, elsewhere, exists, self.all.values()):
                yield command, f"a command changes to {folder}, which is not there and which no plan makes. {advice}"
        for text, path, is_fault in stray_paths(plan, root, elsewhere):
            kind = "a command" if text in plan.commands else "an artifact"
            if is_fault:
                yield text, f"{kind} names {path}, so it would not test the task's work. {advice}"
            else:
                self.warn(name, f"{kind} names {path}, in a home folder: it may check the wrong tree, or none")


def _missing_program(command: str) -> str | None:
    """The program that a command starts with, if this machine lacks it."""
    first = _FIRST_PROGRAM.match(command)
    if not first or "||" in command or shutil.which(first[1]):
        return None
    is_built_in = not subprocess.run(["bash", "-c", 'command -v -- "$0"', first[1]], capture_output=True).returncode
    return None if is_built_in else first[1]


def _syntax_fault(command: str) -> str | None:
    if len(command) > MAX_SCRIPT_SIZE:
        return f"a command is over {MAX_SCRIPT_SIZE:,} characters long. Put it in a script of the project."
    try:
        parse_script(command)
    except NotAScriptError:
        # With -n, bash reads the script and runs none of it.
        read = subprocess.run(["bash", "-O", "extglob", "-n"], input=command.encode(), capture_output=True)
        if read.returncode:
            said = read.stderr.decode(errors="replace").partition("\n")[0]
            return f"`{command[:80]}` is not a shell command ({said}). Mend it, or make it a <human-check>."
    return None
