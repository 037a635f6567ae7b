"""What tasks would have cost had they started higher up their ladder.

A task that got to the rung counts what it cost from there on, less the feedback in its first call there. A task that
ended below it counts as ending there in one call, which is predicted from the task's own first call.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean, pstdev, stdev

from msgspec import Struct

from orchestrator.core.samples import MATCH_TOP
from orchestrator.core.tasks import Tier
from orchestrator.results.intervals import Estimate, exactly, spanning, student
from orchestrator.results.ledger import CallCost, TaskRecord, batch_or_task
from orchestrator.tuning.prediction import Pair, Predictor
from orchestrator.tuning.tariffs import ListPrice, Tariff

# With fewer tasks than this seen on both models, those of other agents and ladders are drawn on too.
_ENOUGH_PAIRS = 5
_MOST_NAMES = 5


class Projection(Struct, frozen=True):
    """Each task's cost, checkers included, and the total of those that are not None."""

    costs: list[float | None]
    total: Estimate


class Estimator:
    def __init__(self, records: Iterable[TaskRecord], list_price: ListPrice) -> None:
        answers: dict[str, list[CallCost]] = defaultdict(list)
        # By a task's first model and a later one: its first call, and its first on the later model.
        self._seen: dict[tuple[str, str], list[tuple[CallCost, CallCost]]] = defaultdict(list)
        for record in (record for record in records if record.ladder.rule != MATCH_TOP):
            first = record.attempts[0]
            for model, call in {call.model: call for call in reversed(record.attempts)}.items():
                if _is_measured(call):
                    answers[model].append(call)
                    if call is not first and _is_measured(first):
                        self._seen[first.model, model].append((first, call))
        self._answers, self._list_price = answers, list_price
        self._tariffs: dict[str, Tariff] = {}
        self._pooled: dict[tuple[str, str, bool], Predictor] = {}

    def project(self, records: Sequence[TaskRecord], start: int, repeated: bool = True) -> Projection:
        """The tasks, which share a ladder and are priced, had they started on its model number `start`.

        Unless `repeated`, they would then have had no `agree` check.
        """
        if start == 0:
            paid = [sum(call.paid_usd for call in record.attempts) for record in records]
            return Projection(list(paid), exactly(math.fsum(paid)))
        model = records[0].ladder.models[start]
        groups = defaultdict(list)
        for at, record in enumerate(records):
            groups[record.attempts[0].model, record.attempts[0].usage is not None].append(at)
        costs: list[float | None] = [None] * len(records)
        total = exactly(0)
        for places in groups.values():
            part = self._project_alike([records[at] for at in places], model, start, repeated)
            total += part.total
            for at, cost in zip(places, part.costs, strict=True):
                costs[at] = cost
        return Projection(costs, total)

    def _project_alike(self, records: list[TaskRecord], model: str, start: int, repeated: bool) -> Projection:
        """Tasks whose first calls went to one model, and all have tokens or all lack them."""
        tariff, firsts = self._tariff(model), [record.attempts[0] for record in records]
        arrivals = [next(iter(arrivals_of(record)[start:]), None) for record in records]
        seen, pairs = {}, []
        for at, (record, first, arrival) in enumerate(zip(records, firsts, arrivals, strict=True)):
            if arrival is not None:
                call = record.attempts[arrival]
                seen[at] = self._tariff(call.model).as_first(call, first)
                if arrival and call.model == model and call.answered and first.answered:
                    pairs.append(Pair(first, call, seen[at]))
        predictor = self._predictor(firsts[0], tariff, pairs)
        unseen = [first for at, first in enumerate(firsts) if at not in seen]
        guesses, total = predictor.predict(unseen, len(seen)) or ([], exactly(0))
        reached = [(firsts[at], records[at].attempts[arrivals[at] or 0], cost.value) for at, cost in seen.items()]
        total = predictor.widened(sum(seen.values(), total), list(zip(unseen, guesses, strict=False)), reached)

        reach = (total.low / total.value, total.high / total.value) if total.value else (1, 1)
        costs: list[float | None] = []
        guess, checks = iter(guesses), []
        for at, (record, arrival) in enumerate(zip(records, arrivals, strict=True)):
            if (cost := seen[at].value if at in seen else next(guess, None)) is None:
                costs.append(None)
                continue
            # A checkpoint or a merge conflict repeats a call on any model, though a stronger one may ask less.
            repeats = sum(call.outcome == "unfinished" for call in record.attempts[:arrival]) * cost
            rest = spanning(repeats, 0)
            checks.append(record.attempts[-1].checks_usd)
            if arrival is None:
                # A checker is paid for reading the reply, which is longer or shorter on another model.
                rest += spanning(checks[-1], checks[-1] * predictor.wordiness)
                if agreeing := repeated * len(record.attempts[-1].repeats):
                    # Each repeat is as uncertain as the predicted call.
                    rest += Estimate(*(agreeing * cost * factor for factor in (1, *reach)))
            else:
                onward = sum(call.paid_usd if repeated else call.once_usd for call in record.attempts[arrival:])
                rest += exactly(onward - (record.attempts[arrival].cost_usd or 0.0))
            total += rest
            costs.append(cost + rest.value)
        if len(checks) > 1 and any(checks):
            noise = student(len(checks) - 1) * pstdev(checks, fmean(checks)) * math.sqrt(2 * len(checks))
            total += Estimate(0, -noise, noise)
        return Projection(costs, Estimate(total.value, max(total.low, 0), total.high))

    def _predictor(self, first: CallCost, tariff: Tariff, own: list[Pair]) -> Predictor:
        if len(own) >= _ENOUGH_PAIRS:
            return Predictor(self._tariff(first.model), tariff, own)
        key = (first.model, tariff.model, first.usage is None)
        if key not in self._pooled:
            alike = [(low, high) for low, high in self._seen.get(key[:2], ()) if (low.usage is None) == key[2]]
            pairs = [Pair(low, high, tariff.as_first(high, low)) for low, high in alike]
            self._pooled[key] = Predictor(self._tariff(first.model), tariff, pairs)
        return self._pooled[key]

    def _tariff(self, model: str) -> Tariff:
        if model not in self._tariffs:
            self._tariffs[model] = Tariff(model, self._answers.get(model, []), self._list_price)
        return self._tariffs[model]


