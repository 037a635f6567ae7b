"""Telling the user where a config will not do what it seems to."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import TYPE_CHECKING

from orchestrator.core.errors import did_you_mean
from orchestrator.core.tasks import Agent, Check, Task
from orchestrator.routing.catalog import Catalog
from orchestrator.routing.config import RoutingConfig
from orchestrator.routing.rules import choose, phase_choices

if TYPE_CHECKING:
    from orchestrator.routing.router import Router

_NOT_ACTED_ON = ("model_policy", "fast_mode")


def alias_warnings(config: RoutingConfig, catalog: Catalog) -> Iterator[str]:
    """Warnings for keys that take only an alias, and hold something else."""
    choices = phase_choices(catalog)
    for phase, model in config.models.items():
        if model not in choices:
            hint = did_you_mean(model, choices) or " Give a full id in model_overrides or dynamic_routing.tier_models."
            yield f'models.{phase} must be one of {", ".join(choices)}, not "{model}", so it is ignored.{hint}'
    aliases = catalog.runtime(catalog.home).aliases
    for runtime, entries in config.model_profile_overrides.items():
        for alias in (alias for alias in entries if alias not in aliases):
            hint = did_you_mean(alias, aliases) or f" The aliases are {', '.join(aliases)}."
            yield f"model_profile_overrides.{runtime}.{alias} is not an alias, and is ignored.{hint}"


def agent_warnings(config: RoutingConfig, agents: Mapping[str, Agent]) -> Iterator[str]:
    for section, names in ("model_overrides", config.model_overrides), ("effort.agent_overrides", config.agent_efforts):
        for name in (name for name in names if name not in agents):
            yield f"{section}.{name} names no known agent.{did_you_mean(name, agents)}"


def routing_notes(router: "Router", tasks: Iterable[Task]) -> list[str]:
    data = router.config.data
    notes = [f"{key} is a GSD routing key that has no effect here." for key in _NOT_ACTED_ON if data.get(key)]
    # Tasks that route alike share one ladder, and get each warning once.
    distinct = {id(router.ladder(task)): task for task in _with_checkers(tasks)}
    for task in distinct.values():
        notes += [*_ignored_settings(router, task), *_missing_tier_models(router, task), *_downward_steps(router, task)]
        notes += _unserved_fallbacks(router, task)
    return list(dict.fromkeys(notes))


def _with_checkers(tasks: Iterable[Task]) -> Iterator[Task]:
    for task in tasks:
        yield task
        for index, check in enumerate(task.checks):
            if isinstance(check, Check) and check.agent:
                yield task.checker(index)


def _ignored_settings(router: "Router", task: Task) -> Iterator[str]:
    if task.trial:
        return
    ladder = router.ladder(task)
    rule, rung = choose(router.question(task))
    who = f"task '{task.name}'" if task.model or task.ladder or task.tier else task.agent
    if rule.kind == "pin" and (task.ladder or not ladder.disabled):
        by = "its `model`" if task.model else f"model_overrides.{task.agent}"
        yield f"{who} is pinned to {rung.model} by {by}, so escalation cannot change its model."
    elif task.ladder and not ladder.disabled and ladder.max_escalations < len(task.ladder) - 1:
        yield (
            f"{who} never reaches its last rung: dynamic_routing.max_escalations is {ladder.max_escalations}. "
            f"Raise it to {len(task.ladder) - 1}, in the project's config or the workflow's `config`."
        )
    elif task.ladder and ladder.disabled and len(task.ladder) > 1:
        yield f"{who} stays on its first rung: {ladder.disabled}."
    elif rule.kind == "profile" and task.tier and not router.tier_models and ladder.agent.profiles:
        yield f"{who} sets a tier, but its model comes from {rule.name} until dynamic routing has tier_models."


def _missing_tier_models(router: "Router", task: Task) -> Iterator[str]:
    if not (router.config.enabled or router.escalate):
        return
    ask = router.question(task)
    if choose(ask)[0].kind in ("pin", "rung"):
        return
    if ask.start is None:
        yield f"{task.agent} has no tier, so escalation cannot change its model. Give it or its task a `tier`."
    elif not router.tier_models:
        yield "dynamic_routing has no tier_models, so escalation cannot change a model. `orchestrate init` fills them."
    else:
        for route in router.ladder(task).routes:
            if route.tier not in router.tier_models:
                yield f"dynamic_routing.tier_models.{route.tier} is empty, so that tier falls to the next rule."


def _downward_steps(router: "Router", task: Task) -> Iterator[str]:
    for one, other in pairwise(router.ladder(task).routes):
        if router.catalog.outranks(one.model, other.model):
            where = f"of task '{task.name}'" if task.ladder else f"from the {one.tier} tier to {other.tier}"
            yield f"the ladder {where} goes down: {one.model}, then {other.model}."


def _unserved_fallbacks(router: "Router", task: Task) -> Iterator[str]:
    backend = f"back end '{task.backend}'" if task.backend else "the default back end"
    for model in router.config.provider_escalation:
        if router.fallback(model, task) is None:
            yield (
                f"provider_escalation skips {model}, which {backend} does not serve. "
                f'List it on one that does: `models = ["{model}"]` under [backends.NAME] in orchestrator.toml.'
            )
