"""Which calls to a back end use the vendor's prompt cache, and the wait that lets one of them fill it first.

A write costs more than plain input, and a read far less. What is written can be read only once its response has begun,
so calls that start together would each pay for a write.
"""

import math
from collections.abc import Callable
from hashlib import blake2b
from typing import TypeVar

import anyio
from msgspec import Struct
from msgspec.structs import replace

from orchestrator.core.calls import Call
from orchestrator.core.digests import encoded
from orchestrator.core.prompts import common_start
from orchestrator.engine.protocols import Host
from orchestrator.engine.shared_starts import to_line_end

T = TypeVar("T")

# No vendor caches fewer than 512 tokens. Below a model's own minimum, a mark is ignored at no charge.
_LEAST_CHARACTERS = 1500
# The shortest time for which a vendor keeps a prefix after its last use.
_LIFETIME = 300.0
# A reply that takes longer than this has surely begun.
_BEGUN_SECONDS = 20.0
# Among fewer calls, it is likely that only one will reach a higher rung.
_LEAST_TO_CLIMB = 4
_MOST_REMEMBERED = 256


class Prefix(Struct):
    # When a call last wanted it, and when the vendor last had it.
    wanted: float = -math.inf
    kept: float = -math.inf
    # Whether its last write has not been read.
    is_unread: bool = False
    # While a call writes it: what tells that the call has ended, and when it was sent.
    writing: anyio.Event | None = None
    sent: float = math.inf


class PromptCache:
    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._prefixes: dict[str, Prefix] = {}
        # The start and the files of an earlier call, for those that no workflow shows to be alike.
        self._earlier: dict[str, tuple[str, list[str]]] = {}

    def choose(self, call: Call) -> None:
        """Give the call its `cache_key`, if other calls are likely to read what it writes."""
        if call.conversation or (len(call.system) + len(call.prompt) < _LEAST_CHARACTERS and not call.attachments):
            return
        if call.sharers < (_LEAST_TO_CLIMB if call.attempt else 2) and not self._is_like_an_earlier_call(call):
            return
        files = [file for file in call.attachments if file.shared]
        size = len(call.system) + call.shared_start + sum(file.size + file.pages * _LEAST_CHARACTERS for file in files)
        if size < _LEAST_CHARACTERS:
            return
        key = _key(call, call.prompt[: call.shared_start], *(f"{file.name} {file.digest}" for file in files))
        prefix, now = _remembered(self._prefixes, key, Prefix()), self._now()
        # Calls that come too far apart would each pay for a write.
        if not (prefix.is_unread and now - prefix.wanted > _LIFETIME):
            call.cache_key = key
        prefix.wanted = now

    async def enter(self, call: Call, host: Host) -> Prefix | None:
        """Return when the call may be sent. If it is the one to write the prefix, `leave` must follow."""
        prefix = _remembered(self._prefixes, call.cache_key, Prefix())

        async def written() -> None:
            with anyio.move_on_after(_BEGUN_SECONDS - max(self._now() - prefix.sent, 0)):
                await (prefix.writing.wait() if prefix.writing else anyio.sleep(0))

        while prefix.writing and self._now() - prefix.sent < _BEGUN_SECONDS:
            await host.wait(written)
        if prefix.writing or self._now() - prefix.kept < _LIFETIME:
            prefix.kept, prefix.is_unread = self._now(), False
            return None
        prefix.writing, prefix.sent = anyio.Event(), math.inf
        return prefix

    def sending(self, prefix: Prefix) -> None:
        prefix.sent = self._now()

    def leave(self, prefix: Prefix, answered: bool) -> None:
        """After a call with no answer, the next in line writes."""
        if answered and prefix.kept < prefix.sent:
            prefix.kept, prefix.is_unread = prefix.sent, True
        assert prefix.writing is not None
        prefix.writing.set()
        prefix.writing = None

    def _is_like_an_earlier_call(self, call: Call) -> bool:
        """If so, the call is told what it shares. The same task again is no sign that others will follow."""
        files, found = [file.digest for file in call.attachments], None
        own = (call.prompt, files)
        for kind in (_key(call, call.prompt[:_LEAST_CHARACTERS]), _key(call, *files), _key(call)):
            earlier = _remembered(self._earlier, kind, own)
            if found is None and earlier != own:
                same_files = earlier[1] if earlier[1] == files else []
                start = to_line_end(common_start(earlier[0], call.prompt), call.prompt)
                # From now on, only what both have.
                found = self._earlier[kind] = (start, same_files)
        if found is None:
            return False
        call.shared_start = len(found[0])
        call.attachments = [replace(file, shared=bool(found[1])) for file in call.attachments]
        return True


def _key(call: Call, *texts: str) -> str:
    """A vendor keeps a prefix apart for each model, effort and schema."""
    about = (call.model, call.effort, call.params, call.schema, call.system, texts)
    return blake2b(encoded(about), digest_size=16).hexdigest()


def _remembered(known: dict[str, T], key: str, default: T) -> T:
    value = known[key] = known.pop(key, default)
    if len(known) > _MOST_REMEMBERED:
        del known[next(iter(known))]
    return value
