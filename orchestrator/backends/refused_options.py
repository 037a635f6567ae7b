"""Parts of a request that some models refuse, at no charge, and that a call can do without."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from orchestrator.backends.failures import is_filtered
from orchestrator.core.calls import Call

Option = Literal["max_tokens", "logprobs", "stream", "effort"]

# Each with the keys that ask for it, and the words that refuse it.
_OPTIONS: dict[Option, tuple[tuple[str, ...], re.Pattern[str]]] = {
    "max_tokens": (("max_tokens",), re.compile("'max_completion_tokens' instead")),
    "logprobs": (("logprobs", "include"), re.compile(r"log[ _-]?prob|\binclude['\"`]", re.IGNORECASE)),
    # OpenAI streams some models only to verified organisations.
    "stream": (("stream",), re.compile(r"\bstream(ing|_options)?\b", re.IGNORECASE)),
    "effort": (
        ("reasoning_effort", "output_config"),
        re.compile(r"effort|output_config|support (thinking|reasoning)|think(ing)?[ _](value|level)", re.IGNORECASE),
    ),
}


class RefusedOptions:
    """What each model has refused, at each effort."""

    def __init__(self, options: Sequence[Option]) -> None:
        self._options = options
        self._refused: set[tuple[str, str | None, Option]] = set()

    def has(self, call: Call, option: Option) -> bool:
        return (call.model, call.effort, option) in self._refused

    def learn(self, call: Call, body: Mapping[str, Any], status: int, said: str) -> bool:
        """Whether this error refuses an option of `body`, which is then noted."""
        if status not in (400, 403, 422, 500, 501) or is_filtered(said):
            return False
        for option in self._options:
            keys, words = _OPTIONS[option]
            # Some servers answer an unsupported option with a 500, but so does one whose stream has crashed.
            if any(key in body for key in keys) and words.search(said) and (status != 500 or "support" in said):
                self._refused.add((call.model, call.effort, option))
                return True
        return False
