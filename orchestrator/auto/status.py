"""AUTO's effective settings, for the CLI and the dashboard. `auto.load.set_auto` changes them."""

import os
from collections.abc import Mapping

from msgspec import Struct

from orchestrator.auto.families import Family
from orchestrator.auto.load import load_auto, load_services, unaccepted
from orchestrator.auto.load_families import load_presets
from orchestrator.auto.presets import Preset
from orchestrator.auto.rules import Case, main_model
from orchestrator.auto.settings import AutoSettings, Mode
from orchestrator.core.judgements import SLOTS, Slot, Start
from orchestrator.core.tasks import DEFAULT_AGENT, Task
from orchestrator.project.agents import Agents
from orchestrator.project.gsd_config import load_config
from orchestrator.project.root import Project
from orchestrator.project.routers import build_router


class ServiceStatus(Struct, frozen=True):
    """`key` names a variable. Its value is never read out."""

    endpoint: str
    model: str
    key: str
    key_present: bool
    # What `model` is when the settings name none.
    default_model: str


class SlotStatus(Struct, frozen=True):
    """`starts_on` differs from the slot once a tuning has moved it. `unusable` says why its model cannot be used."""

    starts_on: Slot
    model: str
    start: Start | None
    unusable: str | None


class AutoStatus(Struct, frozen=True):
    """`mode` is the one in force: MANUAL while `locked` says why. `main_model` is that of a task with no agent.

    `unaccepted` says how to accept the endpoint, while nothing may be sent to it.
    """

    mode: Mode
    locked: str | None
    unaccepted: str | None
    settings: AutoSettings
    main_model: str
    family: str | None
    slots: Mapping[Slot, SlotStatus]
    services: Mapping[str, ServiceStatus]
    presets: Mapping[str, Preset]
    families: Mapping[str, Family]
    # False while the settings name no service, and the default stands in.
    service_chosen: bool


def status(project: Project) -> AutoStatus:
    """Raises `InputError` for a fault in the settings, a family or a preset."""
    auto = load_auto(project)
    router = build_router(project, load_config(project), Agents(project), auto=auto)
    main = main_model(router, Task(DEFAULT_AGENT), auto.settings.main_model)
    family, slots = auto.family(main), {}
    if family:
        case = Case(auto, router.catalog, family, main)
        for slot in SLOTS:
            model = case.slot_model(first := auto.slot(family, slot))
            slots[slot] = SlotStatus(first, model, auto.start(model, router.catalog), case.unusable(model))
    usual = load_services()
    services = {
        name: ServiceStatus(
            one.endpoint, one.model, one.key, bool(os.environ.get(one.key, "").strip()), usual[name].model
        )
        for name, one in {**usual, auto.settings.service: auto.service}.items()
    }
    return AutoStatus(
        auto.settings.mode if family else "manual",
        auto.lock(main),
        unaccepted(auto),
        auto.settings,
        main,
        family.id if family else None,
        slots,
        services,
        load_presets(project),
        auto.families,
        "service" in project.settings.auto,
    )
