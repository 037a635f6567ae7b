"""The edit that gives a workflow a recommended ladder and thresholds: in words, and made in its file."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import msgspec
import yaml
from msgspec import Struct

from orchestrator.core.errors import InputError
from orchestrator.core.tasks import SIGNALS, Rung, Task
from orchestrator.project.gsd_config import replace_text
from orchestrator.project.links import link_error
from orchestrator.project.root import Project
from orchestrator.results.ledger import batch_or_task
from orchestrator.tuning.apply import Applied, Change, obstacle
from orchestrator.tuning.effects import effects
from orchestrator.tuning.estimates import named
from orchestrator.tuning.known import known_in
from orchestrator.tuning.replay import Score
from orchestrator.tuning.tuned_task import rungs_of, thresholds_of, tuned_task
from orchestrator.tuning.yaml_edit import YamlText, flow
from orchestrator.workflow.documents import parse_yaml
from orchestrator.workflow.load import load_workflow


class WorkflowEdit(Struct, frozen=True):
    """`tasks` are those of the file at `path` that were tuned. With no file, it can only be described."""

    chosen: Score
    path: str | None = None
    tasks: Sequence[Task] = ()

    @classmethod
    def find(cls, project: Project, chosen: Score, path: str | None, names: Collection[str]) -> "WorkflowEdit":
        """`names` are those in the table. If the file has none of them, it must have one task alone."""
        if path is None:
            return cls(chosen)
        tasks, wanted = load_workflow(path, {}, project.root).tasks, set(map(batch_or_task, names))
        tuned = [task for task in tasks if task.name in wanted]
        if not tuned and len(tasks) > 1:
            raise InputError(f"{path} has none of the table's tasks. Name its rows TASK[0], TASK[1] and so on.")
        return cls(chosen, path, tuned or tasks)

    def describe(self) -> str:
        tasks = self.tasks or [Task("")]
        where = f"{named(task.name for task in tasks)} in {self.path}" if self.path else "the task"
        lines = [f"On {where}, write:", f"  ladder: {flow(_written(tuned_task(tasks[0], self.chosen).ladder))}"]
        if thresholds := thresholds_of(self.chosen):
            kept = any(check.kind not in SIGNALS for task in tasks for check in task.checks)
            lines += [f"  checks:{'  # after those that it has' * kept}", f"    - confidence: {flow(thresholds)}"]
        kinds = {check.kind for task in tasks for check in task.checks}
        gone = [f"the `{kind}` check that it has now" for kind in SIGNALS if kind in kinds]
        gone += ["`match_top`"] * any(task.match_top is not None for task in tasks)
        return "\n".join([*lines, f"Remove {' and '.join(gone)}."] if gone else lines)

    def apply(self, project: Project) -> Applied:
        if self.path is None:
            return Applied(edits=["the table names no workflow. Give --workflow FILE, or make the edit yourself."])
        file = Path(project.root, self.path)
        if not project.owns(file):
            raise link_error(file, "Nothing was written. Make the edit yourself.")
        try:
            before = file.read_bytes().decode()
            after, changes = self._edited(before)
            if after is None:
                shared = "shares its keys with others through a YAML anchor, or is laid out in an unusual way"
                return Applied(edits=[f"{named(task.name for task in self.tasks)} {shared}. Make the edit yourself."])
            if changes:
                replace_text(Path(os.path.realpath(file)), after)
        except OSError as error:
            raise InputError(f"{self.path}: cannot be written: {error.strerror}.") from None
        return Applied(changes, self.obstacles(project))

    def obstacles(self, project: Project) -> list[str]:
        """What would keep the edited tasks from climbing their ladder."""
        if self.path is None:
            return []
        known = known_in(Path(self.path), load_workflow(self.path, {}, project.root))
        known = known._replace(tasks=[tuned_task(task, self.chosen) for task in self.tasks], checkers=[])
        found = ((one, obstacle(one, len(self.chosen.ladder) - 1)) for one in effects(project, [known], ()))
        return [f"to get these figures on {named([one.task.name])}, make the edit{why}." for one, why in found if why]

    def _edited(self, text: str) -> tuple[str | None, list[Change]]:
        """The new text, unless reading it back gives anything but the old document with these tasks changed."""
        document, changes = YamlText(text), []
        # `data` is a copy in which aliases no longer share their values.
        wanted = parse_yaml(text.removeprefix("\ufeff"), "").data
        try:
            for task in self.tasks:
                entry = wanted["tasks"][task.name]
                old = dict(entry)
                _edit(document, entry, task, self.chosen)
                keys = (key for key in ("ladder", "checks", "match_top") if old.get(key) != entry.get(key))
                changes += [Change(f"tasks.{task.name}.{key}", old.get(key), entry.get(key)) for key in keys]
            same = parse_yaml(document.text.removeprefix("\ufeff"), "").data == wanted
        except (LookupError, ValueError, InputError, yaml.YAMLError):
            same = False
        return document.text if same else None, changes


def _edit(document: YamlText, entry: dict[str, Any], task: Task, chosen: Score) -> None:
    """Make the same changes to a task's text and to its data."""
    here = ("tasks", task.name)

    def change(key: str, keep: list[int], added: list[Any]) -> None:
        """Entries that stay are left as they were written, with their comments."""
        old = entry.get(key) or []
        listed, old = isinstance(old, list), old if isinstance(old, list) else [old]
        if (new := [*(old[at] for at in keep), *added]) == old:
            return
        entry[key] = new
        if not new:
            del entry[key]
            document.remove((*here, key))
        elif listed and document.is_spelt_out((*here, key)):
            for value in added:
                document.add((*here, key), value)
            for at in sorted(set(range(len(old))).difference(keep), reverse=True):
                document.remove((*here, key, at))
        else:
            document.put(here, key, new)

    own, rungs = list(task.ladder or ()), rungs_of(task, chosen)
    keep = [own.index(rung) for rung in rungs if rung in own]
    in_place = len(keep) == len(rungs) and keep == sorted(keep)
    change("ladder", keep if in_place else [], [] if in_place else _written(rungs))
    thresholds = thresholds_of(chosen)
    keep = [at for at, check in enumerate(task.checks) if check.kind not in SIGNALS]
    change("checks", keep, [{"confidence": thresholds}] if thresholds else [])
    if "match_top" in entry:
        del entry["match_top"]
        document.remove((*here, "match_top"))


def _written(rungs: Sequence[Rung] | None) -> list[Any]:
    return [rung.model if rung == Rung(rung.model) else msgspec.to_builtins(rung) for rung in rungs or ()]
