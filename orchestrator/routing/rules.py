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
    """One attempt of one task. `tier_models` is empty while dynamic routing is off."""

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
    """A `pin` is never replaced. A `rung` has no tier. A `preset` is what `resolve_model_ids: "omit"` blanks."""

    name: str
    kind: Literal["pin", "rung", "slot", "preset"]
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
    Rule("dynamic_routing", "slot", lambda ask: ask.tier_models.get(ask.tier or "")),
    Rule("models", "preset", _phase_model),
    Rule("model_profile", "preset", _profile_model),
    Rule("default", "preset", _default_model),
)


def choose(ask: Question) -> tuple[Rule, Rung]:
    rule, answer = next((rule, answer) for rule in RULES if (answer := rule.answer(ask)) is not None)
    return rule, Rung(answer) if isinstance(answer, str) else answer


def phase_choices(catalog: Catalog) -> tuple[str, ...]:
    """What `models.<phase>` may be. GSD takes no full id there."""
    return (*catalog.tiers.values(), INHERIT)
