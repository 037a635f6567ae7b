"""A handler for `MockApi` that counts tokens, keeps a prompt cache and bills, by the vendors' published rules.

A token is four characters. A prefix is cached only from the model's minimum length, and can be read only once the
response that wrote it has begun.
"""

import json
import threading
from dataclasses import dataclass
from decimal import Decimal

from tests.support.mock_api import Answer, HttpError


@dataclass(frozen=True)
class Tariff:
    """Dollars for a million tokens. A model with no `write` rate caches any prefix by itself, in steps of 128."""

    input: str
    output: str
    read: str
    write: str | None
    fewest: int


TARIFFS = {
    "claude-haiku-4-5": Tariff("1", "5", "0.1", "1.25", 4096),
    "claude-haiku-5-5": Tariff("0.1", "0.5", "0.01", "0.125", 512),
    "claude-sonnet-5-6": Tariff("2", "10", "0.1", "2.5", 512),
    "gpt-5.5": Tariff("5", "30", "0.5", None, 1024),
    "gpt-6-luna": Tariff("0.1", "0.5", "0.01", "0.125", 1024),
    "gpt-6.1-terra": Tariff("1", "5", "0.05", "1.25", 1024),
}
TIERS = {"flex": Decimal("0.5"), "priority": Decimal(2)}


class Billing:
    """`answer(request)` gives a reply's text. A request that writes takes `write_seconds` to begin its response."""

    def __init__(self, answer=lambda request: "done", write_seconds=0.05):
        self.answer, self.write_seconds = answer, write_seconds
        self.total = Decimal(0)
        # The model of each request, and its `Answer`.
        self.billed = []
        self._cache = set()
        self._lock = threading.Lock()

    def writes(self, model=None):
        return sum(bool(answer.cache_write_tokens) for asked, answer in self.billed if model in (None, asked))

    def reads(self, model=None):
        return sum(bool(answer.cache_read_tokens) for asked, answer in self.billed if model in (None, asked))

    def __call__(self, request):
        tariff, body = TARIFFS[request.model], request.body
        whole, marks = _prompt(request)
        if tariff.write is None and (marks or "prompt_cache_options" in body):
            return HttpError(400, "prompt_cache_options is not supported on this model")
        if not isinstance(text := self.answer(request), str):
            return text
        if tariff.write is None:
            marks = range(0, len(whole), 4 * 128)
        elif request.api != "messages" and body.get("prompt_cache_options", {}).get("mode") != "explicit":
            marks = [*marks, len(whole)]
        about = (request.model, request.effort, json.dumps(request.schema))
        prefixes = {end // 4: hash((about, whole[:end])) for end in marks if end // 4 >= tariff.fewest}
        read = max((tokens for tokens, key in prefixes.items() if key in self._cache), default=0)
        written = max(prefixes, default=0) - read if tariff.write else 0
        if prefixes and not read:
            threading.Event().wait(self.write_seconds)
        tokens, output, tier = len(whole) // 4 + 1, len(text) // 4 + 1, body.get("service_tier")
        counts = {"input": tokens - read - written, "output": output, "read": read, "write": written}
        cost = sum(count * Decimal(getattr(tariff, rate) or 0) for rate, count in counts.items()) / 10**6
        answer = Answer(text, None, None, None, tokens, output, read, written, service_tier=tier)
        with self._lock:
            self._cache.update(prefixes.values())
            self.total += cost * TIERS.get(tier, 1)
            self.billed.append((request.model, answer))
        return answer


def _prompt(request):
    """All that the model reads, and where its marked blocks end."""
    body, whole, marks = request.body, "", []
    for content in (body.get("system") or body.get("instructions") or "", *(turn["content"] for turn in request.turns)):
        for block in [{"text": content}] if isinstance(content, str) else content:
            plain = {key: value for key, value in block.items() if "cache" not in key}
            whole += plain["text"] if "text" in plain else json.dumps(plain)
            marks += [len(whole)] * (plain != block)
    return whole, marks
