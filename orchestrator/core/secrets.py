"""Which variables hold secrets, and keeping their values out of what we store and show."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Any

_SECRET_NAME = re.compile(r"(?:^|_)(?:API_?KEYS?|KEY|TOKEN|SECRET|PASSWORD|PASSWD|PAT)(?:_|$)|_HEADERS$", re.IGNORECASE)
# A variable such as SSL_KEY_FILE says where a secret is, and GIT_CONFIG_KEY_0 is no secret at all.
_POINTER_NAME = re.compile(r"_(?:FILE|PATH|DIR|URL|ENDPOINT|BACKEND|LIMIT)$|^GIT_CONFIG_", re.IGNORECASE)
# Switches and words, as in POSTGRES_PASSWORD=postgres or SORT_KEY=created_at: replacing those would mangle replies.
_ORDINARY = re.compile(r".{0,7}|[a-z_]{8,10}")


def is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _POINTER_NAME.search(name)


class Secrets:
    """The secret values among some variables. `also` names those that count whatever they are called."""

    def __init__(self, variables: Mapping[str, str], also: Iterable[str] = ()) -> None:
        self.names = frozenset(also) | {name for name in variables if is_secret(name)}
        marks = {
            value: f"[redacted:{name}]"
            for name in sorted(self.names)
            if not _ORDINARY.fullmatch(value := variables.get(name, "").strip())
        }
        # Longest first, so that a secret that contains another is replaced whole.
        self._marks = sorted(marks.items(), key=lambda pair: -len(pair[0]))

    def redact(self, text: str) -> str:
        for value, mark in self._marks:
            if value in text:
                text = text.replace(value, mark)
        # A lone surrogate, as a Python function may return, has no UTF-8 form for the journal.
        return text if text.isascii() else text.encode(errors="replace").decode()

    def found(self, text: str) -> list[str]:
        """The names of the variables whose values `redact` would replace in the text."""
        return sorted(mark[len("[redacted:") : -1] for value, mark in self._marks if value in text)

    def redact_all(self, data: Any) -> Any:
        return _each_text(data, self.redact)

    def restore_all(self, data: Any) -> Any:
        """Put the values back into JSON that the user wrote, such as the inputs of a run being resumed."""
        return _each_text(
            data, lambda text: reduce(lambda text, pair: text.replace(pair[1], pair[0]), self._marks, text)
        )


def _each_text(data: Any, change: Callable[[str], str]) -> Any:
    if isinstance(data, Mapping):
        return {key: _each_text(value, change) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_each_text(value, change) for value in data]
    return change(data) if isinstance(data, str) else data
