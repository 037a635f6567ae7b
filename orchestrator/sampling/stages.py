"""From one stage of a batch to the next: how much to sample, with which rungs, and whether to go on at all."""

from collections.abc import Iterable, Iterator, Sequence
from math import ceil, inf, isqrt
from random import Random
from statistics import fmean

from msgspec.structs import replace

from orchestrator.core.samples import Plan, Sample
from orchestrator.sampling.bound import most_differences, risk_for
from orchestrator.sampling.fitting import Fitter
from orchestrator.sampling.scores import Answers, score

# The fit grows from this many items, so that poor rungs are found out early.
_FIRST_FIT, _GROWTH = 12, 4
# Sampled items are held in memory until their turn.
_MOST_SAMPLED = 12_000
# A smaller saving is not worth one differing answer.
_LEAST_SAVING = 0.03
# Where costs are unknown, each rung is taken to cost this share of the next.
_ASSUMED_RATIO = 0.2
# A threshold that keeps every answer with a score. JSON has no infinity.
_NO_THRESHOLD = 1e9

_TOO_SMALL = "the batch is too small for a sample to vouch for that share"
_ALL_ALLOWED = "its items or models have changed, and the answers kept until then may hold the differences allowed"
_NO_SAVING = "on the sample, the cheaper rungs could not be trusted often enough to pay for themselves"
_NO_MATCH = (
    "on the sample, no cheaper rung ever gave the last rung's answer. That is how free text behaves, also as a field "
    "of JSON: ask for the label or the values alone, or in Python give the task a `compare` function"
)
_NO_ANSWER = "on the sample, no cheaper rung gave a reply that passed the task's checks"
_FAILING = "on the sample, the cheaper rungs failed so often that they would leave too many items with no output"
_NO_TOP = "the last rung answered none of the sample"
_NOT_CHEAPER = "on the sample, the rungs below it cost about as much or more, and cannot pay for themselves"
_NO_SIGNAL = (
    "the cheaper rungs gave no confidence, and no agreement to go by. Return a confidence with each reply, or add "
    "another cheap rung or the check `agree: 2`"
)


def shuffled(plan: Plan) -> list[int]:
    """The indexes of the items that may be sampled, in order. Of `Random`, only `random()` is stable across Pythons."""
    draw, order = Random(plan.seed).random, []
    moved: dict[int, int] = {}
    for place in range(min(plan.size, _MOST_SAMPLED)):
        other = place + int(draw() * (plan.size - place))
        order.append(moved.get(other, other))
        moved[other] = moved.get(place, place)
    return order


def first_plan(blank: Plan) -> Plan:
    """Nothing is sampled where even a rung that is always right and nearly free would save little."""
    plan = replace(blank, upto=min(_FIRST_FIT, _fit_size(blank.size)), rungs=tuple(range(len(blank.models) - 1)))
    if any(size + plan.upto < 0.75 * plan.size for size, _ in _test_sizes(plan)):
        return plan
    return _to_the_top(blank, _why_no_test(blank))


def next_plan(sample: Sample, order: Sequence[int], is_repeated: bool) -> Plan:
    """Call this when every item of the present stage's sample has a row."""
    plan, top = sample.plan, len(sample.plan.models) - 1
    rows = {place: {answer.rung: answer for answer in row} for place, row in sorted(sample.rows.items()) if row}
    costs = _relative_costs([_mean_cost(rows.values(), rung) for rung in range(top + 1)])
    if plan.stage == "fit":
        sound = tuple(rung for rung in plan.rungs if not _fails_often(rows.values(), rung, plan.target))
        cheaper = tuple(rung for rung in sound if costs[rung] < 1 - _LEAST_SAVING)
        if not cheaper:
            return _to_the_top(plan, _NOT_CHEAPER if sound else _FAILING)
        return _after_fit(replace(plan, rungs=cheaper), list(rows.values()), costs, is_repeated)
    tested = [(order[place], row) for place, row in rows.items() if place >= plan.first]
    allowance = max(plan.allowance - sum(_is_lost(row, top) for row in rows.values()), 0)
    return _after_test(plan, tested, costs, is_repeated, allowance)


