"""What routing answers, and the questions that the loop asks it."""

from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct

from orchestrator.core.findings import Finding
from orchestrator.core.judgements import Judgement
from orchestrator.core.tasks import Agent, Effort, Task, Tier

if TYPE_CHECKING:
    from orchestrator.core.history import History


class Route(Struct, frozen=True, gc=False):
    """Where one attempt goes, and the rule that chose it. A model of `inherit` or `""` means: send none."""

    model: str
    effort: Effort | None = None
    rule: str = "default"
    tier: Tier | None = None
    # None is the run's default back end.
    backend: str | None = None
    # Whose account pays for the model, where the catalog or the id's prefix says.
    provider: str | None = None
    # The place in the task's ladder of the rung whose `params` and `headers` apply, if it has any.
    rung: int | None = None


class Ladder(Struct, frozen=True, dict=True):
    """Every route of one task under one policy. Attempts past the end of `routes` take the last."""

    agent: Agent
    routes: tuple[Route, ...]
    max_escalations: int
    # Why a soft failure is not re-spawned, with how to change that; None when it is.
    disabled: str | None = None
    # What `provider_escalation` allows, in order, when a route's quota or rate limit does not lift.
    fallbacks: tuple[Route, ...] = ()

    @cached_property
    def models(self) -> tuple[str, ...]:
        return tuple(route.model for route in self.routes)

    def route(self, attempt: int) -> Route:
        return self.routes[attempt if attempt < len(self.routes) else -1]


class Policy(Protocol):
    """Routing at one moment. A policy never changes: an edited config makes a new one."""

    def ladder(self, task: Task, judgement: Judgement | None = None) -> Ladder:
        """Raises `InputError` for an agent that does not exist."""

    def judges(self, task: Task) -> bool:
        """Whether AUTO is asked about this task before it starts."""

    def weigh(self, task: Task, history: "History") -> Finding | None:
        """Under `match_top`, whether to keep an answer that has passed its checks. None for one that stands anyway."""
