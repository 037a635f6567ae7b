"""One `match_top` batch in one session: the order of its items, their routing, and what is learnt as they end."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from orchestrator.core import events as e
from orchestrator.core.graph import Items
from orchestrator.core.history import History
from orchestrator.core.routes import Policy
from orchestrator.core.samples import MATCH_TOP, Answer, Plan, Sample
from orchestrator.core.tasks import Task
from orchestrator.sampling.item_policy import ItemPolicy, Rungs, rungs_of
from orchestrator.sampling.population import Changes, block_hashes
from orchestrator.sampling.stages import first_plan, next_plan, shuffled
from orchestrator.sampling.tally import add_to_samples

# A threshold is kept through changes to at most this share of the unfinished items, which then go to the last rung.
_MOST_CHANGED = 0.25


class SampledBatch:
    """`samples` holds what earlier sessions learnt, and gets what this one does. `read` opens the items anew."""

    def __init__(
        self,
        task: Task,
        policy: Policy,
        read: Callable[[], Iterator[Any]],
        samples: dict[str, Sample],
        record: Callable[[e.Event], None],
    ) -> None:
        # Whether it only gives out its items for their earlier results, and so waits for no stage.
        self.is_closing = policy.ladder(task).disabled is not None
        self._task, self._read, self._samples, self._record = task, read, samples, record
        self._rungs = Rungs(task, policy.ladder(task), lambda warning: record(e.Notice(warning)))
        self._order: list[int] = []
        # The place of each sampled item that has been given out.
        self._places: dict[int, int] = {}
        self._unrecorded: e.SamplePlanned | None = None
        self._usual: ItemPolicy | None = None
        self._changes: Changes | None = None

    def items(self, size: int, definition: str, seed: str) -> Items:
        """Each item with its index: the sample first, and then the rest in order. None while a stage has to end."""
        if not self.is_closing:
            models = tuple(route.model for route in self._rungs.routes)
            aliases = self._rungs.names if self._rungs.names != models else ()
            target = self._task.match_top or 1.0
            self._begin(Plan(definition, self._population(size), seed, size, target, models, aliases))
        if self._task.name in self._samples:
            yield from self._sampled_items()
        yield from (entry for entry in enumerate(self._read()) if entry[0] not in self._places)

    def obstacle(self, policy: Policy) -> str | None:
        """Why no further item should start under this routing."""
        ladder, name = policy.ladder(self._task), self._task.name
        if ladder.disabled:
            return f"`match_top` of '{name}' needs its last rung, and {ladder.disabled}"
        if self.is_closing or rungs_of(self._task, ladder) != self._rungs.routes:
            return f"the ladder of '{name}' has changed. Resume, and a new sample is drawn if one is needed"
        return None

    def policy_for(self, task: Task, history: History, policy: Policy) -> Policy:
        self._record_plan()
        plan, rungs = self._sample.plan, self._rungs
        if not self._is_on_plan(task, history, plan):
            return ItemPolicy(policy, rungs, rungs.path_to_top(history), None, policy.ladder(self._task).disabled)
        if not (self._usual and self._usual.policy is policy and self._usual.plan is plan):
            self._usual = ItemPolicy(policy, rungs, (*plan.rungs, rungs.top), plan, policy.ladder(self._task).disabled)
        return self._usual

    def ended(self, task: Task, history: History, is_new: bool) -> None:
        """Count an item that has ended in this session, or note a sampled one that had ended before it was drawn."""
        if self.is_closing:
            return
        sample, place = self._sample, self._places.get(task.index)
        counted = e.ItemCounted(self._task.name, _cost(history) if is_new else 0.0)
        if is_new and history.status == "succeeded":
            last = history.attempts[-1]
            counted.model, counted.trusted = self._rungs.name_of(last), last.last.check == MATCH_TOP
        if place is not None and place not in sample.rows:
            counted.place = place
            if is_new and self._is_on_plan(task, history, sample.plan):
                counted.answers = self._row(history)
        elif not is_new:
            return
        self._record_plan()
        self._add(counted)
        if counted.place is not None:
            self._advance()

    def asked(self, task: Task, history: History) -> bool:
        """Take a sampled item as it stands if it has asked a question, so that the batch need not wait for a person."""
        place = self._places.get(task.index)
        if self.is_closing or place is None or place in self._sample.rows or not _has_asked(history):
            return False
        answers = self._row(history) if self._is_on_plan(task, history, self._sample.plan) else ()
        self._record_plan()
        self._add(e.ItemCounted(self._task.name, 0.0, place=place, answers=answers))
        self._advance()
        return True

    @property
    def _sample(self) -> Sample:
        return self._samples[self._task.name]

    def _row(self, history: History) -> tuple[Answer, ...]:
        return tuple(self._rungs.answers(history, (*self._sample.plan.rungs, self._rungs.top)).values())

    def _begin(self, blank: Plan) -> None:
        """A sample stands while the task, its items and its models are the same."""
        earlier = self._samples.get(self._task.name)
        if earlier and earlier.plan.definition == blank.definition:
            before, number = earlier.plan, earlier.plan.earlier_samples + 1
            if before.population == blank.population or self._goes_on_with(earlier, blank.size):
                return
            spent = min(before.earlier_differences + before.allowance, earlier.trusted)
            blank = replace(blank, seed=f"{blank.seed}/{number}", earlier_samples=number, earlier_differences=spent)
        # A batch may be ready before the run's first event, so its plan is recorded with its first item.
        self._unrecorded = e.SamplePlanned(self._task.name, first_plan(blank))
        add_to_samples(self._samples, self._unrecorded)

    def _goes_on_with(self, sample: Sample, size: int) -> bool:
        """Whether so few items have changed that the threshold is kept. It holds for any part of the old items."""
        plan = sample.plan
        if plan.stage != "trust" or size < plan.size:
            return False
        changes = Changes(plan.population, self._population(plan.size), plan.size)
        if changes.most_among(size) <= _MOST_CHANGED * (size - sum(sample.answered.values())):
            self._changes = changes
        return self._changes is not None

    def _sampled_items(self) -> Items:
        plan = self._sample.plan
        self._order = order = shuffled(plan)
        wanted = set(order if plan.is_sampling else order[: plan.upto])
        held = {index: item for index, item in enumerate(self._read()) if index in wanted} if wanted else {}
        for place, index in enumerate(order):
            if place == self._sample.plan.upto:
                self._advance()
            while place == self._sample.plan.upto and self._sample.plan.is_sampling and not self.is_closing:
                yield None
            if place == self._sample.plan.upto:
                return
            if index in held:
                self._places[index] = place
                yield index, held.pop(index)

    def _population(self, size: int) -> str:
        return block_hashes(self._read(), size, self._rungs.routes)

    def _record_plan(self) -> None:
        if self._unrecorded:
            self._record(self._unrecorded)
            self._unrecorded = None

    def _advance(self) -> None:
        sample = self._sample
        if sample.plan.is_sampling and len(sample.rows) == sample.plan.upto and not self.is_closing:
            self._add(e.SamplePlanned(self._task.name, next_plan(sample, self._order, self._rungs.is_repeated)))

    def _add(self, event: e.SamplePlanned | e.ItemCounted) -> None:
        add_to_samples(self._samples, event)
        self._record(event)

    def _is_on_plan(self, task: Task, history: History, plan: Plan) -> bool:
        """False for an item that is being redone, has changed, has had a person's answer, or began on other rungs."""
        if history.retries or self._places.get(task.index) in self._sample.rows:
            return False
        if self._changes and task.index in self._changes:
            return False
        if history.answered and _has_asked(history):
            return False
        return not history.attempts or self._rungs.fits(history, (*plan.rungs, self._rungs.top))


def _has_asked(history: History) -> bool:
    return any(attempt.last.verdict == "NEEDS_HUMAN" for attempt in history.attempts)


def _cost(history: History) -> float | None:
    """As in a run's total, only a reply with no price makes it unknown, not a call that failed with no bill."""
    if (whole := history.cost_usd) is not None:
        return whole
    if any(call.cost_usd is None and call.reply for call in history.calls):
        return None
    return history.other_usd + sum(call.cost_usd or 0.0 for call in history.calls)
