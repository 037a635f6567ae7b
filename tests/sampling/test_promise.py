"""The promise of `match_top`, over many seeded runs."""

from itertools import combinations, product
from random import Random

import pytest

from orchestrator.core.samples import Answer, Plan, Sample
from orchestrator.sampling.bound import most_differences, risk_for
from orchestrator.sampling.scores import score
from orchestrator.sampling.stages import first_plan, next_plan, shuffled
from tests.support.sizes import slow

CONFIDENCES = {
    "telling": lambda hardness, draw: 1 - hardness * draw(),
    "tied": lambda hardness, draw: 1.0 if hardness < 0.9 else 0.5,
    "constant": lambda hardness, draw: 1.0,
    "useless": lambda hardness, draw: draw(),
    "backwards": lambda hardness, draw: hardness,
    "none": lambda hardness, draw: None,
}


def sorted_items(size, confidence, seed):
    """The hardest come last, and the two cheap rungs often make the same mistake."""
    draw, rows = Random(seed).random, []
    for index in range(size):
        hardness = index / size
        labels = [draw() < hardness**power and 1 + (draw() < 0.3) for power in (3, 6)] + [0]
        same = [tuple(lower for lower in range(rung) if labels[lower] == labels[rung]) for rung in range(3)]
        costs = enumerate((0.03, 0.1, 1.0))
        rows.append({rung: Answer(rung, True, confidence(hardness, draw), cost, same[rung]) for rung, cost in costs})
    return rows


def answers_of(row, rungs):
    return (row[0],) if row[0].failed and 0 in rungs else tuple(row[rung] for rung in (*rungs, 2))


def share_matched(rows, target, seed):
    sample = Sample(first_plan(Plan("", "", str(seed), len(rows), target, ("small", "medium", "large"))))
    order = shuffled(sample.plan)
    while (plan := sample.plan).is_sampling:
        for place in range(plan.first, plan.upto):
            sample.rows[place] = answers_of(rows[order[place]], plan.rungs)
        sample.plan = next_plan(sample, order, False)
    differences = sum(row[-1].failed for row in sample.rows.values())
    for index in set(range(len(rows))).difference(order[: plan.upto]):
        if answers_of(rows[index], plan.rungs)[-1].failed:
            differences += 1
            continue
        kept = (
            g
            for n, g in enumerate(plan.gates)
            if score(plan.gates[: n + 1], rows[index], False, index) < plan.threshold
        )
        differences += (gate := next(kept, None)) is not None and gate.rung not in rows[index][2].same_as
    return 1 - differences / len(rows), plan.stage


@slow
def test_the_promised_share_is_missed_in_no_more_than_one_run_in_ten():
    missed, trusted = [], 0
    for (size, runs), kind in product({50: 12, 200: 12, 1000: 15, 4000: 5, 20_000: 1}.items(), CONFIDENCES):
        rows = sorted_items(size, CONFIDENCES[kind], size)
        for target, seed in product((0.8, 0.95), range(runs)):
            share, stage = share_matched(rows, target, f"{kind} {target} {seed}")
            missed.append(share < target - 1e-9)
            trusted += stage == "trust"
    assert len(missed) > 500 and trusted > 300
    assert sum(missed) <= trusted / 10


@pytest.mark.parametrize(
    ("population", "sampled", "allowance"), [(12, 5, 2), (14, 9, 1), (13, 4, 6), (10, 7, 3), (9, 2, 0)]
)
def test_the_bound_is_the_loosest_that_holds_over_every_possible_sample(population, sampled, allowance):
    def chance_of_a_miss(most):
        # Every item differs, in the order of its index, and the threshold stops before one sampled item too many.
        samples = list(combinations(range(population), sampled))
        return sum((*sample, population)[most] - most > allowance for sample in samples) / len(samples)

    most = most_differences(population, sampled, allowance, 0.1)
    assert most < 0 or chance_of_a_miss(most) <= 0.1
    assert most == sampled or chance_of_a_miss(most + 1) > 0.1


def test_the_risks_of_any_number_of_samples_sum_to_a_tenth():
    assert sum(map(risk_for, range(60))) == pytest.approx(0.1)


def test_items_that_a_cheap_rung_fails_count_as_differences_in_the_sample_and_out_of_it():
    rows = sorted_items(200, CONFIDENCES["telling"], 1)
    for index in range(0, 200, 25):
        rows[index][0] = Answer(0, False, None, None, failed=True)
    runs = [share_matched(rows, 0.85, seed) for seed in range(200)]
    assert sum(share < 0.85 - 1e-9 for share, _ in runs) <= 20 and sum(stage == "trust" for _, stage in runs) > 100
