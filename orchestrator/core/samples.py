"""What a `match_top` batch has learnt from its sample. These structs are stored in events."""

from typing import Literal

from msgspec import Struct

# The name of the decision to trust an answer, among an attempt's checks.
MATCH_TOP = "match_top"

# A batch fits its gates on one sample and tests them on another. It then trusts them, or sends all to the top.
Stage = Literal["fit", "test", "trust", "top"]


class Answer(Struct, frozen=True, array_like=True, gc=False):
    """One rung's reply to an item. `same_as` lists the lower rungs that gave the same answer."""

    rung: int
    # Whether it passed the task's own checks.
    usable: bool
    confidence: float | None
    cost_usd: float | None
    same_as: tuple[int, ...] = ()
    # A hard failure, which ends the item.
    failed: bool = False


class Gate(Struct, frozen=True, gc=False):
    """A logistic model of the chance that a rung's answer differs from the last rung's."""

    rung: int
    # The confidences in the sample, in order. Empty for a rung that gives none.
    confidences: tuple[float, ...]
    weights: tuple[float, ...] = ()
    # Added to the rung's scores. An answer must be safer to be kept where the next rung costs little.
    handicap: float = 0.0


class Plan(Struct, frozen=True, omit_defaults=True):
    """How a batch's items are run at one stage. Its sample is the places from `first` to `upto` of a shuffle."""

    # Hashes of the task, and of its items and models.
    definition: str
    population: str
    seed: str
    size: int
    target: float
    models: tuple[str, ...]
    # What the rungs are called, where two of them have the same model.
    aliases: tuple[str, ...] = ()
    # How many samples came before this one, and how many of the answers that they let through may differ.
    earlier_samples: int = 0
    earlier_differences: int = 0
    stage: Stage = "fit"
    first: int = 0
    upto: int = 0
    # The rungs below the last that an item is put to.
    rungs: tuple[int, ...] = ()
    gates: tuple[Gate, ...] = ()
    # An answer whose score is below this is kept.
    threshold: float = 0.0
    # The share of the test sample that this threshold would have answered as the last rung did.
    share_seen: float | None = None
    # Why the items go to the top.
    reason: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return self.aliases or self.models

    @property
    def is_sampling(self) -> bool:
        return self.stage in ("fit", "test")

    @property
    def allowance(self) -> int:
        """How many more outputs may differ from the last rung's."""
        return max(int((1 - self.target) * self.size + 1e-9) - self.earlier_differences, 0)


class Sample(Struct):
    """A batch's events folded into one value. `rows` has each sampled item's answers, by its place in the shuffle."""

    plan: Plan
    rows: dict[int, tuple[Answer, ...]] = {}
    # How many outputs each rung gave, and how many of those were a lower rung's.
    answered: dict[str, int] = {}
    trusted: int = 0
    cost_usd: float | None = 0.0
    # Over every sample: how many items the last rung answered, what that cost, and what the lower rungs cost.
    top_answers: int = 0
    top_usd: float = 0.0
    lower_usd: float = 0.0


class MatchSummary(Struct, frozen=True):
    """What came of a `match_top` batch. `top_cost_usd` is the last rung's mean cost on the sample, times `items`."""

    promised: float
    # None until the sample is complete.
    share_seen: float | None
    items: int
    sampled: int
    answered: dict[str, int]
    top_model: str
    cost_usd: float | None
    top_cost_usd: float | None
    # Why the items went to the top model, if they did.
    reason: str | None = None
