"""Taking secrets out of what a user wrote, so that it can be stored or sent, and putting them back.

Where each one stood is recorded apart from the text. So a text that only quotes a marker never calls up a secret.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from hashlib import pbkdf2_hmac
from itertools import count
from typing import Any

from msgspec import Struct, to_builtins

from orchestrator.core.credentials import credentials_in
from orchestrator.core.errors import NotReadyError
from orchestrator.core.secrets import Secrets, each_text, marked, marker
from orchestrator.core.spellings import usual_spellings


class Gap(Struct, frozen=True, array_like=True):
    """The marker of the variable `name` stands at offset `at` of text number `text` in some JSON.

    `check` recognises what was there. It is empty where any value of that variable will do.
    """

    text: int
    at: int
    name: str
    check: str


class MissingSecretError(NotReadyError):
    """The message names the variable, and leaves the advice to the caller."""

    def __init__(self, name: str, is_set: bool) -> None:
        super().__init__(f"{name} has another value" if is_set else f"{name} is not set")
        self.name = name


def take_out(data: Any, secrets: Secrets, exact: bool = True) -> tuple[Any, list[Gap]]:
    """JSON with markers for its secrets, and where those are.

    Without `exact`, a place that held a variable's whole value may be filled with another value of that variable.
    """
    gaps, numbers = [], count()

    def change(text: str) -> str:
        number, spans, shift = next(numbers), secrets.spans(text), 0
        for start, end, name in spans:
            taken = text[start:end]
            whole = taken == secrets.variables.get(name, "").strip()
            gaps.append(Gap(number, start + shift, name, "" if whole and not exact else _check(taken)))
            shift += len(marker(name)) - len(taken)
        return (marked(text, spans) if spans else text).encode(errors="replace").decode()

    # JSON has only text keys, and the texts must count the same once they have been stored.
    return each_text(to_builtins(data, str_keys=True), change), gaps


def put_back(data: Any, gaps: Iterable[Gap], variables: Mapping[str, str], exact: bool = True) -> Any:
    """Undo `take_out`, or raise `MissingSecretError`. With `exact`, only a value that passes a gap's check fills it."""
    by_text, numbers = defaultdict(list), count()
    for gap in gaps:
        by_text[gap.text].append(gap)

    def change(text: str) -> str:
        pieces, done = [], 0
        for gap in by_text.get(next(numbers), ()):
            pieces += [text[done : gap.at], _filling(gap, variables.get(gap.name, "").strip(), exact)]
            done = gap.at + len(marker(gap.name))
        return "".join(pieces) + text[done:]

    return each_text(data, change) if by_text else data


def _filling(gap: Gap, value: str, exact: bool) -> str:
    if value and not (gap.check or exact):
        return value
    parts = (*credentials_in(gap.name, value), *credentials_in(gap.name, value, True))
    for text in dict.fromkeys((*parts, *(spelling for part in parts for spelling in usual_spellings(part)))):
        if _check(text) == gap.check:
            return text
    raise MissingSecretError(gap.name, bool(value))


@lru_cache(maxsize=1024)
def _check(text: str) -> str:
    """Slow and short, so that it is of little use to someone who guesses passwords."""
    return pbkdf2_hmac("sha256", text.encode(errors="surrogatepass"), b"orchestrator gap", 20_000, 4).hex()
