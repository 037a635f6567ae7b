"""Turning an alias into the id that a back end knows."""

from collections.abc import Sequence

from msgspec import Struct

from orchestrator.core.tasks import Effort
from orchestrator.routing.catalog import Catalog, Entry
from orchestrator.routing.config import RoutingConfig


class Target(Struct, frozen=True):
    """What routing needs to know of a back end.

    `runtime` is the one whose ids replace aliases. None follows the config, as GSD does, and the empty string leaves
    aliases alone. `models` are those that `provider_escalation` sends here.
    """

    runtime: str | None = None
    models: Sequence[str] = ()


def model_id(
    model: str, target: Target, config: RoutingConfig, catalog: Catalog, omittable: bool
) -> tuple[str, Effort | None]:
    """The id to send, and the effort that the runtime pairs with it. `omittable` is whether a profile rule chose it."""
    alias = model.lower()
    # GSD hands its home runtime the alias itself, unless `resolve_model_ids` says otherwise.
    follows_config = target.runtime is None
    runtime = config.runtime if follows_config and config.runtime != catalog.home else target.runtime
    ours = catalog.runtime(runtime).aliases.get(alias, Entry())
    theirs = config.model_profile_overrides.get(runtime or "", {}).get(alias, Entry())
    if mapped := theirs.model or ours.model:
        return mapped, theirs.reasoning_effort or ours.reasoning_effort
    if config.resolve_model_ids == "omit" and omittable:
        return "", None
    if config.resolve_model_ids is True and follows_config:
        return catalog.full_id(model), None
    return model, None
