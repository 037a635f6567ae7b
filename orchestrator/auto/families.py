"""Model families: which model fills each of AUTO's slots, and the effort that each model starts from."""

from collections.abc import Iterable, Mapping
from itertools import permutations
from typing import Annotated, Literal

from msgspec import Meta, Struct

from orchestrator.core.errors import InputError
from orchestrator.core.judgements import SLOTS, Slot

StartEffort = Literal["low", "medium", "high", "xhigh"]
Text = Annotated[str, Meta(pattern=r"\S", description="text that is not empty")]


class ChildModels(Struct, frozen=True, forbid_unknown_fields=True):
    bounded: Text
    analytical: Text
    frontier: Text


class Family(Struct, frozen=True, forbid_unknown_fields=True):
    id: Text
    label: Text
    model_prefixes: Annotated[tuple[Text, ...], Meta(min_length=1, description="a list of at least one prefix")]
    child_models: ChildModels
    effort_starts: Mapping[str, StartEffort] = {}

    def __post_init__(self) -> None:
        for name in (*map(self.child, SLOTS), *self.effort_starts, *self.model_prefixes):
            if "/" in name:
                raise ValueError(f"'{name}' has a `/`. Write the bare id: a route takes its prefix from the main model")

    def child(self, slot: Slot) -> str:
        model: str = getattr(self.child_models, slot)
        return model

    def claims(self, model: str) -> bool:
        return model.lower().rpartition("/")[2].startswith(tuple(prefix.lower() for prefix in self.model_prefixes))


def family_of(model: str, families: Iterable[Family]) -> Family | None:
    return next((family for family in families if family.claims(model)), None)


def check_together(families: Mapping[str, Family]) -> None:
    """Refuse two families that claim the same model or give it a starting effort. `families` is keyed by file."""
    # Last first, so that the file that is blamed is the user's.
    for (path, family), (other_path, other) in permutations(list(families.items())[::-1], 2):
        rival = f"the family '{other.id}' ({other_path})"
        if prefix := next(filter(other.claims, family.model_prefixes), None):
            raise InputError(f"{path}: the prefix '{prefix}' begins with a prefix of {rival}. A model has one family.")
        if shared := set(map(str.lower, family.effort_starts)) & set(map(str.lower, other.effort_starts)):
            raise InputError(f"{path}: {min(shared)} also has an effort start in {rival}. Keep one of the two.")
