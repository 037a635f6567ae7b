"""AUTO's binding: what a decision service made of a task before it started.

These structs are stored in the journal, so a new field needs a default.
"""

from collections.abc import Mapping
from typing import Literal, get_args

from msgspec import Struct

from orchestrator.core.tasks import Effort, Rung

Slot = Literal["bounded", "analytical", "frontier"]
SLOTS: tuple[Slot, ...] = get_args(Slot)
UNCLEAR = "insufficient_context"
DEPTHS = {"lower": -1, "baseline": 0, "higher": 1}
# The two questions, and the answers that each allows.
LABELS: Mapping[str, tuple[str, ...]] = {"capability": (*SLOTS, UNCLEAR), "depth": tuple(DEPTHS)}

# The rule of a route whose model was judged.
AUTO_RULE = "auto"


class Answer(Struct, frozen=True, omit_defaults=True):
    """One question's answer, with only the figures that the service gave."""

    choice: str
    confidence: float | None = None
    probabilities: Mapping[str, float] = {}


class Start(Struct, frozen=True):
    """A model's recommended effort, which `depth` moves from, and who recommends it."""

    effort: Effort
    source: Literal["settings", "family", "catalog"]


class Judgement(Struct, frozen=True, omit_defaults=True):
    """With no `rungs` the task takes its ordinary route. `reason` says why, or why the judged slot was not used."""

    rungs: tuple[Rung, ...] = ()
    reason: str | None = None
    # Set when the task lacks a goal or a scope, and so waits for a person.
    question: str | None = None
    cost_usd: float | None = None
    answers: Mapping[str, Answer] = {}
    # That of the first rung, when its effort was judged.
    start: Start | None = None
    family: str | None = None
    preset: str | None = None
    service: str | None = None
    decision_model: str | None = None
    seconds: float = 0.0

    def choice(self, question: str) -> str | None:
        return self.answers[question].choice if question in self.answers else None
