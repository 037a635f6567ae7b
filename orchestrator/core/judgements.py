"""AUTO's binding: what a decision service made of a task before it started."""

from msgspec import Struct

from orchestrator.core.tasks import Rung


class Judgement(Struct, frozen=True, omit_defaults=True):
    """With no `rungs` the task takes its ordinary route, and `reason` says why."""

    rungs: tuple[Rung, ...] = ()
    reason: str | None = None
    # Set when the task lacks a goal or a scope, and so waits for a person.
    question: str | None = None
    cost_usd: float | None = None
