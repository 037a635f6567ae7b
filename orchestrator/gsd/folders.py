"""Finding phases, plans and summaries under `.planning/`, by ids as people type them."""

import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from orchestrator.core.errors import InputError
from orchestrator.gsd.plan_file import MAX_PLAN_SIZE, front_matter, word
from orchestrator.workflow.documents import read_text

# In order of preference: an archived milestone has phases with the same numbers as today's.
_PHASE_FOLDERS = ("phases/*/", "workstreams/*/phases/*/", "milestones/*-phases/*/")
_FILE = re.compile(r"(?:(.+)-)?(plan|summary)\.md|(plan|summary)-(\d.*)\.md", re.IGNORECASE)
_NOT_A_PLAN = re.compile(r"(?:-outline|-review|\.pre-bounce)\.md$", re.IGNORECASE)


def _parts(name: str) -> list[str]:
    """An id without its letter case and leading zeros, so that `3` is `03` and yet `3.1` is not `3.10`."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", name.strip().lower()).split("-")


def _in_order(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(9), path.name.lower())


class Phase:
    """A folder of plans. `plans` maps each id to its file, in file order."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        parts = _parts(folder.name)
        coded = len(parts) > 1 and not parts[0][:1].isdigit() and parts[1][:1].isdigit()
        self.token = "-".join(folder.name.split("-")[: 1 + coded])
        # The ways to refer to the phase, longest first.
        self.spellings = [parts, parts[: 1 + coded], parts[coded : 1 + coded]]

    @cached_property
    def plans(self) -> dict[str, Path]:
        return self._files("plan")

    def matching(self, reference: str, bare: bool) -> list[str]:
        """The plans that a reference can mean: by full id, then by phase and number, then by a `bare` number."""
        parts = _parts(reference)
        rest = self._after_phase(parts)
        if reference in self.plans:
            return [reference]
        if found := self._index.get(("id", *parts)):
            return found
        if rest := rest or (parts if bare else None):
            with_slug = self._index.get(("rest", *rest))
            return with_slug or (self._index.get(("number", rest[0]), []) if rest != parts or len(parts) == 1 else [])
        return []

    def summary_path(self, plan: str) -> Path:
        """Where the plan's summary is, or would be."""
        name = re.sub(r"(?i)^plan(?=-\d)|plan(?=\.md$)", "SUMMARY", self.plans[plan].name, count=1)
        return self._summaries.get(plan) or self.plans[plan].with_name(name)

    def outcome(self, plan: str) -> str | None:
        """What the plan's summary says: `done`, `halted` or `failed`. None if it has none."""
        if plan not in self._summaries:
            return None
        text = read_text(self._summaries[plan], MAX_PLAN_SIZE)
        if word(front_matter(text)[0].get("status")) == "halted":
            return "halted"
        return "failed" if re.search(r"(?im)^[#* ]{0,9}Self-Check[:* ]{1,9}FAILED", text) else "done"

    @cached_property
    def _summaries(self) -> dict[str, Path]:
        found: dict[str, Path] = {}
        for name, path in self._files("summary").items():
            plans = self.matching(name, bare=False)
            if len(plans) == 1 and (plans[0] == name or plans[0] not in found):
                found[plans[0]] = path
        return found

    @cached_property
    def _index(self) -> dict[tuple[str, ...], list[str]]:
        index = defaultdict(list)
        for plan in self.plans:
            parts = _parts(plan)
            rest = self._after_phase(parts) or parts
            for key in (("id", *parts), ("rest", *rest), ("number", rest[0])):
                index[key].append(plan)
        return index

    def _after_phase(self, parts: list[str]) -> list[str] | None:
        return next((parts[len(s) :] for s in self.spellings if parts[: len(s)] == s and len(parts) > len(s)), None)

    def _files(self, kind: str) -> dict[str, Path]:
        found: dict[str, Path] = {}
        for path in sorted((*self.folder.glob("*"), *self.folder.glob("plans/*")), key=_in_order):
            match = _FILE.fullmatch(path.name)
            hidden = path.name.startswith(".") or _NOT_A_PLAN.search(path.name)
            if match and (match[2] or match[3]).lower() == kind and not hidden:
                name = match[1] or "-".join(filter(None, (self.token, match[4])))
                if found.setdefault(name, path) != path and kind == "plan":
                    raise InputError(f"{found[name]} and {path} are both the plan {name}. Rename one.")
        return found


class Planning:
    """A project's `.planning/` folder."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise InputError(f"there is no {folder}. Run this in a project that GSD has planned.")
        self._folder = folder
        self._groups = [[Phase(path) for path in sorted(folder.glob(each), key=_in_order)] for each in _PHASE_FOLDERS]

    def phase(self, number: str) -> Phase:
        """The phase with this number, folder name or path."""
        for group in self._groups:
            found = [p for p in group if _parts(number) in p.spellings or ("/" in number and self._is(p, number))]
            if len(found) > 1:
                folders = ", ".join(str(phase.folder.relative_to(self._folder.parent)) for phase in found)
                raise InputError(f"phase {number} could be {folders}. Give the folder's path in place of the number.")
            if found:
                return found[0]
        known = ", ".join(phase.folder.name for group in self._groups[:2] for phase in group)
        raise InputError(f"there is no phase {number} in {self._folder}." + (known and f" The phases are {known}."))

    def resolve(self, reference: str, within: Phase) -> list[tuple[Phase, str]]:
        """The plans that a dependency can mean, in the nearest place that has any."""
        reference = re.sub(r"(?i)^plan[ -]+|-plan(\.md)?$", "", reference.rpartition("/")[2])
        if plans := within.matching(reference, bare=True):
            return [(within, plan) for plan in plans]
        phases = [phase for group in self._groups for phase in group]
        beside = [phase for phase in phases if phase.folder.parent == within.folder.parent]
        for group in (beside, *self._groups) if "-" in reference else ():
            if found := [(phase, plan) for phase in group for plan in phase.matching(reference, bare=False)]:
                return found
        return []

    def _is(self, phase: Phase, path: str) -> bool:
        return phase.folder.resolve() in (Path(path).resolve(), (self._folder.parent / path).resolve())
