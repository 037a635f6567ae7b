"""Which model an attempt gets: an ordered table of rules, of which the first to answer wins."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from msgspec import Struct

from orchestrator.core.judgements import AUTO_RULE
from orchestrator.core.tasks import Agent, Rung, Task, Tier
from orchestrator.routing.catalog import Catalog
from orchestrator.routing.config import DEFAULT_PROFILE, RoutingConfig
from orchestrator.routing.tiers import raised

INHERIT = "inherit"


class Question(Struct, frozen=True):
    """What the rules look at: one attempt of one task. `tier_models` is empty while dynamic routing is off."""

    config: RoutingConfig
    catalog: Catalog
    task: Task
    agent: Agent
    tier_models: Mapping[str, str]
    attempt: int
    # The rungs that AUTO has bound the task to.
    bound: tuple[Rung, ...] = ()

    @property
    def judged(self) -> Rung | None:
        return self.bound[min(self.attempt, len(self.bound) - 1)] if self.bound else None

    @property
    def start(self) -> Tier | None:
        return self.task.tier or self.agent.tier

    @property
    def tier(self) -> Tier | None:
        return raised(self.start, self.attempt) if self.start and self.tier_models else self.start


class Rule(NamedTuple):
    """One source of a model. Its `kind` is one of:

    `pin`: a fixed model, which neither escalation nor a fallback replaces.
    `rung`: a step of the task's own ladder or of AUTO's, which has no tier.
    `tier`: the model that `tier_models` gives the attempt's tier.
    `profile`: a default by phase or profile, which `resolve_model_ids: "omit"` leaves to the runtime.
    """

    name: str
    kind: Literal["pin", "rung", "tier", "profile"]
    answer: Callable[[Question], Rung | str | None]


def _task_ladder(ask: Question) -> Rung | str | None:
    rungs = ask.task.ladder
    return rungs[min(ask.attempt, len(rungs) - 1)] if rungs else None


def _phase_model(ask: Question) -> str | None:
    model = ask.config.models.get(ask.agent.phase or "")
    return model if model in phase_choices(ask.catalog) else None


def _profile_model(ask: Question) -> str | None:
    profile, columns = ask.config.model_profile, ask.agent.profiles
    if profile == INHERIT:
        return INHERIT if ask.start or columns else None
    return columns.get(profile) or (ask.catalog.tiers[ask.start] if ask.start else columns.get(DEFAULT_PROFILE))


def _default_model(ask: Question) -> str:
    profile, defaults = ask.config.model_profile, ask.catalog.defaults
    return INHERIT if profile == INHERIT else defaults.get(profile, defaults[DEFAULT_PROFILE])


RULES = (
    Rule("explore", "pin", lambda ask: ask.task.model if ask.task.trial else None),
    Rule("model", "pin", lambda ask: ask.task.model),
    Rule("model_overrides", "pin", lambda ask: ask.config.model_overrides.get(ask.agent.name)),
    Rule("ladder", "rung", _task_ladder),
    Rule(AUTO_RULE, "rung", lambda ask: ask.judged.model if ask.judged else None),
    Rule("dynamic_routing", "tier", lambda ask: ask.tier_models.get(ask.tier or "")),
    Rule("models", "profile", _phase_model),
    Rule("model_profile", "profile", _profile_model),
    Rule("default", "profile", _default_model),
)


def choose(ask: Question) -> tuple[Rule, Rung]:
    rule, answer = next((rule, answer) for rule in RULES if (answer := rule.answer(ask)) is not None)
    return rule, Rung(answer) if isinstance(answer, str) else answer


def phase_choices(catalog: Catalog) -> tuple[str, ...]:
    """What `models.<phase>` may be. GSD takes no full id there."""
    return (*catalog.tiers.values(), INHERIT)
