"""Finding and reading the data that ships with the package."""

import tomllib
from pathlib import Path
from typing import Any, Literal

_PACKAGE = Path(__file__).parents[1]


def data_folder(name: Literal["agents", "catalog"]) -> Path:
    """Inside the package in a wheel, and beside it in a checkout."""
    inside = _PACKAGE / name
    return inside if inside.is_dir() else _PACKAGE.parent / name


def read_catalog_file(name: str) -> dict[str, Any]:
    return tomllib.loads((data_folder("catalog") / name).read_text("utf-8"))
