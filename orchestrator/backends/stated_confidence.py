"""A confidence that the model states on a line of its own, where there are no token probabilities."""

import re
from functools import cache

from msgspec import Struct

from orchestrator.core.calls import Call

# Added to `max_tokens`, so that the line does not cut off an answer that would have fitted.
LINE_TOKENS = 24
_LABELS = ("CONFIDENCE", "CERTAINTY", "SURENESS", "P_CORRECT")
_REQUEST = """\
After your answer, add one line of the form `{}: <number>`, where the number, from 0.00 to 1.00, is the probability \
that your answer is right. The line is removed before the answer is used, so add it even if you are told to give only \
the answer, and keep it outside any JSON or code block."""
# The most that `request` adds to a prompt.
REQUEST_BYTES = len(_REQUEST) + max(map(len, _LABELS))

_NUMBER = re.compile(
    r"(?:about |~|≈)? ?(\d{1,3}(?:[.,]\d+)?|\.\d+)[*_`]* ?(%|percent|(?:/|out of) ?(?:100|10|1(?:\.0+)?))?"
    r"[\s*_`>\])]*(?:[.!]|(?:\(|[.,;] |[-—–] )[^\d].*)?",
    re.IGNORECASE,
)
_IN_WORDS = re.compile(r"(?:very )?(?:high|medium|moderate|low)\W*", re.IGNORECASE)
# What may follow the line: a closing fence, or a verdict and its reason.
_AFTER = re.compile(r"\s*+(?:```|~~~)?\s*+$|\W*+(?:(?:final )?verdict|reason)\b", re.IGNORECASE)
_OPENING, _CLOSING = re.compile(r"```\w*\s*"), re.compile(r"\s*```")
_LONGEST_LINE = 300
_LAST_LINES = 8


class Stated(Struct, frozen=True):
    """Where the line is in the answer, and its value unless that is malformed."""

    start: int
    end: int
    value: float | None

    def removed_from(self, answer: str) -> str:
        before, after = answer[: self.start].rstrip(), answer[self.end :].rstrip()
        return before + after if before else after.lstrip("\r\n")


def label_for(call: Call) -> str:
    """A word that the task does not use, so that a confidence which the task itself asks for stays in the answer."""
    said = " ".join((call.system, call.message, *(turn.text for turn in call.conversation))).upper()
    return next((label for label in _LABELS if label not in said), _LABELS[-1])


def request(label: str) -> str:
    return _REQUEST.format(label)


def find(answer: str, label: str) -> Stated | None:
    """The line at the end of an answer, or else, in capitals, at its start."""
    end = len(answer.rstrip())
    for _ in range(_LAST_LINES):
        start = answer.rfind("\n", 0, end) + 1
        if found := _own_line(answer, start, end, label) or _end_of_line(answer, start, end, label):
            return _beside_fences(answer, found)
        if not start or not _AFTER.match(answer, start, end):
            break
        end = start - 1
    start = len(answer) - len(answer.lstrip())
    end = answer.find("\n", start)
    return _own_line(answer, start, end, label) if end > 0 and label in answer[start:end] else None


def _beside_fences(answer: str, line: Stated) -> Stated | None:
    """A fence around the line alone goes with it. Within a longer block, an assignment is code."""
    before, closing = answer[: line.start], _CLOSING.match(answer, line.end)
    if not closing or before.count("```") % 2 == 0:
        return line
    opening = before.rfind("```")
    if _OPENING.fullmatch(before, opening):
        return Stated(opening, closing.end(), line.value)
    return None if "=" in answer[line.start : line.end] else line


def _own_line(answer: str, start: int, end: int, label: str) -> Stated | None:
    if end - start > _LONGEST_LINE or not (match := _line(label).fullmatch(answer, start, end)):
        return None
    said = match[2].strip()
    value = _value(said)
    # "Confidence: the key to success" is an answer.
    return Stated(start, end, value) if match[1] == label or value is not None or _IN_WORDS.fullmatch(said) else None


def _end_of_line(answer: str, start: int, end: int, label: str) -> Stated | None:
    """As in `billing CONFIDENCE: 0.9`. Only capitals and a good number tell it from the answer."""
    at = answer.rfind(label, start, end)
    at = start + len(answer[start:at].rstrip("*_`([")) if at > start else start
    if at == start or answer[at - 1] not in " \t}":
        return None
    found = _own_line(answer, at, end, label)
    return found if found and found.value is not None else None


def _value(said: str) -> float | None:
    if not (match := _NUMBER.fullmatch(said)):
        return None
    scale = re.sub(r"[^\d.]", "", match[2]) or 100 if match[2] else 1
    value = float(match[1].replace(",", ".")) / float(scale)
    return value if value <= 1 else None


@cache
def _line(label: str) -> re.Pattern[str]:
    return re.compile(rf"[\s#*_`>(\[-]*+({label})(?: score| level)?[ *_`]*+[:=][\s*_`<\[]*+(.*)", re.IGNORECASE)
