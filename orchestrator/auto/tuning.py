"""Proposed changes to AUTO's starting models and efforts, from its outcomes and ratings."""

from collections.abc import Iterator
from typing import get_args

from msgspec import Struct

from orchestrator.auto.families import Family, StartEffort
from orchestrator.auto.learning import AutoRecord, SlotStats
from orchestrator.auto.settings import Auto
from orchestrator.core.judgements import SLOTS, Slot
from orchestrator.results.intervals import wilson
from orchestrator.routing.catalog import Catalog
from orchestrator.routing.efforts import moved
from orchestrator.routing.ids import bare_id

MIN_TRIED = 10


class Proposal(Struct, frozen=True):
    """`key` is a path under `[auto]`."""

    key: tuple[str, ...]
    old: str
    new: str
    change: str
    evidence: str


def propose(record: AutoRecord, auto: Auto, catalog: Catalog) -> list[Proposal]:
    """Only evidence gathered under the present preset and starts counts, so a change is not proposed twice."""
    found: dict[tuple[str, ...], list[Proposal]] = {}
    for stats in record.slots:
        direction = _direction(stats) if _is_current(stats, auto, catalog) else None
        if direction and (proposal := next(_moves(stats, *direction, auto, catalog), None)):
            found.setdefault(proposal.key, []).append(proposal)
    # Two slots can share a model, and may disagree about its effort.
    return [proposals[0] for proposals in found.values() if len({one.new for one in proposals}) == 1]


def _is_current(stats: SlotStats, auto: Auto, catalog: Catalog) -> bool:
    family, start = auto.families.get(stats.family), auto.start(stats.model, catalog)
    if family is None or stats.preset != auto.preset.id or stats.start not in (None, start and start.effort):
        return False
    return stats.slot is None or bare_id(stats.model) == bare_id(family.child(auto.slot(family, stats.slot)))


def _direction(stats: SlotStats) -> tuple[int, str] | None:
    """Up or down, and why. Outcomes come first; they cannot support a move down, since no lower start was tried."""
    # Starting low pays while it passes more often than its cost's share of the next model's.
    break_even = stats.cost_usd / stats.next_cost_usd if stats.cost_usd is not None and stats.next_cost_usd else 0.5
    passes = wilson(stats.passed / stats.tried, stats.tried) if stats.slot and stats.tried >= MIN_TRIED else None
    if passes and passes.value < break_even and passes.high < min(max(break_even, 0.5), 1):
        return 1, f"{stats.passed:,} of {stats.tried:,} passed first time (at most {passes.high:.0%}, at 95%)"
    rated = sum(stats.ratings.values()) - stats.ratings["unsure"]
    for step, count, grade in (1, stats.ratings["too-low"], "too low"), (-1, stats.ratings["too-high"], "too high"):
        if count and wilson(count / rated, rated).low > 0.5 and (step > 0 or 2 * stats.passed >= stats.tried):
            return step, f"{count:,} of {rated:,} ratings say {grade}"
    return None


def _moves(stats: SlotStats, step: int, evidence: str, auto: Auto, catalog: Catalog) -> Iterator[Proposal]:
    """The best first: another model where the family has one that way, and else another effort."""
    family = auto.families[stats.family]
    if stats.slot:
        old = auto.slot(family, stats.slot)
        for new in _slots_past(family, old, step):
            if not auto.unusable("".join(stats.model.rpartition("/")[:2]) + family.child(new), None, catalog):
                change = f"start {family.id}'s {stats.slot} tasks on {family.child(new)}, not {family.child(old)}"
                yield Proposal(("slot_starts", family.id, stats.slot), old, new, change, evidence)
    effort = stats.start and moved(stats.start, step, catalog.model(stats.model), auto.settings.effort_cap)
    starts = get_args(StartEffort)
    if effort in starts and stats.start in starts and starts.index(effort) * step > starts.index(stats.start) * step:
        model = bare_id(catalog.full_id(stats.model))
        change = f"measure {model}'s effort from {effort}, not {stats.start}"
        yield Proposal(("effort_starts", model), str(stats.start), str(effort), change, evidence)


def _slots_past(family: Family, slot: Slot, step: int) -> list[Slot]:
    return [other for other in SLOTS[SLOTS.index(slot) :: step] if family.child(other) != family.child(slot)]
