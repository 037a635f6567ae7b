"""What a model takes in a request, from the catalog."""

import re
from functools import cache, lru_cache
from typing import Any, Literal

import msgspec
from msgspec import Struct

from orchestrator.core.attachments import Kind
from orchestrator.project.data import read_catalog_file


class Traits(Struct, frozen=True):
    """`catalog/requests.toml` explains each. The defaults are for a model that it does not know."""

    takes: tuple[Kind, ...] = ("text", "pdf", "image")
    most_pages: int = 1500
    most_image_bytes: int = 20_000_000
    most_image_side: int = 65_535
    most_bytes: int = 50_000_000
    least_image_tokens: int = 4000
    most_image_tokens: int | None = None
    cache_mark: Literal["cache_control", "prompt_cache_breakpoint"] | None = None


@lru_cache(maxsize=256)
def traits_of(model: str) -> Traits:
    entries = (entry for entry in _entries() if re.search(entry["match"], model, re.IGNORECASE))
    return msgspec.convert({name: value for entry in entries for name, value in entry.items()}, Traits)


@cache
def _entries() -> list[dict[str, Any]]:
    return list(read_catalog_file("requests.toml")["models"])
