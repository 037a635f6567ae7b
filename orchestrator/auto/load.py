"""Reading and editing `[auto]` in `orchestrator.toml`."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import msgspec
from msgspec.structs import replace

from orchestrator.auto.endpoints import VARIABLE, accept, accept_command, is_accepted
from orchestrator.auto.load_families import load_families, load_presets
from orchestrator.auto.settings import Auto, AutoSettings, Service
from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.project.catalog import load_catalog
from orchestrator.project.data import read_catalog_file
from orchestrator.project.gsd_config import editing_settings
from orchestrator.project.root import Project
from orchestrator.project.settings import convert_table, read_settings
from orchestrator.project.urls import is_loopback, url_fault
from orchestrator.routing.keys import merged


@cache
def load_services() -> Mapping[str, Service]:
    return msgspec.convert(read_catalog_file("services.toml"), dict[str, Service])


def load_auto(project: Project | None, overlay: Mapping[str, Any] = {}) -> Auto:
    """The settings as the file has them now, with the user's own `overlay` laid over them."""
    written = _changed(read_settings(project.settings_path).auto, project.fixed_auto) if project else {}
    auto = parse_auto(project, _changed(written, overlay))
    return replace(auto, accepted=bool(overlay.get("endpoint")) or is_accepted(auto.service.endpoint))


def unaccepted(auto: Auto) -> str | None:
    """Why nothing is sent to the service, and what to do about it."""
    endpoint = auto.service.endpoint
    vendors = (service.endpoint for service in load_services().values())
    # The record is read again because it may have changed, and because a Temporal worker has its own.
    if auto.accepted or is_loopback(endpoint) or endpoint in vendors or is_accepted(endpoint):
        return None
    return (
        "nothing is sent to the project's endpoint until you accept it. "
        f"If you trust it, run `{accept_command(endpoint)}`, or in CI set {VARIABLE} to it"
    )


def parse_auto(project: Project | None, table: Mapping[str, Any]) -> Auto:
    where = f"{project.settings_path}: [auto]" if project else "auto"
    settings = convert_table(table, AutoSettings, where)
    settings = replace(settings, service=settings.service.strip().lower())
    services, presets, families = load_services(), load_presets(project), load_families(project)
    named = [("service", settings.service, services), ("preset", settings.preset, presets)]
    for kind, name, known in (*named, *(("family", name, families) for name in settings.slot_starts)):
        if name not in known:
            hint = did_you_mean(name, known) or f" Use one of {', '.join(known)}."
            raise InputError(f"{where}: there is no {kind} '{name}'.{hint}")

    usual = services[settings.service]
    if usual.endpoint and settings.endpoint not in (None, usual.endpoint):
        raise InputError(
            f'{where}: {usual.key} goes only to {usual.endpoint}. For another endpoint, set service = "custom".'
        )
    service = Service(usual.key, usual.endpoint or settings.endpoint or "", settings.model or usual.model)
    if not (service.endpoint and service.model):
        raise InputError(f"{where}: the service '{settings.service}' needs both `endpoint` and `model`.")
    if fault := url_fault(service.endpoint, "https://example.com/v1/systemone"):
        raise InputError(f"{where}: endpoint {fault}.")
    if not (service.endpoint.lower().startswith("https:") or is_loopback(service.endpoint)):
        raise InputError(f"{where}: endpoint must use https, unless it is on this machine.")
    return Auto(settings, service, presets[settings.preset], families)


def set_auto(project: Project, changes: Mapping[str, Any]) -> Auto:
    """Write keys of `[auto]`, all or none, keeping the file's comments. None unsets a key.

    Setting a main model that is in no family also sets the mode to MANUAL, where it stays until the user changes it.
    Setting `endpoint` also records that the user accepts it.
    """
    with editing_settings(project) as document:
        document.setdefault("auto", {})
        table = document["auto"]
        wanted = _changed(table.unwrap(), changes)
        auto = parse_auto(project, wanted)
        if auto.settings.mode == "auto" and (lock := main_lock(project, auto)):
            if "mode" in changes:
                raise InputError(f"nothing was written: {lock}.")
            auto = parse_auto(project, wanted := {**wanted, "mode": "manual"})
        if changes.get("endpoint"):
            accept(auto.service.endpoint)
        _write(table, wanted)
    return auto


def main_lock(project: Project | None, auto: Auto) -> str | None:
    """Why `main_model` locks routing to MANUAL, or None if it does not."""
    main = auto.settings.main_model
    return auto.lock(load_catalog(project.settings if project else None).full_id(main)) if main else None


def _changed(table: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    before = str(table.get("service", AutoSettings().service)).lower()
    if "service" in changes and str(changes["service"] or AutoSettings().service).lower() != before:
        # One service's address and model mean nothing to the next.
        changes = {"endpoint": None, "model": None, **changes}
    return {key: value for key, value in merged(table, changes).items() if value is not None}


def _write(table: Any, wanted: Mapping[str, Any]) -> None:
    """Touch only what differs, so that comments stay where they are."""
    for key in [key for key in table if key not in wanted]:
        del table[key]
    for key, value in wanted.items():
        if isinstance(value, Mapping) and isinstance(table.get(key), Mapping):
            _write(table[key], value)
        elif table.get(key) != value:
            table[key] = value
