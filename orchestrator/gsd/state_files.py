"""Marking a phase complete in ROADMAP.md, REQUIREMENTS.md and STATE.md, as GSD's `phase complete` does.

The files are the user's. Only values that are there already change: no line is added, moved or respaced.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime

from msgspec import Struct

from orchestrator.gsd.roadmap import BULLET, NUMBER, Entry, current, key_of, read_roadmap

# The bounds of a piece of text, and what to put there.
_Edit = tuple[int, int, str]
_CELL = re.compile(r"(?<=\|)(?:\\.|[^|\\\r\n])*+(?=\|)")
_FRONT_MATTER = re.compile(r"\ufeff?\s*---[ \t]*\r?\n.*?^---", re.DOTALL | re.MULTILINE)
_OPEN = ("pending", "in progress", "gaps found", "not started", "planned")


class Completion(Struct, frozen=True):
    """`plans` are the ids of the phase's plans."""

    number: str
    plans: Sequence[str]
    requirements: Sequence[str]
    time: datetime

    @property
    def day(self) -> str:
        return self.time.date().isoformat()


class Position(Struct, frozen=True):
    """Where the milestone stands afterwards. `following` is None when no phase is left."""

    following: Entry | None
    phases: int
    phases_done: int
    plans: int
    plans_done: int


def complete_roadmap(text: str, done: Completion) -> str:
    seen, key, count = current(text), key_of(done.number), f"{len(done.plans)}/{len(done.plans)}"
    edits: list[_Edit] = []
    for bullet in BULLET.finditer(seen):
        if key_of(bullet[2]) == key and bullet[1] not in "xX":
            end = bullet.start(3) + len(bullet[3].rstrip())
            edits += ((*bullet.span(1), "x"), (end, end, f" (completed {done.day})"))
    for row in _rows(seen, "phase"):
        number = re.match(rf"(?i)\W*(?:Phase )?({NUMBER})", row["phase"][0])
        if number and key_of(number[1]) == key:
            for title, cell in row.items():
                if title.startswith("plans") and re.fullmatch(r"\s*(?:\d+ ?/ ?(?:\d+|\?|TBD)|TBD|[-—?]|)\s*", cell[0]):
                    edits.append(_filled(cell, count))
                elif title == "status":
                    edits.append(_filled(cell, "Complete"))
                elif title == "completed" and not re.search(r"\d{4}-\d\d-\d\d", cell[0]):
                    edits.append(_filled(cell, done.day))
    if entry := read_roadmap(text).get(key):
        counted = r"(?im)^\*\*Plans(?::\*\*|\*\*:)[ \t]*+(TBD|\d+(?:/\d+)? plans?(?: complete| executed)?)"
        edits += ((*found.span(1), f"{count} plans complete") for found in _within(entry, counted, seen))
        ids = {key_of(_numbered(plan)) for plan in done.plans}
        for box in _within(entry, r"(?m)^[ \t]*+[-*+][ \t]*+\[( )\][ \t*`\[]*+([\w.-]+)", seen):
            if _numbered(box[2]) and key_of(_numbered(box[2])) in ids:
                edits.append((*box.span(1), "x"))
    return _edited(text, edits)


def complete_requirements(text: str, done: Completion) -> str:
    """One whose row says something else than that it is open, such as Deferred, is left as it is."""
    seen, wanted = current(text), {name.upper() for name in done.requirements}
    edits: list[_Edit] = []
    held = set()
    for row in _rows(seen, "status"):
        name, status = next(iter(row.values()))[0].strip(" \t*`").upper(), row["status"]
        word = re.sub(r"[^a-z ]", "", status[0].lower()).strip()
        if name in wanted and word in _OPEN:
            edits.append(_filled(status, "Complete"))
        elif not word.startswith("complete"):
            held.add(name)
    for box in re.finditer(r"(?m)^[ \t]*+[-*+][ \t]*+\[( )\][ \t*`]*+([\w-]+(?:\.\d+)*)", seen):
        if box[2].upper() in wanted and box[2].upper() not in held:
            edits.append((*box.span(1), "x"))
    return _edited(text, edits)


