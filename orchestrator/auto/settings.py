"""AUTO's settings, with the service, the preset and the families that they name."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta, Struct

from orchestrator.auto.families import Family, StartEffort, Text, family_of
from orchestrator.auto.presets import Preset
from orchestrator.core.judgements import Slot, Start
from orchestrator.core.tasks import Effort, Task
from orchestrator.routing.catalog import Catalog
from orchestrator.routing.efforts import HIGHEST_AUTOMATIC
from orchestrator.routing.ids import bare_id

if TYPE_CHECKING:
    from orchestrator.auto.rules import Case, Unjudged
    from orchestrator.routing.router import Router

Mode = Literal["manual", "auto"]
# The agent of a conversation's own turns. Any other task that continues a conversation is a fork.
MAIN_AGENT = "main-conversation"


class AutoSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[auto]` table. It cannot name a key's variable, so a file from a stranger cannot redirect one."""

    mode: Mode = "manual"
    service: str = "openrouter"
    endpoint: Text | None = None
    model: Text | None = None
    main_model: Text | None = None
    preset: str = "reasoning-depth"
    effort_cap: Effort = HIGHEST_AUTOMATIC
    timeout: Annotated[float, Meta(gt=0, le=120)] = 8.0
    allow: tuple[Text, ...] = ()
    # What `tune` proposes: by family, the slot that a judged one starts on; by model, the effort it starts from.
    slot_starts: Mapping[str, Mapping[Slot, Slot]] = {}
    effort_starts: Mapping[str, StartEffort] = {}


class Service(Struct, frozen=True, forbid_unknown_fields=True):
    """`key` is the name of a variable."""

    key: str
    endpoint: str = ""
    model: str = ""


class Auto(Struct, frozen=True):
    """`accepted` is whether the user who read the settings had accepted the endpoint, or gave it in Python."""

    settings: AutoSettings
    service: Service
    preset: Preset
    families: Mapping[str, Family]
    accepted: bool = False

    def case(self, router: "Router", task: Task) -> "Case | Unjudged":
        from orchestrator.auto.rules import open_case

        return open_case(router, task)

    def family(self, model: str) -> Family | None:
        return family_of(model, self.families.values())

    def lock(self, model: str) -> str | None:
        """Why a session with this main model, given as a full id, is locked to MANUAL; None if it is not."""
        if self.family(model):
            return None
        prefixes = ", ".join(f"{prefix}*" for family in self.families.values() for prefix in family.model_prefixes)
        return f"the main model '{model}' is in no family ({prefixes}), so routing is locked to MANUAL"

    def slot(self, family: Family, judged: Slot) -> Slot:
        return self.settings.slot_starts.get(family.id, {}).get(judged, judged)

    def start(self, model: str, catalog: Catalog) -> Start | None:
        """None for a model that gets no automatic effort."""
        known, full = catalog.model(model), catalog.full_id(model)
        if known.efforts is not None and not known.efforts:
            return None
        if effort := _listed(full, self.settings.effort_starts):
            return Start(effort, "settings")
        for family in self.families.values():
            if effort := _listed(full, family.effort_starts):
                return Start(effort, "family")
        return Start(known.default_effort, "catalog") if known.default_effort else None

    def unusable(self, model: str, effort: Effort | None, catalog: Catalog) -> str | None:
        """Why AUTO may not take this route."""
        known, full = catalog.model(model), catalog.full_id(model).lower()
        allowed = {catalog.full_id(entry).lower() for entry in self.settings.allow}
        if not catalog.knows(model):
            return f"{model} is not in the catalog (add it under [models] in orchestrator.toml)"
        if allowed and not allowed & {full, full.rpartition("/")[2], bare_id(full)}:
            return f"{model} is not on the allow-list"
        if effort and not known.accepts(effort):
            return f"{model} has no effort '{effort}' (it takes {', '.join(known.efforts or ['none'])})"
        return None


def _listed(model: str, starts: Mapping[str, StartEffort]) -> Effort | None:
    lowered = {name.lower(): effort for name, effort in starts.items()}
    return lowered.get(model.lower().rpartition("/")[2]) or lowered.get(bare_id(model))
