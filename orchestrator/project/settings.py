"""`orchestrator.toml`: our own settings, kept apart because GSD warns of keys that it does not know."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct

from orchestrator.core.errors import InputError
from orchestrator.core.tasks import Tier
from orchestrator.core.workflows import BackendSpec
from orchestrator.routing.catalog import Model
from orchestrator.workflow.documents import read_text

MAX_SETTINGS_SIZE = 2**20

_Dollars = Annotated[float, Meta(ge=0, le=1e9, description="a number of dollars")]
_Table = TypeVar("_Table", bound=Struct)


class Price(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Dollars per million tokens, or per call."""

    input: _Dollars | None = None
    output: _Dollars | None = None
    cache_read: _Dollars | None = None
    cache_write: _Dollars | None = None
    per_call: _Dollars | None = None

    def __post_init__(self) -> None:
        by_token = (self.input, self.output, self.cache_read, self.cache_write)
        if None in by_token[:2] if self.per_call is None else any(rate is not None for rate in by_token):
            raise ValueError("give either `input` and `output`, or `per_call` alone")


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    """`models` adds to the catalog's, and `tiers` replaces agents' starting tiers."""

    backends: Mapping[str, BackendSpec] = {}
    prices: Mapping[str, Price] = {}
    models: Mapping[str, Model] = {}
    tiers: Mapping[str, Tier] = {}
    auto: Mapping[str, Any] = {}


def read_settings(path: Path) -> Settings:
    """A project with no such file has the defaults."""
    if not os.path.lexists(path):
        return Settings()
    if "hooks" in (table := read_toml(path)):
        raise InputError(
            f"{path}: a project's settings cannot add hooks, since they may have come with the repository. "
            f"Remove `hooks`. Your own go in {user_settings_path()}, or after --hook."
        )
    return convert_table(table, Settings, str(path))


def user_settings_path() -> Path:
    return user_folder("XDG_CONFIG_HOME", ".config") / "settings.toml"


def user_folder(variable: str, default: str) -> Path:
    """Our folder within one of the user's XDG folders, whose `default` is under their home."""
    named = Path(os.environ.get(variable, ""))
    # A relative path would be inside the project. The XDG specification says to ignore one.
    return (named if named.is_absolute() else Path.home() / default) / "orchestrator"


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path, MAX_SETTINGS_SIZE)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None


def convert_table(value: object, kind: type[_Table], where: str) -> _Table:
    """`convert` for TOML. An error starts with `where`."""
    # Imported here, so that `resolve` does not load it in a project with no settings.
    from orchestrator.workflow.convert import convert

    try:
        return convert(value, kind, toml=True)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
