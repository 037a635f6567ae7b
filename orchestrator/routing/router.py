"""The resolver: from a config and a task to the task's whole ladder."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from msgspec.structs import replace

from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.core.judgements import Judgement
from orchestrator.core.routes import Ladder, Route
from orchestrator.core.tasks import Agent, Effort, Rung, Task
from orchestrator.routing.catalog import Catalog
from orchestrator.routing.config import DEFAULT_CAP, FULL_CAP, GSD_EFFORTS, RoutingConfig
from orchestrator.routing.efforts import HIGHEST_AUTOMATIC, fitted, higher, step_up
from orchestrator.routing.keys import KILL_SWITCH
from orchestrator.routing.rules import Question, Rule, choose
from orchestrator.routing.targets import Target, model_id
from orchestrator.routing.tiers import TIERS
from orchestrator.routing.warnings import agent_warnings, alias_warnings, routing_notes

if TYPE_CHECKING:
    from orchestrator.auto.rules import Case, Unjudged
    from orchestrator.auto.settings import Auto

__all__ = ["Router", "Target"]

_KILLED = f"the kill-switch is on; lift it with `orchestrate config set {KILL_SWITCH} true`"
_OFF = "dynamic routing is off; pass --escalate, or turn it on with `orchestrate init`"
# Not in `RULES`, because it applies after a rate limit and not by attempt number.
_FALLBACK = Rule("provider_escalation", "rung", lambda ask: None)


class Router:
    """A `Policy` over one config. `targets` describes each back end by name, and the default one under None."""

    def __init__(
        self,
        config: RoutingConfig,
        catalog: Catalog,
        agents: Mapping[str, Agent],
        targets: Mapping[str | None, Target],
        escalate: bool = False,
        effort_cap: Effort = HIGHEST_AUTOMATIC,
        auto: "Auto | None" = None,
    ) -> None:
        warnings = (*config.warnings, *alias_warnings(config, catalog), *agent_warnings(config, agents))
        self.config = replace(config, warnings=tuple(dict.fromkeys(warnings)))
        self.catalog, self.agents, self.targets = catalog, agents, targets
        self.escalate, self.effort_cap, self.auto = escalate, effort_cap, auto
        # Empty while dynamic routing is off.
        self.tier_models: Mapping[str, str] = config.tier_models if config.enabled else {}
        if escalate:
            self.tier_models = {tier: config.tier_models.get(tier, catalog.tiers[tier]) for tier in TIERS}
        self._ladders: dict[object, Ladder] = {}
        self._cases: dict[object, Case | Unjudged] = {}

    def ladder(self, task: Task, judgement: Judgement | None = None) -> Ladder:
        """The task's ladder. Rungs from an earlier AUTO judgement apply even if AUTO is now off."""
        bound = judgement.rungs if judgement else ()
        key = (
            task.agent,
            task.tier,
            task.model,
            task.effort,
            task.backend,
            tuple(task.ladder or ()),
            task.trial,
            bound,
        )
        try:
            return self._ladders[key]
        except KeyError:
            pass
        ladder = self._ladders[key] = self._build(task, bound)
        return ladder

    def judges(self, task: Task) -> bool:
        if self.auto is None or self.auto.settings.mode == "manual" or task.match_top:
            return False
        return self.case(task).is_judged

    def weigh(self, task: Task, history: object) -> None:
        """Only a batch's sample can say that an answer is not to be trusted."""

    def case(self, task: Task) -> "Case | Unjudged":
        """What AUTO would ask about the task, or why it would not."""
        assert self.auto is not None
        key = (id(self.ladder(task)), *(task.extras or ()))
        if key not in self._cases:
            self._cases[key] = self.auto.case(self, task)
        return self._cases[key]

    def notes(self, tasks: Iterable[Task]) -> list[str]:
        """Warnings about routing that will not work as it seems to for these tasks and their checkers."""
        return routing_notes(self, tasks)

    def target(self, backend: str | None) -> Target:
        return self.targets.get(backend, Target())

    def question(self, task: Task) -> Question:
        """What the rules are asked for the task's first attempt."""
        if task.agent not in self.agents:
            raise InputError(f"there is no agent '{task.agent}'.{did_you_mean(task.agent, self.agents)}")
        return Question(self.config, self.catalog, task, self.agents[task.agent], self.tier_models, 0)

    def fallback(self, model: str, task: Task) -> Rung | None:
        """Where a `provider_escalation` model would run; None when no back end serves its vendor."""
        for backend in (task.backend, *self.targets):
            if model in self.target(backend).models:
                return Rung(model, backend=backend)
        return Rung(model, backend=task.backend) if self.serves(task.backend, model) else None

    def serves(self, backend: str | None, model: str) -> bool:
        """False only when the back end is known to serve another vendor alone."""
        runtime = self.catalog.runtime(self.target(backend).runtime)
        vendor = None if model.lower() in runtime.aliases else self.catalog.model(model).provider
        return not vendor or runtime.provider in (None, vendor)

    def _build(self, task: Task, bound: tuple[Rung, ...]) -> Ladder:
        first, disabled = replace(self.question(task), bound=bound), self._disabled(task)
        cap = self._cap(task)
        fallbacks = self._fallbacks(first)[:cap]
        if self._is_on_light_ladder(first):
            steps = len(self.config.light_ladder) - 1
            cap = steps if self.config.max_escalations is None else min(steps, cap)
        # No rule changes its answer past this attempt, so a repeat there is final, however high the cap.
        settled = max(len(task.ladder or ()), len(TIERS))
        routes = [self._route(first, *choose(first))]
        for attempt in range(1, 1 if disabled else cap + 1):
            ask = replace(first, attempt=attempt)
            routes.append(self._route(ask, *choose(ask), before=routes[-1]))
            if attempt >= settled and routes[-1] == routes[-2]:
                break
        while len(routes) > 1 and routes[-1] == routes[-2]:
            routes.pop()
        return Ladder(first.agent, tuple(routes), cap, disabled, fallbacks)

    def _cap(self, task: Task) -> int:
        if task.trial:
            return 0
        if self.config.max_escalations is not None:
            return self.config.max_escalations
        if task.ladder:
            return len(task.ladder) - 1
        return FULL_CAP if self.escalate else DEFAULT_CAP

    def _is_on_light_ladder(self, ask: Question) -> bool:
        ladder = self.config.light_ladder
        if not ladder or ladder != tuple(map(self.tier_models.get, TIERS))[: len(ladder)]:
            return False
        return ask.start == TIERS[0] and choose(ask)[0].kind == "tier"

    def _disabled(self, task: Task) -> str | None:
        if not self.config.escalate_on_failure:
            return self.config.held or _KILLED
        asked = bool(task.ladder) if self.config.enabled is None else self.config.enabled
        return None if self.escalate or asked else _OFF

    def _fallbacks(self, ask: Question) -> tuple[Route, ...]:
        switched_off = not self.config.escalate_on_failure or (self.config.enabled is False and not self.escalate)
        if switched_off or ask.bound or choose(ask)[0].kind == "pin":
            return ()
        rungs = (self.fallback(model, ask.task) for model in self.config.provider_escalation)
        # The task's back end is not filled in again: None here may mean that the default one lists the model.
        anywhere = replace(ask, task=replace(ask.task, backend=None))
        return tuple(self._route(anywhere, _FALLBACK, rung) for rung in rungs if rung)

    def _route(self, ask: Question, rule: Rule, rung: Rung, before: Route | None = None) -> Route:
        config, backend = self.config, rung.backend or ask.task.backend
        model, paired = model_id(rung.model, self.target(backend), config, self.catalog, rule.kind == "profile")
        known = self.catalog.model(model)
        tier = ask.start if rule.kind in ("pin", "rung") else ask.tier
        pinned = rung.effort or ask.task.effort or config.agent_efforts.get(ask.agent.name)
        judged = ask.judged.effort if ask.judged and ask.judged.model == model else None
        default = config.default_effort
        # Only GSD's agents have profiles.
        if default and ask.agent.profiles:
            default = GSD_EFFORTS.get(tier, default)
        usual = None if tier in config.inheriting_tiers else config.tier_efforts.get(tier or "") or default or paired
        inherits = ask.agent.name in config.inheriting_agents
        effort = fitted(pinned if inherits else pinned or judged or usual, known)
        if before and not (pinned or inherits) and (before.model, before.backend) == (model, backend):
            effort = higher(effort, step_up(before.effort, known, self.effort_cap))
        shown_tier = None if rule.kind == "rung" else tier
        place = list(ask.task.ladder or ()).index(rung) if rung.params or rung.headers else None
        return Route(model, effort, rule.name, shown_tier, backend, self.catalog.provider(model), place)
