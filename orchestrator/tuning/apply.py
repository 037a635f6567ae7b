"""Writing a recommendation where the resolver reads it."""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from orchestrator.core.errors import InputError
from orchestrator.core.tasks import Tier
from orchestrator.project.config import editing_settings, load_config, set_config_values
from orchestrator.project.root import Project
from orchestrator.routing.keys import KILL_SWITCH, lookup
from orchestrator.routing.tiers import TIERS
from orchestrator.tuning.slots import Proposal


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


def apply_starts(project: Project, tiers: Mapping[str, Tier], proposals: Sequence[Proposal]) -> list[Change]:
    """Write agents' starting tiers and AUTO's starts to orchestrator.toml, keeping its comments and order."""
    old = project.settings.tiers
    moves = [(("tiers", name), old.get(name), tier) for name, tier in tiers.items() if old.get(name) != tier]
    wanted = [*moves, *((("auto", *one.key), one.old, one.new) for one in proposals)]
    if wanted:
        with editing_settings(project) as document:
            for (*sections, key), _, new in wanted:
                table = document
                for section in sections:
                    table.setdefault(section, {})
                    table = table[section]
                table[key] = new
    return [Change(".".join(path), was, new) for path, was, new in wanted]