def project_sampled(records: Sequence[TaskRecord]) -> Projection:
    """Priced items of `match_top` batches, had they gone straight to the last rung, once each.

    That rung answered a random sample of each batch with no feedback, so the sample's mean needs no correction.
    """
    batches = defaultdict(list)
    for at, record in enumerate(records):
        batches[record.run, batch_or_task(record.task)].append(at)
    costs: list[float | None] = [None] * len(records)
    total = exactly(0)
    for places in batches.values():
        calls = {at: records[at].attempts[records[at].below_top :] for at in places}
        seen = {at: sum(call.once_usd for call in own) for at, own in calls.items() if own}
        sample = [cost for at, cost in seen.items() if records[at].sampled]
        if len(seen) < len(places) and len(sample) > 1:
            count, size, each = len(sample), len(places), fmean(sample)
            reach = student(count - 1) * stdev(sample) * math.sqrt(size * (size - count) / count)
            # What the last rung was really paid is a floor.
            floor = math.fsum(seen.values())
            total += Estimate(*(max(size * each + error, floor) for error in (0, -reach, reach)))
            seen = dict.fromkeys(places, each)
        else:
            total += exactly(math.fsum(seen.values()))
        for at, cost in seen.items():
            costs[at] = cost
    return Projection(costs, total)


def _is_measured(call: CallCost) -> bool:
    return call.answered and call.cost_usd is not None


def arrivals_of(record: TaskRecord) -> list[int]:
    """For each model of the ladder that the task got to, its first attempt there or above."""
    models, arrivals = record.ladder.models, [0]
    for at, call in enumerate(record.attempts):
        if call.model in models:
            arrivals += [at] * (models.index(call.model) + 1 - len(arrivals))
    return arrivals


def named(tasks: Iterable[str]) -> str:
    names = sorted(set(map(batch_or_task, tasks)))
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return f"{'task' if len(names) == 1 else 'tasks'} {', '.join(names[:_MOST_NAMES])}{more}"


def workflow_edit(tasks: Iterable[str], model: str, tier: Tier | None) -> str:
    """The edit that makes these tasks start on a model, which fills `tier` or else is a rung of their own ladder."""
    where = named(tasks)
    return f"set `tier: {tier}` on {where}" if tier else f"begin the `ladder` of {where} at {model}"