def _after_fit(plan: Plan, begun: Sequence[Answers], costs: Sequence[float], is_repeated: bool) -> Plan:
    top = len(plan.models) - 1
    rows = [row for row in begun if top in row and not row[top].failed]
    # Items that were finished before the file changed give no row, and cost nothing.
    fresh = (len(begun) + 0.5) / (plan.upto + 0.5)
    wanted = min(ceil(_fit_size(ceil(plan.size * fresh)) / fresh), plan.size // 2, _MOST_SAMPLED // 3)
    is_last = plan.upto * 1.2 >= wanted
    grown = replace(plan, first=plan.upto, upto=wanted if plan.upto * _GROWTH * 1.5 > wanted else plan.upto * _GROWTH)
    sizes = list(_test_sizes(plan))
    if not sizes:
        return _to_the_top(plan, _why_no_test(plan))
    if not rows:
        return _to_the_top(plan, _NO_TOP if begun else _why_no_test(plan)) if is_last else grown

    left, usual = plan.size - plan.upto, min(sizes, key=lambda entry: abs(entry[0] - 5 * wanted))[1]
    cascade = Fitter(rows, costs, is_repeated, hope=0.0 if is_last else 1.5).best(plan.rungs, usual / fresh)
    rungs = tuple(gate.rung for gate in cascade.gates)
    every_rung = 1 + sum(costs[rung] for rung in rungs)
    cost, size = min((n * every_rung + (left - n) * cascade.cost_at(rate / fresh), n) for n, rate in sizes)
    if cost > (1 - _LEAST_SAVING) * left:
        return _to_the_top(plan, _why_no_saving(plan, rows, is_repeated))
    if not is_last:
        return grown
    return replace(plan, stage="test", first=plan.upto, upto=plan.upto + size, rungs=rungs, gates=cascade.gates)


def _after_test(
    plan: Plan, rows: Sequence[tuple[int, Answers]], costs: Sequence[float], is_repeated: bool, allowance: int
) -> Plan:
    """The loosest threshold that the bound allows. An item that differs at one counts as differing at all looser."""
    gates, top = plan.gates, len(plan.models) - 1
    scores = [[score(gates[: n + 1], row, is_repeated, index) for n in range(len(gates))] for index, row in rows]
    differs = [[top not in row or gate.rung not in row[top].same_as for gate in gates] for _, row in rows]
    lost = [_is_lost(row, top) for _, row in rows]
    firsts = map(_first_difference, scores, differs)
    turns = sorted(-inf if is_lost else first for is_lost, first in zip(lost, firsts, strict=True))
    risk = risk_for(plan.earlier_samples)
    most = most_differences(plan.size - plan.first, plan.upto - plan.first, allowance, risk)
    if most < 0 or not rows:
        return _to_the_top(plan, _FAILING if allowance < plan.allowance else _why_no_test(plan))
    if sum(lost) > most:
        return _to_the_top(plan, _FAILING)
    threshold = min(turns[most], _NO_THRESHOLD) if most < len(turns) else _NO_THRESHOLD
    kept = [next((n for n, each in enumerate(row) if each < threshold), len(gates)) for row in scores]

    def cost_with(count: int) -> float:
        return fmean(sum(costs[g.rung] for g in gates[: min(at + 1, count)]) + (at >= count) for at in kept)

    # Leaving out the last gates only sends more items to the top, so the bound still holds.
    count = min(range(1, len(gates) + 1), key=cost_with)
    if cost_with(count) > 1 - _LEAST_SAVING:
        return _to_the_top(plan, _NO_SAVING)
    seen = 1 - fmean(row[at] if at < count else gone for at, row, gone in zip(kept, differs, lost, strict=True))
    chosen = replace(plan, rungs=plan.rungs[:count], gates=gates[:count], threshold=threshold, share_seen=seen)
    return replace(chosen, stage="trust", first=plan.upto)


def _is_lost(row: Answers, top: int) -> bool:
    """An item that a lower rung fails gets no output, so it differs whatever the threshold."""
    return any(answer.failed for answer in row.values() if answer.rung != top)


def _first_difference(scores: Sequence[float], differs: Sequence[bool]) -> float:
    """The threshold above which an item first gets an answer that is not the last rung's."""
    first = lowest = inf
    for each, is_different in zip(scores, differs, strict=True):
        if each < lowest:
            lowest, first = each, each if is_different else first
    return first


def _fit_size(items: int) -> int:
    return min(2 * isqrt(items), items // 5)


def _test_sizes(plan: Plan) -> Iterator[tuple[int, float]]:
    """Sizes for the test sample, each with the rate of differences that it is expected to let through."""
    left, size = plan.size - plan.upto, 2
    while size < min(left, _MOST_SAMPLED - plan.upto, 40 * isqrt(left)):
        most = most_differences(left, size, plan.allowance, risk_for(plan.earlier_samples))
        if most >= 0:
            yield size, (most + 1) / (size + 1)
        size = ceil(size * 1.12)


def _fails_often(rows: Iterable[Answers], rung: int, target: float) -> bool:
    """Whether its hard failures alone would take half of the differences allowed. One may be bad luck."""
    failures = [row[rung].failed for row in rows if rung in row]
    return sum(failures) > max(1, len(failures) * (1 - target) / 2)


def _mean_cost(rows: Iterable[Answers], rung: int) -> float | None:
    known = [cost for row in rows if rung in row and not row[rung].failed and (cost := row[rung].cost_usd) is not None]
    return fmean(known) if known else None


def _relative_costs(means: Sequence[float | None]) -> list[float]:
    """Each rung's cost as a share of the last's."""
    top, shares = means[-1], [1.0]
    for mean in reversed(means[:-1]):
        if top and mean is not None:
            shares.append(mean / top)
        else:
            # A rung with any price saves nothing beside a last rung that is free.
            shares.append(1.0 if top == 0 and mean else min(shares[-1], 1.0) * _ASSUMED_RATIO)
    return shares[::-1]


def _why_no_test(plan: Plan) -> str:
    return _ALL_ALLOWED if plan.earlier_differences else _TOO_SMALL


def _why_no_saving(plan: Plan, rows: Sequence[Answers], is_repeated: bool) -> str:
    top = len(plan.models) - 1
    cheap = [answer for row in rows for answer in row.values() if answer.rung in plan.rungs and answer.usable]
    if not cheap:
        return _NO_ANSWER
    if not any(row[top].same_as for row in rows):
        return _NO_MATCH
    agreed = any(rung in plan.rungs for answer in cheap for rung in answer.same_as)
    if not (is_repeated or agreed or any(answer.confidence is not None for answer in cheap)):
        return _NO_SIGNAL
    return _ALL_ALLOWED if plan.earlier_differences > plan.allowance else _NO_SAVING


def _to_the_top(plan: Plan, reason: str) -> Plan:
    return replace(plan, stage="top", first=plan.upto, rungs=(), gates=(), share_seen=1.0, reason=reason)
