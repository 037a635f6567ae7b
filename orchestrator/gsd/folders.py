"""Finding phases, plans and summaries under `.planning/`, by ids as people type them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from orchestrator.core.errors import InputError
from orchestrator.gsd.plan_file import MAX_PLAN_SIZE, front_matter, word
from orchestrator.gsd.roadmap import Entry, Key, is_backlog, key_of, read_roadmap
from orchestrator.workflow.documents import read_text

MAX_STATE_SIZE = 2**22

# In order of preference: an archived milestone has phases with the same numbers as today's.
_PHASE_FOLDERS = ("phases/*/", "workstreams/*/phases/*/", "milestones/*-phases/*/")
_FILE = re.compile(r"(?:(.+)-)?(plan|summary)\.md|(plan|summary)-(\d.*)\.md", re.IGNORECASE)
# As in `02-01-refunds`, the first phase of the second milestone.
_IN_A_MILESTONE = re.compile(r"(?:[A-Za-z]\w*-)?\d+-\d\d(?:\.\d+)*(?=-|$)")
_NOT_A_PLAN = re.compile(r"(?:-outline|-review|\.pre-bounce)\.md$", re.IGNORECASE)


def _parts(name: str) -> list[str]:
    """An id without its letter case and leading zeros, so that `3` is `03` and yet `3.1` is not `3.10`."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", name.strip().lower()).split("-")


def _in_order(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(9), path.name.lower())


def says_passed(report: str) -> bool:
    return word(front_matter(report.replace("\r\n", "\n")[:MAX_PLAN_SIZE])[0].get("status")) == "passed"


class Phase:
    """A folder of plans. `plans` maps each id to its file, in file order.

    `path` is the folder's place in the project. `folder` may be a copy, or not exist yet.
    """

    def __init__(self, folder: Path, path: str = "") -> None:
        self.folder, self.path = folder, path
        parts = _parts(folder.name)
        coded = len(parts) > 1 and not parts[0][:1].isdigit() and parts[1][:1].isdigit()
        self.token = "-".join(folder.name.split("-")[: 1 + coded])
        # The ways to refer to the phase, longest first.
        self.spellings = [parts, parts[: 1 + coded], parts[coded : 1 + coded]]
        self.number = self.token
        if (longer := _IN_A_MILESTONE.match(folder.name)) and not any(
            re.fullmatch(rf"(?i){re.escape(self.token)}-\d+[a-z]?(-\D.*)?-plan\.md", file.name)
            for file in folder.glob("*")
        ):
            self.number = longer[0]
            self.spellings[1:1] = [parts[: 2 + coded], parts[coded : 2 + coded]]

    @property
    def key(self) -> Key:
        return key_of(self.number)

    @property
    def home(self) -> str:
        """The folder that has the phase's ROADMAP.md and STATE.md, unless the phase is archived."""
        return self.path.rpartition("/")[0].removesuffix("/phases")

    @property
    def state_files(self) -> list[str]:
        return [f"{self.home}/{name}.md" for name in ("ROADMAP", "REQUIREMENTS", "STATE")]

    def path_of(self, file: Path) -> str:
        return f"{self.path}/{file.relative_to(self.folder)}"

    @property
    def verification_path(self) -> Path:
        found = sorted(self.folder.glob("*VERIFICATION.md"), key=lambda path: len(path.name))
        own = (path for path in found if path.name == "VERIFICATION.md" or key_of(path.name) == self.key)
        return next(own, self.folder / f"{self.number}-VERIFICATION.md")

    @property
    def has_passed(self) -> bool:
        report = self.verification_path
        return report.is_file() and says_passed(report.read_text("utf-8-sig", "replace"))

    @property
    def as_entry(self) -> Entry:
        """For a project with no roadmap."""
        return Entry(self.number, self.folder.name.removeprefix(self.number).replace("-", " ").strip())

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
        """What the plan's summary says: `done`, `halted`, `blocked` or `failed`. None if it has none."""
        if plan not in self._summaries:
            return None
        text = read_text(self._summaries[plan], MAX_PLAN_SIZE)
        if (status := word(front_matter(text)[0].get("status"))) in ("halted", "blocked"):
            return status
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


def _folder_name(entry: Entry, project_code: str) -> str:
    number = re.sub(r"(?<![\d.])\d(?!\d)", r"0\g<0>", entry.number)
    code = re.sub(r"\W", "", project_code) if number[0].isdigit() else ""
    slug = re.sub(r"[^a-z0-9]+", "-", entry.name.lower())[:60].strip("-")
    return "-".join(filter(None, (code, number, slug or "phase")))


