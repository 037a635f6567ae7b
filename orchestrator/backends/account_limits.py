"""The limits of `[backends.TYPE]` in a project's settings, which hold for every back end that calls that account."""

from importlib import import_module
from typing import TypeVar

from msgspec.structs import replace

from orchestrator.core.workflows import BackendSpec
from orchestrator.project.root import Project

_Limit = TypeVar("_Limit", int, float)


def sets_only_limits(table: BackendSpec, kind: str) -> bool:
    changes = table.argv or table.base_url is not None or table.api_key_env or table.params or table.headers
    return table.type == kind and not changes


def account_of(spec: BackendSpec, project: Project | None) -> BackendSpec | None:
    """The project's table for the type of this back end, if it has limits and they are for the same account."""
    tables = project.settings.backends if project else {}
    table = tables.get(spec.type) or next((each for name, each in tables.items() if name.lower() == spec.type), None)
    if table and (table.concurrency or table.requests_per_minute) and sets_only_limits(table, spec.type):
        return table if _has_the_usual_account(spec) else None
    return None


def within_account(spec: BackendSpec, project: Project | None) -> BackendSpec:
    """The back end with the lower of its own limits and its account's."""
    if (account := account_of(spec, project)) is None:
        return spec
    return replace(
        spec,
        concurrency=_lower(spec.concurrency, account.concurrency),
        requests_per_minute=_lower(spec.requests_per_minute, account.requests_per_minute),
    )


def _lower(one: _Limit | None, other: _Limit | None) -> _Limit | None:
    return min(one, other) if one and other else one or other


def _has_the_usual_account(spec: BackendSpec) -> bool:
    if spec.type == "command" or (spec.base_url is None and spec.api_key_env is None):
        return True
    if spec.type not in ("anthropic", "openai"):
        return False
    from orchestrator.backends.endpoint import Endpoint

    vendor = import_module(f"orchestrator.backends.{spec.type}").VENDOR
    return not Endpoint(vendor, spec).custom and spec.api_key_env in (None, *vendor.key_variables)
