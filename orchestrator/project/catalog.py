"""Reading the catalog of runtimes and models."""

import tomllib
from functools import cache
from typing import Any

import msgspec
from msgspec.structs import replace

from orchestrator.project.data import data_folder
from orchestrator.project.settings import Settings
from orchestrator.routing.catalog import Catalog


def load_catalog(settings: Settings | None = None) -> Catalog:
    """The built-in catalog with the project's own models. One that is already there keeps what is not restated."""
    catalog = _built_in()
    if settings is None or not settings.models:
        return catalog
    own = {name.lower(): replace(catalog.model(name), **msgspec.to_builtins(m)) for name, m in settings.models.items()}
    return replace(catalog, models={**catalog.models, **own})


@cache
def _built_in() -> Catalog:
    data: dict[str, Any] = {}
    for name in ("runtimes.toml", "models.toml"):
        data |= tomllib.loads((data_folder("catalog") / name).read_text("utf-8"))
    return msgspec.convert(data, Catalog)
