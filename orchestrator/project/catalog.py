"""Reading the catalog of runtimes and models."""

from functools import cache

import msgspec
from msgspec.structs import replace

from orchestrator.project.data import read_catalog_file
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
    return msgspec.convert(read_catalog_file("runtimes.toml") | read_catalog_file("models.toml"), Catalog)
