"""Reading a verdict from a reply: our own last line, and the markers that an agent's file lists."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache

from orchestrator.core.tasks import Verdict

# Whether a marker's pattern matches at the start of a line.
Matcher = Callable[[str, str], object]

_BEST_TO_WORST: tuple[Verdict, ...] = ("PASS", "INCONCLUSIVE", "FLAG", "NEEDS_HUMAN", "FAILED")

# A model that writes FAIL has not used our vocabulary, but it has not passed either.
_SPELLINGS: dict[str, Verdict] = {
    "PASS": "PASS",
    "PASSED": "PASS",
    "FLAG": "FLAG",
    "FLAGGED": "FLAG",
    "INCONCLUSIVE": "INCONCLUSIVE",
    "FAIL": "INCONCLUSIVE",
    "FAILED": "INCONCLUSIVE",
    "NEEDSHUMAN": "NEEDS_HUMAN",
}
_WORD = r"pass(?:ed)?|flag(?:ged)?|inconclusive|fail(?:ed)?|needs\\?[ _-]?human"
_LENIENT = re.compile(
    rf"[\s#*_`.)\d-]{{0,12}}(?:final )?verdict(?:[\s*_`]{{0,6}}:|\*\*)[^a-z\d\n]{{0,12}}({_WORD})(?![a-z\d])"
    # "PASS or FLAG" is the instruction repeated, not an answer.
    rf"(?![\s*_`]{{0,6}}(?:[/|,]|or\b)[\s*_`]{{0,6}}(?:verdict: )?(?:{_WORD})[\s*_`.>\]]{{0,6}}(?:$|[/|,]|or\b))"
    r"([\s*_`.:,;!—–\]-]*)(.*)",
    re.IGNORECASE,
)
_EXACT = re.compile(
    r" {0,3}VERDICT: (PASS|FLAG|INCONCLUSIVE|NEEDS_HUMAN)(?!\w)"
    r"(?!\s*+(?:[/|,]|or\b)\s*+(?:VERDICT: )?(?:PASS|FLAG|FAIL|INCONCLUSIVE|NEEDS_HUMAN)\b)"
    r"([.:,;!]?\s*+(?:[—–]\s*+|-\s++)?)(.*)"
)
# Endings that mean the same as our one line: the word on a line of its own, or the line alone in a fence.
_SPREAD = re.compile(
    rf"^(?:[#* ]*verdict[*: ]*\s+[*` ]*((?:{_WORD})\b.*)|```\w*\s+verdict: *((?:{_WORD})\b.*)\s+```)\Z",
    re.IGNORECASE | re.MULTILINE,
)
_TAIL = 400
_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})")
_LONGEST_MARKER = 2000
# A marker that starts with this comment gives way to our own closing PASS.
_UNLESS_PASSED = "(?#unless PASS)"


@lru_cache(maxsize=256)
def spelled(word: str) -> Verdict | None:
    """The verdict that a word spells, in any case."""
    return _SPELLINGS.get(re.sub(r"[^A-Z]", "", word.upper()))


def worse(one: Verdict | None, other: Verdict | None) -> Verdict | None:
    return max(one, other, key=_BEST_TO_WORST.index) if one and other else one or other


def trusted_match(pattern: str, line: str) -> object:
    """A `Matcher` with no time limit, for the built-in agents' markers."""
    return _compiled(pattern).match(line)


