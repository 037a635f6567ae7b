"""`orchestrator.toml`: our own settings, kept apart because GSD warns of keys that it does not know."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args, get_type_hints

import msgspec
from msgspec import Meta, Struct

from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.core.tasks import Tier
from orchestrator.core.workflows import BackendSpec
from orchestrator.routing.catalog import Model
from orchestrator.workflow.documents import read_text

MAX_SETTINGS_SIZE = 2**20

_Dollars = Annotated[float, Meta(ge=0, le=1e9)]
# TOML reads `gpt-6.2-sol` as a key `2-sol` in a table `gpt-6`.
_QUOTE_DOTS = " Put a name that has a dot in quotes."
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
    data = read_toml(path)
    # Table by table, because msgspec's errors do not name a mapping's keys.
    for section, kind in ("backends", BackendSpec), ("prices", Price), ("models", Model):
        if isinstance(tables := data.get(section), dict):
            data[section] = {name: convert_table(tables[name], kind, f"{path}: [{section}.{name}]") for name in tables}
    return convert_table(data, Settings, str(path))


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path, MAX_SETTINGS_SIZE)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None


def convert_table(value: object, kind: type[_Table], where: str) -> _Table:
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{where}: {_explained(str(error), value, kind)}") from None


def _explained(error: str, value: object, kind: type[Struct]) -> str:
    fields = kind.__struct_fields__
    if unknown := re.search(r"unknown field `([^`]*)`$", error):
        key = unknown[1]
        dotted = kind in (BackendSpec, Price, Model) and isinstance(value, dict) and isinstance(value.get(key), dict)
        hint = _QUOTE_DOTS if dotted else did_you_mean(key, fields)
        return f"unknown key '{key}'.{hint or ' The keys are ' + ', '.join(fields) + '.'}"
    if wrong := re.fullmatch(r"Invalid enum value (.*) - at `\$\.(\w+)(.*)`", error):
        words = ", ".join(dict.fromkeys(_words(get_type_hints(kind)[wrong[2]])))
        return f"{wrong[2]} takes {words}, not {wrong[1]}."
    if re.search(r"got `object` - at `.*\[\.\.\.\]`", error):
        error += f".{_QUOTE_DOTS}"
    return error.replace("`$.", "`").replace(r"matching regex '\\S'", "that is not empty")


def _words(annotation: object) -> Iterator[str]:
    """Every word that the literals inside a type allow."""
    for part in get_args(annotation):
        yield from (part,) if isinstance(part, str) else _words(part)