def _is_among(phase: Phase, named: str, phases: Sequence[Phase]) -> bool:
    """`named` is a number or a range. `1-3` is a range too, unless a phase has that number."""
    is_number = any(other.key == key_of(named) for other in phases)
    ends = [named] if is_number and "~" not in named else re.split(r"~|(?<=\d)-", named)
    return key_of(ends[0]) <= phase.key <= key_of(ends[-1])


class Planning:
    """A project's `.planning/` folder. A phase that only a roadmap has gets the folder that GSD would give it."""

    def __init__(self, folder: Path, project_code: str = "") -> None:
        if not folder.is_dir():
            raise InputError(f"there is no {folder}. Run this in a project that GSD has planned.")
        self._folder = folder
        self._roadmaps: dict[str, dict[Key, Entry]] = {}
        self._groups = [
            [Phase(path, str(path.relative_to(folder.parent))) for path in sorted(folder.glob(each), key=_in_order)]
            for each in _PHASE_FOLDERS
        ]
        for group, homes in zip(self._groups, ([folder], sorted(folder.glob("workstreams/*/"))), strict=False):
            for home in (str(each.relative_to(folder.parent)) for each in homes):
                known = {phase.key for phase in group if phase.home == home}
                for entry in self.roadmap(home).values():
                    if entry.key not in known and not entry.ticked:
                        path = f"{home}/phases/{_folder_name(entry, project_code)}"
                        group.append(Phase(folder.parent / path, path))

    def roadmap(self, home: str) -> dict[Key, Entry]:
        if home not in self._roadmaps:
            path = self._folder.parent / home / "ROADMAP.md"
            # Only its phases are read, so a stray byte in its prose stops nothing.
            is_readable = path.is_file() and path.stat().st_size <= MAX_STATE_SIZE
            if path.is_file() and not is_readable:
                raise InputError(f"{path} is too large: the limit is {MAX_STATE_SIZE:,} bytes.")
            self._roadmaps[home] = read_roadmap(path.read_text("utf-8-sig", "replace")) if is_readable else {}
        return self._roadmaps[home]

    def entry(self, phase: Phase) -> Entry | None:
        return self.roadmap(phase.home).get(phase.key)

    def beside(self, phase: Phase) -> list[Phase]:
        """The phases of the same roadmap, in order."""
        found = (other for group in self._groups for other in group if other.home == phase.home)
        return sorted((other for other in found if not is_backlog(other.key)), key=lambda other: other.key)

    def prerequisites(self, phase: Phase) -> list[Phase]:
        """The phases that it depends on, directly or not. Where the roadmap does not say, that is the one before."""
        phases = self.beside(phase)
        found, waiting = {phase.path: phase}, [phase]
        while waiting:
            entry = self.entry(later := waiting.pop())
            if entry and entry.depends_on is not None:
                direct = [other for other in phases for named in entry.depends_on if _is_among(other, named, phases)]
            else:
                direct = [other for other in phases if other.key < later.key][-1:]
            waiting += (found.setdefault(other.path, other) for other in direct if other.path not in found)
        return [other for other in phases if other.path in found and other is not phase]

    def in_order_of_need(self, phases: Sequence[Phase]) -> list[Phase]:
        """By number, except that a phase comes after a higher one that the roadmap makes it depend on."""
        before = {phase.path: self.prerequisites(phase) for phase in phases}
        ordered: list[Phase] = []
        while left := [phase for phase in phases if phase not in ordered]:
            ordered.append(next((phase for phase in left if set(left).isdisjoint(before[phase.path])), left[0]))
        return ordered

    def at(self, path: str) -> Phase:
        """The phase with this `path`, which is taken to have no plans if it is not there."""
        phases = (phase for group in self._groups for phase in group if phase.path == path)
        return next(phases, None) or Phase(self._folder.parent / path, path)

    def stand_in(self, copy: Phase) -> None:
        """Use a copy of a phase's folder from now on."""
        group = self._groups["/workstreams/" in copy.path]
        group[:] = [*(phase for phase in group if phase.path != copy.path), copy]

    def phase(self, number: str) -> Phase:
        """The phase with this number, folder name or path."""
        for group in self._groups:
            found = [p for p in group if _parts(number) in p.spellings or ("/" in number and self._is(p, number))]
            if len(found) > 1:
                folders = ", ".join(phase.path for phase in found)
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
        beside = [phase for phase in phases if phase.home == within.home]
        for group in (beside, *self._groups) if "-" in reference else ():
            if found := [(phase, plan) for phase in group for plan in phase.matching(reference, bare=False)]:
                return found
        return []

    def _is(self, phase: Phase, path: str) -> bool:
        return (self._folder.parent / phase.path).resolve() in (
            Path(path).resolve(),
            (self._folder.parent / path).resolve(),
        )
