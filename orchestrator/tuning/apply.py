"""Writing a recommendation where the resolver reads it."""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from orchestrator.core.errors import InputError
from orchestrator.core.tasks import Tier
from orchestrator.project.config import load_config, replace_text, set_config_values
from orchestrator.project.documents import read_text
from orchestrator.project.root import Project
from orchestrator.project.settings import MAX_SETTINGS_SIZE
from orchestrator.routing.keys import KILL_SWITCH, lookup
from orchestrator.routing.tiers import TIERS


class Change(Struct, frozen=True):
    key: str
    old: object
    new: object


def apply_ladder(project: Project, ladder: Sequence[str], warn: Callable[[str], None]) -> list[Change]:
    """Make a light-tier task climb exactly this ladder. Tiers above its end get its last model."""
    if label := next((model for model in ladder if len(model.split()) > 1), None):
        raise InputError(
            f"nothing was written: '{label}' is not a model's id. Write the ladder in the workflow, as `ladder:`."
        )
    config = load_config(project)
    values: dict[str, object] = {"dynamic_routing.enabled": True, "dynamic_routing.max_escalations": len(ladder) - 1}
    for at, tier in enumerate(TIERS):
        values[f"dynamic_routing.tier_models.{tier}"] = ladder[min(at, len(ladder) - 1)]
    changes = [Change(key, old, new) for key, new in values.items() if (old := lookup(config.data, key)) != new]
    if changes:
        set_config_values(project, values)
    if not config.escalate_on_failure:
        warn(f"the kill-switch is on, so no task will climb. Lift it with `orchestrate config set {KILL_SWITCH} true`.")
    if config.model_overrides:
        warn(f"model_overrides still pins {', '.join(config.model_overrides)}.")
    return changes


def apply_tiers(project: Project, tiers: Mapping[str, Tier]) -> list[Change]:
    """Set agents' starting tiers in orchestrator.toml, keeping its comments and order."""
    import tomlkit

    old, path = project.settings.tiers, project.settings_path.resolve()
    changes = [Change(f"tiers.{name}", old.get(name), tier) for name, tier in tiers.items() if old.get(name) != tier]
    if changes:
        document = tomlkit.parse(read_text(path, MAX_SETTINGS_SIZE) if path.exists() else "")
        document.setdefault("tiers", tomlkit.table()).update(tiers)
        try:
            replace_text(path, tomlkit.dumps(document))
        except OSError as error:
            raise InputError(f"{project.settings_path}: cannot be written: {error.strerror}.") from None
    return changes
