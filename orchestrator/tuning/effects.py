"""What a change to the project's routing would do to each known task, according to the router."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec.structs import replace

from orchestrator.core.errors import InputError
from orchestrator.core.routes import Ladder
from orchestrator.core.tasks import Agent, Task, Tier
from orchestrator.project.agents import Agents
from orchestrator.project.gsd_config import load_config
from orchestrator.project.root import Project
from orchestrator.project.routers import build_router
from orchestrator.routing.keys import merged
from orchestrator.routing.router import Router, Target
from orchestrator.routing.targets import model_id
from orchestrator.tuning.known import Known


class Effect(NamedTuple):
    """`harmless`: it still tries every model that it did, in the same order. `fits`: it gets the wanted ladder."""

    where: str
    task: Task
    checker: bool
    after: Ladder
    harmless: bool
    fits: bool


def effects(
    project: Project,
    known: Sequence[Known],
    wanted: Sequence[str],
    config: Mapping[str, Any] = {},
    tiers: Mapping[str, Tier] = {},
) -> Iterator[Effect]:
    """The effect on each task of adding `config` and `tiers` to the project's. A workflow's own values still win."""
    for one in known:
        own = dict(one.agents)
        for name, tier in tiers.items():
            agent = own.get(name, Agent(name))
            own[name] = replace(agent, tier=agent.tier or tier)
        # A workflow that cannot be routed cannot be run either.
        with suppress(InputError):
            now, then = (
                build_router(project, load_config(project, overlay), Agents(project, agents), escalate=one.escalate)
                for overlay, agents in ((one.config, one.agents), (merged(config, one.config), own))
            )
            for checker, tasks in enumerate((one.tasks, one.checkers)):
                for task in tasks:
                    before, after = _models(now.ladder(task)), _models(then.ladder(task))
                    harmless, fits = _same(then, before, after[: len(before)]), _same(then, wanted, after)
                    yield Effect(one.where, task, bool(checker), then.ladder(task), harmless, fits)


def _models(ladder: Ladder) -> list[str]:
    return list(dict.fromkeys(ladder.models))


def _same(router: Router, these: Sequence[str], those: Sequence[str]) -> bool:
    """An alias is the same as any back end's id for it."""

    def ids(model: str) -> set[str]:
        targets = map(Target, router.catalog.runtimes)
        return {model, *(model_id(model, target, router.config, router.catalog, False)[0] for target in targets)}

    return len(these) == len(those) and all(
        a == b or a in ids(b) or b in ids(a) for a, b in zip(these, those, strict=True)
    )
