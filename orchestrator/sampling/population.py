"""Telling which of a batch's items are still those that its sample was drawn from."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b
from itertools import islice
from typing import Any

from orchestrator.core.digests import encoded
from orchestrator.core.routes import Route

_BLOCKS = 200


def block_hashes(items: Iterable[Any], size: int, routes: Sequence[Route]) -> str:
    """A hash of each block of the first `size` items, with the models that answer them."""
    left, blank, hashes = islice(items, size), blake2b(encoded(routes), digest_size=6), []
    for _ in range(0, size, _width(size)):
        digest = blank.copy()
        for item in islice(left, _width(size)):
            digest.update(encoded(item) + b"\n")
        hashes.append(digest.hexdigest())
    return " ".join(hashes)


class Changes:
    """The indexes in blocks whose hashes differ, and those past the `size` items that were hashed."""

    def __init__(self, before: str, now: str, size: int) -> None:
        pairs = enumerate(zip(before.split(), now.split(), strict=True))
        self._size, self._width = size, _width(size)
        self._blocks = {block for block, (one, other) in pairs if one != other}

    def __contains__(self, index: int) -> bool:
        return index >= self._size or index // self._width in self._blocks

    def most_among(self, size: int) -> int:
        return len(self._blocks) * self._width + size - self._size


def _width(size: int) -> int:
    return size // _BLOCKS + 1
