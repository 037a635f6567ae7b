"""Changes to AUTO's starts that its outcomes and ratings argue for."""

from collections.abc import Iterator
from typing import get_args

import numpy as np
from msgspec import Struct

from orchestrator.auto.families import Family, StartEffort
from orchestrator.auto.learning import Record, Tally
from orchestrator.auto.settings import Auto
from orchestrator.core.judgements import SLOTS, Slot
from orchestrator.routing.catalog import Catalog
from orchestrator.routing.efforts import moved
from orchestrator.routing.ids import bare_id
from orchestrator.tuning.intervals import Estimate, share

MIN_TRIED = 10


class Proposal(Struct, frozen=True):
    """`key` is a path under `[auto]`."""

    key: tuple[str, ...]
    old: str
    new: str
    change: str
    evidence: str


def propose(record: Record, auto: Auto, catalog: Catalog) -> list[Proposal]:
    """Only evidence gathered under the present preset and starts counts, so a change is not proposed twice."""
    found: dict[tuple[str, ...], list[Proposal]] = {}
    for tally in record.slots:
        lean = _lean(tally) if _is_current(tally, auto, catalog) else None
        if lean and (proposal := next(_moves(tally, *lean, auto, catalog), None)):
            found.setdefault(proposal.key, []).append(proposal)
    # Two slots can share a model, and may disagree about its effort.
    return [rivals[0] for rivals in found.values() if len({rival.new for rival in rivals}) == 1]


def _is_current(tally: Tally, auto: Auto, catalog: Catalog) -> bool:
    family, start = auto.families.get(tally.family), auto.start(tally.model, catalog)
    if family is None or tally.preset != auto.preset.id or tally.start not in (None, start and start.effort):
        return False
    return tally.slot is None or bare_id(tally.model) == bare_id(family.child(auto.slot(family, tally.slot)))


def _lean(tally: Tally) -> tuple[int, str] | None:
    """Up or down, and why. Outcomes come first; they cannot argue for less, since no lower start was tried."""
    # Starting low pays while it passes more often than its cost's share of the next model's.
    break_even = tally.cost_usd / tally.next_cost_usd if tally.cost_usd is not None and tally.next_cost_usd else 0.5
    passes = _share(tally.passed, tally.tried) if tally.slot and tally.tried >= MIN_TRIED else None
    if passes and passes.value < break_even and passes.high < min(max(break_even, 0.5), 1):
        return 1, f"{tally.passed:,} of {tally.tried:,} passed first time (at most {passes.high:.0%}, at 95%)"
    rated = sum(tally.ratings.values()) - tally.ratings["unsure"]
    for step, count, grade in (1, tally.ratings["too-low"], "too low"), (-1, tally.ratings["too-high"], "too high"):
        if count and _share(count, rated).low > 0.5 and (step > 0 or 2 * tally.passed >= tally.tried):
            return step, f"{count:,} of {rated:,} ratings say {grade}"
    return None


def _moves(tally: Tally, step: int, evidence: str, auto: Auto, catalog: Catalog) -> Iterator[Proposal]:
    """The best first: another model where the family has one that way, and else another effort."""
    family = auto.families[tally.family]
    if tally.slot:
        old = auto.slot(family, tally.slot)
        for new in _slots_past(family, old, step):
            if not auto.unusable("".join(tally.model.rpartition("/")[:2]) + family.child(new), None, catalog):
                change = f"start {family.id}'s {tally.slot} tasks on {family.child(new)}, not {family.child(old)}"
                yield Proposal(("slot_starts", family.id, tally.slot), old, new, change, evidence)
    effort = tally.start and moved(tally.start, step, catalog.model(tally.model), auto.settings.effort_cap)
    starts = get_args(StartEffort)
    if effort in starts and tally.start in starts and starts.index(effort) * step > starts.index(tally.start) * step:
        model = bare_id(catalog.full_id(tally.model))
        change = f"measure {model}'s effort from {effort}, not {tally.start}"
        yield Proposal(("effort_starts", model), str(tally.start), str(effort), change, evidence)


def _slots_past(family: Family, slot: Slot, step: int) -> list[Slot]:
    return [other for other in SLOTS[SLOTS.index(slot) :: step] if family.child(other) != family.child(slot)]


def _share(count: int, total: int) -> Estimate:
    return share((np.arange(total) < count).astype(float))
