"""Reading a verdict from a reply: our own last line, and the markers that an agent's file lists."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

from orchestrator.core.tasks import Verdict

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
_OURS = re.compile(
    rf"[\s#*_`.)\d-]{{0,12}}(?:final )?verdict(?:[\s*_`]{{0,6}}:|\*\*)[^a-z\d\n]{{0,12}}({_WORD})(?![a-z\d])"
    # "PASS or FLAG" is the instruction repeated, not an answer.
    rf"(?![\s*_`]{{0,6}}(?:[/|,]|or\b)[\s*_`]{{0,6}}(?:verdict: )?(?:{_WORD})[\s*_`.>\]]{{0,6}}(?:$|[/|,]|or\b))"
    r"[\s*_`.:,;!—–\]-]*(.*)",
    re.IGNORECASE,
)
# Endings that mean the same as our one line: the word on a line of its own, or the line alone in a fence.
_SPREAD = re.compile(
    rf"^(?:[#* ]*verdict[*: ]*\s+[*` ]*((?:{_WORD})\b.*)|```\w*\s+verdict: *((?:{_WORD})\b.*)\s+```)\Z",
    re.IGNORECASE | re.MULTILINE,
)
_TAIL = 400
_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})")
_LONGEST_MARKER = 2000


@lru_cache(maxsize=256)
def spelled(word: str) -> Verdict | None:
    """The verdict that a word spells, in any case."""
    return _SPELLINGS.get(re.sub(r"[^A-Z]", "", word.upper()))


def worse(one: Verdict | None, other: Verdict | None) -> Verdict | None:
    return max(one, other, key=_BEST_TO_WORST.index) if one and other else one or other


def read_verdict(text: str, markers: Mapping[str, Verdict]) -> tuple[Verdict | None, str, str]:
    """The worst verdict in a reply, what was said for it, and the reply without our own marker."""
    if not markers and "verdict" not in text.lower():
        return None, "", text
    body = text.rstrip()
    if "\n" in body and (spread := _SPREAD.search(body, max(len(body) - _TAIL, 0))) and "\n" in spread[0]:
        body = f"{body[: spread.start()]}VERDICT: {spread[1] or spread[2]}"
    lines = body.split("\n")
    verdict: Verdict | None = None
    said = ""
    ours: list[int] = []
    patterns = _compiled(tuple(markers.items())) if markers else ()
    for number in _prose(lines) if "```" in body or "~~~" in body else range(len(lines)):
        line = lines[number].rstrip()
        if match := _OURS.match(line):
            found = spelled(match[1])
            # Text may follow a complaint, since a reason can run over lines. A pass counts only as the last word.
            if found == "PASS" and not _is_last(number, lines):
                continue
            ours.append(number)
            if verdict is None or worse(verdict, found) == found:
                verdict, said = found, match[2].strip("*_` ")
        for pattern, found in patterns:
            if pattern.match(line[:_LONGEST_MARKER]) and worse(verdict, found) != verdict:
                verdict, said = found, line.strip("#* ")
    if ours:
        for number in reversed(ours):
            del lines[number]
        text = "\n".join(lines).rstrip()
    return verdict, said, text


def _is_last(number: int, lines: list[str]) -> bool:
    """Whether only a closing fence, or the reason for the verdict, follows this line."""
    if len(lines) - number > 8:
        return False
    rest = [line for line in lines[number + 1 :] if line.strip() and not _FENCE.match(line)]
    return not rest or rest[0].lstrip("*_ ").lower().startswith("reason")


def _prose(lines: list[str]) -> Iterator[int]:
    """The numbers of the lines outside code fences. A fence around the whole reply does not count as one."""
    start = next((number for number, line in enumerate(lines) if line.strip()), 0)
    fences = [number for number, line in enumerate(lines) if _FENCE.match(line)]
    wrapped = len(fences) > 1 and (fences[0], fences[-1]) == (start, len(lines) - 1)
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
def _compiled(markers: tuple[tuple[str, Verdict], ...]) -> list[tuple[re.Pattern[str], Verdict]]:
    return [(re.compile(pattern), verdict) for pattern, verdict in markers]