def complete_state(text: str, done: Completion, at: Position) -> str:
    following, percent = at.following, round(100 * at.phases_done / (at.phases or 1))
    activity = f"Phase {done.number} complete" + (f", transitioned to Phase {following.number}" if following else "")
    stopped = f"Phase {done.number} complete" + (
        f", ready to plan Phase {following.number}" if following else " — all phases complete"
    )
    front: dict[str, str | int] = {
        "status": "planning" if following else "completed",
        "current_plan": "Not started",
        "stopped_at": stopped,
        "last_updated": done.time.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.000Z"),
        "last_activity": done.day,
        "last_activity_desc": activity,
        "total_phases": at.phases,
        "completed_phases": at.phases_done,
        "total_plans": at.plans,
        "completed_plans": at.plans_done,
        "percent": percent,
    }
    fields: dict[str, Callable[[str], str]] = {
        "(?:Current )?Plan": lambda _: "Not started",
        "Status": lambda _: "Ready to plan" if following else "All phases complete",
        "Last activity": lambda old: done.day if re.fullmatch(r"[\d-]+", old) else f"{done.day} — {activity}",
        "Last activity description": lambda _: activity,
        "Stopped at": lambda _: stopped,
        "Progress": lambda old: _progress(old, percent, at),
        "Completed phases": lambda old: re.sub(r"^\d+", str(at.phases_done), old),
        "Total plans completed": lambda old: re.sub(r"^\d+", str(at.plans_done), old),
    }
    if following:
        front |= {"current_phase": following.number, "current_phase_name": following.name}
        fields["(?:Current )?Phase"] = lambda old: _phase(old, following)
        fields["Current phase name"] = lambda _: following.name
        fields["Current focus"] = lambda old: (
            f"Phase {following.number} — {following.name}" if re.match(r"(?i)phase \d", old) else old
        )
    else:
        front["current_phase"] = done.number
        fields["(?:Current )?Phase"] = lambda old: re.sub(
            NUMBER, lambda was: was[0] if key_of(was[0]) == key_of(done.number) else done.number, old, count=1
        )
    seen = current(text)
    body = header.end() if (header := _FRONT_MATTER.match(seen)) else 0
    edits = [*_front_matter_edits(seen, body, front)]
    section = re.compile(r"(?im)^#+ *Current Position").search(seen, body)
    for name, new in fields.items():
        label = rf"(?im)^(?:[-*] )?(?:\*\*)?{name}(?::\*\*|\*\*:|:)[ \t]*+([^\r\n]*[^\s])"
        field = re.compile(rf"{label}|^\|[ *]*+{name}[ *]*+\| *+([^|\r\n]*[^|\s]) *\|[ \t]*\r?$")
        if found := (section and field.search(seen, section.end())) or field.search(seen, body):
            group = found.lastindex or 1
            edits.append((*found.span(group), new(text[slice(*found.span(group))])))
    return _edited(text, edits)


def _front_matter_edits(text: str, end: int, values: dict[str, str | int]) -> Iterator[_Edit]:
    line = re.compile(r"""(?m)^([ \t]*+)(\w+):[ \t]++("[^\r\n]*"|'[^\r\n]*'|[^\s#|>"'](?:[^\r\n#]*[^\s#])?)""")
    for found in line.finditer(text, 0, end):
        value, indent = values.get(found[2]), found[1]
        # Only the counts are nested, and a value that goes on in the next line is left whole.
        goes_on = re.compile(rf"[^\n]*\n{indent}[ \t]+\S").match(text, found.end())
        if value is not None and isinstance(value, int) == bool(indent) and not goes_on:
            plain = found[3][0] not in "\"'" and re.fullmatch(r"\w[\w ,.—/()&+-]*", str(value))
            quoted = "'{}'".format(str(value).replace("'", "''"))
            if found[3][0] != "'" and not re.search(r'["\\]', str(value)):
                quoted = f'"{value}"'
            yield *found.span(3), str(value) if plain else quoted


def _phase(old: str, following: Entry) -> str:
    if total := re.search(r"of\s+\d+", old):
        return f"{following.number} {total[0]} ({following.name})"
    return following.number if re.fullmatch(NUMBER, old) else f"{following.number} — {following.name}"


def _progress(old: str, percent: int, at: Position) -> str:
    def bar(found: re.Match[str]) -> str:
        full, empty = ("█", "░") if found[0][0] in "█░▓" else ("#", found[0][-1].replace("#", "."))
        return (full * round(len(found[0]) * percent / 100)).ljust(len(found[0]), empty)

    old = re.sub(r"[█░▓]{5,}|(?<=\[)[#. -]{5,}(?=\])", bar, old, count=1)
    old = re.sub(r"(?<!\d)\d++(?=( of |/)\d+ phases)", str(at.phases_done), old, count=1)
    return re.sub(r"(?<!\d)\d++(?:\.\d++)?(?= ?%)", str(percent), old, count=1)


def _numbered(plan: str) -> str:
    """A plan's id without its slug."""
    found = re.match(r"(?:[A-Za-z]+-)?\d[\d.]*[A-Za-z]?(?:-\d+[a-z]?(?![a-z]))+", plan)
    return found[0] if found else ""


def _within(entry: Entry, pattern: str, text: str) -> Iterator[re.Match[str]]:
    return re.compile(pattern).finditer(text, entry.start, entry.end)


def _rows(text: str, title: str) -> Iterator[dict[str, re.Match[str]]]:
    """The cells of each row by their column's title, in the tables that have this column."""
    titles: list[str] | None = None
    for line in re.finditer(r"[^\n]*\n?", text):
        cells = [*_CELL.finditer(text, *line.span())] if line[0].lstrip().startswith("|") else []
        if not cells:
            titles = None
        elif titles is None:
            titles = [cell[0].strip(" \t*").lower() for cell in cells]
        elif title in (row := dict(zip(titles, cells, strict=False))):
            yield row


def _filled(cell: re.Match[str], value: str) -> _Edit:
    """The cell gets no narrower, so that columns stay in line."""
    old = cell[0]
    before = old[: len(old) - len(old.lstrip())] if old.strip() else old[:1]
    new = before + value + " " * old.endswith(" ")
    return *cell.span(), new.ljust(len(old)) if old.endswith(" ") else new


def _edited(text: str, edits: Iterable[_Edit]) -> str:
    pieces, done = list[str](), 0
    for start, end, new in sorted(edits):
        if start >= done:
            pieces += (text[done:start], new)
            done = end
    return "".join((*pieces, text[done:]))
