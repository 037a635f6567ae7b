"""Reading the phases of a ROADMAP.md, which people and agents both write by hand."""

import re
from collections.abc import Iterator

from msgspec import Struct

NUMBER = r"(?:[A-Za-z]{1,12}-)?\d{1,9}(?:-\d{1,9}(?![\d.]))?[A-Za-z]?(?:\.\d{1,9}){0,4}(?!\w)"
_PHASE = rf"[*_]{{0,2}}Phase[ \t]+({NUMBER})"
HEADING = re.compile(rf"(?im)^\ufeff?(#{{2,4}})[ \t]*+(?:[^\w\s#]{{1,3}} |\[[\w .-]{{1,20}}\] )?{_PHASE}([^\r\n]*)")
BULLET = re.compile(rf"(?im)^[ \t]*+[-*+][ \t]*+\[([ x~])\][ \t]*+{_PHASE}([^\r\n]*)")
# Examples, comments, and the phases of a shipped milestone, whose numbers a later one may use again.
_ASIDE = re.compile(r"(?ms)^[ \t]*+(```|~~~).*?(?:^[ \t]*+\1|\Z)|<!--.*?(?:-->|\Z)|<details\b.*?(?:</details>|\Z)")
_ANY_HEADING = re.compile(r"(?m)^(#{1,6})[ \t]")
# An id, or a range such as `PAY-01..04` or `FR-2.1 to FR-2.9`.
_REQUIREMENTS = re.compile(
    r"\b([A-Z][A-Z0-9]*(?:-[A-Z0-9]+)*-(?:\d+\.)*)(\d{1,9})([a-z]?)\b"
    r"(?:(?:(?: ?(?:\.{2,3}|…|–) ?| (?:to|through|thru) )\1?|-\1)(\d{1,3})\b(?!\.\d| (?!and)[a-z]))?"
)
# GSD keeps its backlog under this number.
_BACKLOG = 999

Key = tuple[tuple[int, str], ...]


class Entry(Struct):
    """One phase. `start` and `end` bound its section, and `depends_on` is None where the roadmap does not say."""

    number: str
    name: str
    ticked: bool = False
    goal: str = ""
    depends_on: list[str] | None = None
    requirements: list[str] = []
    start: int = 0
    end: int = 0

    @property
    def key(self) -> Key:
        return key_of(self.number)


def key_of(number: str) -> Key:
    """What orders phases, and makes `3`, `03` and `ABC-03` the same."""
    parts = re.findall(r"(\d{1,9})([a-z]?)", re.sub(r"^[a-z]+\d*-", "", number.strip().lower()))
    return tuple((int(digits), letter) for digits, letter in parts)


def is_backlog(key: Key) -> bool:
    return not key or key[0][0] == _BACKLOG


def current(text: str) -> str:
    """The text with spaces in place of what is not about today's phases, so that every place in it stays the same."""

    def blank(found: re.Match[str]) -> str:
        is_open = found[0].startswith("<details") and ("[ ]" in found[0] or found[0].startswith("<details open"))
        return found[0] if is_open else re.sub(r"[^\r\n]", " ", found[0])

    return _ASIDE.sub(blank, re.sub(r"\r(?!\n)", "\n", text.replace("\xa0", " ")))


def read_roadmap(text: str) -> dict[Key, Entry]:
    """The phases in order of their numbers."""
    text = current(text)
    entries: dict[Key, Entry] = {}
    for heading in HEADING.finditer(text):
        later = (found for found in _ANY_HEADING.finditer(text, heading.end()))
        ends = (f.start() for f in later if len(f[1]) <= len(heading[1]) or HEADING.match(text, f.start()))
        end = next(ends, len(text))
        section = text[heading.end() : end]
        depends = _field("Depends on", section)
        entry = Entry(
            heading[2],
            _name(heading[3]),
            goal=_field("Goal", section) or "",
            depends_on=None if depends is None else [*_phases_in(depends)],
            requirements=requirements_in(re.sub(r"\([^()]*\)", "", _field("Requirements", section) or "")),
            start=heading.start(),
            end=end,
        )
        # A later heading such as "Phase 2 notes" is not the phase.
        if entry.key not in entries or (entry.goal and not entries[entry.key].goal):
            entries[entry.key] = entry
    for bullet in BULLET.finditer(text):
        name = _name(re.split(r"(?<=\w)[^\w*]{0,3}\*\*|(?<=\w) [—–-] ", bullet[3], maxsplit=1)[0])
        entries.setdefault(key_of(bullet[2]), Entry(bullet[2], name)).ticked = bullet[1].lower() == "x"
    return {key: entries[key] for key in sorted(entries) if not is_backlog(key)}


def requirements_in(text: str) -> list[str]:
    names: list[str] = []
    for prefix, first, letter, last in _REQUIREMENTS.findall(text):
        later = range(int(first) + 1, int(last or 0) + 1)
        names += (prefix + first + letter, *(prefix + str(number).zfill(len(first)) for number in later))
    return [*dict.fromkeys(names)]


def _name(rest: str) -> str:
    return re.sub(r"(?i)^\s*\([^)]*\)|\(inserted\)", "", rest).strip(" \t:.—–-*_#")


def _field(name: str, section: str) -> str | None:
    found = re.search(rf"(?im)^[-* \t]{{0,9}}{name}[* \t]{{0,4}}:[* \t]*+([^\r\n]*)", section)
    return found[1].strip() if found else None


def _phases_in(text: str) -> Iterator[str]:
    """The numbers in such as "Phases 1, 2 and 4 (the v2 API)". A range gives its ends, which `~` joins."""
    text = re.sub(r"\([^()]*\)", "", text)
    if re.match(r"(?i)\W*(nothing|none|n/a)\b", text):
        return
    for listed in re.finditer(rf"(?i)(?:^|phases?\s*)({NUMBER}(?:(?:[\s,&+/–]|and|to|through){{1,9}}{NUMBER})*)", text):
        ranges = re.sub(r"\s*(?:–|\bto\b|\bthrough\b)\s*", "~", listed[1])
        yield from re.findall(rf"{NUMBER}(?:~{NUMBER})?", ranges)