def read_verdict(
    text: str,
    markers: Mapping[str, Verdict],
    asked: bool = True,
    checker: bool = True,
    matches: Matcher = trusted_match,
) -> tuple[Verdict | None, str, str]:
    """The worst verdict in a reply, what was said for it, and the reply without our own marker.

    Our marker is read leniently only if the agent was `asked` for it. If a producer ends with the exact marker,
    a "Verdict: Fail" further up is part of its answer.
    """
    if not markers and ("verdict" not in text.lower() if asked else "VERDICT: " not in text):
        return None, "", text
    body = text.rstrip()
    any_case = asked and (checker or not _EXACT.match(body, body.rfind("\n") + 1))
    spread = _SPREAD.search(body, max(len(body) - _TAIL, 0)) if any_case and "\n" in body else None
    if spread and "\n" in spread[0]:
        body = f"{body[: spread.start()]}VERDICT: {spread[1] or spread[2]}"
    lines = body.split("\n")
    verdict: Verdict | None = None
    said = ""
    ours: dict[int, re.Match[str]] = {}
    advisory: tuple[Verdict, str] | None = None
    for number in _prose(lines, asked or bool(markers)) if "```" in body or "~~~" in body else range(len(lines)):
        line = lines[number].rstrip()
        if (match := (_LENIENT if asked else _EXACT).match(line)) and (any_case or "VERDICT" in line[: match.end(1)]):
            found = spelled(match[1])
            # Text may follow a complaint, since a reason can run over lines. A pass counts only as the last word.
            # If nobody asked for it, a pass with more on its line, such as "WITH CONDITIONS", is part of the answer.
            if found == "PASS" and ((match[3] and not asked) or not _is_last(number, lines)):
                continue
            ours[number] = match
            if verdict is None or worse(verdict, found) == found:
                verdict, said = found, match[3].strip("*_` ")
        for pattern, found in markers.items():
            if matches(pattern, line[:_LONGEST_MARKER]) and worse(verdict, found) != verdict:
                if pattern.startswith(_UNLESS_PASSED):
                    advisory = (found, line.strip("#* "))
                else:
                    verdict, said = found, line.strip("#* ")
    if advisory and not (verdict == "PASS" and ours) and worse(verdict, advisory[0]) != verdict:
        verdict, said = advisory
    return verdict, said, _without_markers(lines, ours, asked, said) if ours else text


def _without_markers(lines: list[str], ours: Mapping[int, re.Match[str]], asked: bool, said: str) -> str:
    """What follows a marker on its line stays, unless it is the reason that an asked agent `said` for its verdict."""
    answered = any(line.strip() for number, line in enumerate(lines) if number not in ours)
    kept = []
    for number, line in enumerate(lines):
        if not (match := ours.get(number)):
            kept.append(line)
        elif rest := match[3].strip("*_` "):
            word, gap = match[1], match[2]
            passed = spelled(word) == "PASS"
            if passed and not word.isupper() and any(map(str.isalnum, rest)):
                # "Verdict: Pass, 7 out of 10" is a sentence of the answer, which needs its first words.
                kept.append(line)
            elif not asked or rest != said or (passed and (not answered or "." in gap) and any(map(str.isalnum, rest))):
                kept.append(line if passed and gap.isspace() else match[3])
    return "\n".join(kept).rstrip()


def _is_last(number: int, lines: list[str]) -> bool:
    """Whether only a closing fence, or the reason for the verdict, follows this line."""
    if len(lines) - number > 8:
        return False
    rest = [line for line in lines[number + 1 :] if line.strip() and not _FENCE.match(line)]
    return not rest or rest[0].lstrip("*_ ").lower().startswith("reason")


def _prose(lines: list[str], unwrap: bool) -> Iterator[int]:
    """The numbers of the lines outside code fences. With `unwrap`, a fence around the whole reply is not one."""
    start = next((number for number, line in enumerate(lines) if line.strip()), 0)
    fences = [number for number, line in enumerate(lines) if _FENCE.match(line)]
    wrapped = unwrap and len(fences) > 1 and (fences[0], fences[-1]) == (start, len(lines) - 1)
    # A bare second fence closes the first block; one that names a language opens a block within the reply.
    if wrapped and len(fences) > 2 and lines[fences[1]].strip() == lines[-1].strip():
        wrapped = False
    opener = None
    for number in range(start + wrapped, len(lines) - wrapped):
        fence = _FENCE.match(lines[number])
        if opener is None and fence:
            opener = fence[1]
        elif opener is None:
            yield number
        elif fence and fence[1].startswith(opener):
            opener = None
    # A model that forgets to close a fence still means its last line.
    if opener and not wrapped:
        yield len(lines) - 1


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)
