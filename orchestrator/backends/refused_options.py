"""Parts of a request that some models refuse, at no charge, and that a call can do without."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

from orchestrator.backends.failures import is_filtered
from orchestrator.core.calls import Call

Option = Literal["max_tokens", "logprobs", "stream", "effort", "cache", "pdf", "schema"]

# Each with the keys that ask for it, and the words that refuse it.
_OPTIONS: dict[Option, tuple[tuple[str, ...], re.Pattern[str]]] = {
    "max_tokens": (("max_tokens",), re.compile("'max_completion_tokens' instead")),
    "logprobs": (("logprobs", "include"), re.compile(r"log[ _-]?prob|\binclude['\"`]", re.IGNORECASE)),
    # OpenAI streams some models only to verified organisations.
    "stream": (("stream",), re.compile(r"\bstream(ing|_options)?\b", re.IGNORECASE)),
    "effort": (
        ("reasoning_effort", "output_config"),
        re.compile(
            r"effort|output_config(?!\.format)|support (thinking|reasoning)|think(ing)?[ _](value|level)", re.IGNORECASE
        ),
    ),
}
# These are deep in a body, so the caller says whether it has them.
_WORDS: dict[Option, re.Pattern[str]] = {
    "cache": re.compile("cache_control|prompt_cache"),
    "pdf": re.compile(r"\b(?:file|pdf|document)|content.{0,12}type|type.{0,12}content", re.IGNORECASE),
    "schema": re.compile(r"schema|response_format|output_config|text\.format|grammar|structured", re.IGNORECASE),
}
_ABOUT_SIZE = re.compile(r"too (?:large|long|many)|exceed|maximum|corrupt|invalid pdf", re.IGNORECASE)


class RefusedOptions:
    """What each model has refused, at each effort."""

    def __init__(self, options: Sequence[Option]) -> None:
        self._options = options
        self._refused: set[tuple[object, ...]] = set()

    def has(self, call: Call, option: Option) -> bool:
        return bool(self._refused) and _key(call, option) in self._refused

    def add(self, call: Call, option: Option) -> None:
        self._refused.add(_key(call, option))

    def learn(self, call: Call, body: Mapping[str, Any], used: Collection[Option], status: int, said: str) -> bool:
        """Whether this error refuses an option of `body`, or one that it has `used`. That is then noted."""
        if status not in (400, 403, 422, 500, 501) or is_filtered(said):
            return False
        for option in used if status != 500 or re.search("support|grammar|schema", said) else ():
            # One PDF that a server cannot read says nothing of the others.
            if _WORDS[option].search(said) and not (option == "pdf" and _ABOUT_SIZE.search(said)):
                self.add(call, option)
                return True
        for option in self._options:
            keys, words = _OPTIONS[option]
            # Some servers answer an unsupported option with a 500, but so does one whose stream has crashed.
            if any(key in body for key in keys) and words.search(said) and (status != 500 or "support" in said):
                self.add(call, option)
                return True
        return False


def _key(call: Call, option: Option) -> tuple[object, ...]:
    """A server that refuses one schema may take another."""
    return call.model, call.effort, option, repr(call.schema) if option == "schema" else ""
