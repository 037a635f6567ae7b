"""The three tiers, and the step from one to the next."""

from typing import get_args

from orchestrator.core.tasks import Tier

TIERS: tuple[Tier, ...] = get_args(Tier)


def raised(tier: Tier, steps: int) -> Tier:
    return TIERS[min(TIERS.index(tier) + steps, len(TIERS) - 1)]


def next_tier(tier: object) -> Tier | None:
    """The tier above. The top tier gives itself, and anything that is not a tier gives None."""
    return next((raised(known, 1) for known in TIERS if known == tier), None)
