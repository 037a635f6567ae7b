"""Which variables hold secrets, and keeping their values out of what we store and show."""

import re
from collections.abc import Iterable, Mapping

_SECRET_NAME = re.compile(r"(?:^|_)(?:API_?KEYS?|KEY|TOKEN|SECRET|PASSWORD|PASSWD|PAT)(?:_|$)", re.IGNORECASE)
# A variable such as SSL_KEY_FILE says where a secret is, and GIT_CONFIG_KEY_0 is no secret at all.
_POINTER_NAME = re.compile(r"_(?:FILE|PATH|DIR|URL|ENDPOINT|BACKEND|LIMIT)$|^GIT_CONFIG_", re.IGNORECASE)
# Shorter values are placeholders and switches, and replacing them would mangle ordinary words.
_SHORTEST = 8


def is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _POINTER_NAME.search(name)


class Secrets:
    """The secret values among some variables. `also` names those that count whatever they are called."""

    def __init__(self, variables: Mapping[str, str], also: Iterable[str] = ()) -> None:
        self.names = frozenset(also) | {name for name in variables if is_secret(name)}
        values = {variables.get(name, "").strip(): f"[redacted:{name}]" for name in sorted(self.names)}
        # Longest first, so that a secret that contains another is replaced whole.
        self._marks = sorted(((v, m) for v, m in values.items() if len(v) >= _SHORTEST), key=lambda pair: -len(pair[0]))

    def redact(self, text: str) -> str:
        for value, mark in self._marks:
            if value in text:
                text = text.replace(value, mark)
        # A lone surrogate, as a Python function may return, has no UTF-8 form for the journal.
        return text if text.isascii() else text.encode(errors="replace").decode()

    def restore(self, text: str) -> str:
        """Put the values back into text that the user wrote, such as the inputs of a run being resumed."""
        for value, mark in self._marks:
            text = text.replace(mark, value)
        return text
