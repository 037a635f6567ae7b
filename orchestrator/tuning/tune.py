"""The ladder to recommend for a table of outcomes, with figures from tasks that the search did not see."""

import math

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict

from orchestrator.core.errors import InputError
from orchestrator.results.intervals import Estimate, mean, ratio, share, wilson
from orchestrator.tuning.outcomes import Floats, Outcomes
from orchestrator.tuning.replay import PERFECT, CheckErrors, Score, under
from orchestrator.tuning.search import Candidates, Choice, Ladders, frontier
from orchestrator.tuning.thresholds import ThresholdLadders

MIN_TASKS = 10
MAX_MODELS = 100
MAX_MODELS_WITH_CONFIDENCE = 20
FOLDS = 5
SHUFFLES = 4
# Standard errors by which a ladder must clear the bar, tried in turn. No ladder clears the last.
_MARGINS = (0, 1, 2, 3, math.inf)


class HeldOut(Struct, frozen=True):
    """The whole search, made on some tasks and scored on the rest, against the best single model of the former."""

    pass_rate: Estimate
    cost_usd: Estimate
    # In points; below zero is worse than the single model.
    gap: Estimate
    # None when the single model is free.
    cost_ratio: Estimate | None
    # The share of the searches that chose the recommended ladder.
    agreement: float


class Point(Score, frozen=True):
    """`held_out` is the pass rate of the best ladder for this much money, when it is chosen on other tasks."""

    held_out: Estimate


class Tuning(Score, frozen=True):
    """The recommended ladder, which may be one model. Its own two figures are from the tasks it was chosen on."""

    tasks: int
    tolerance: float
    best_single: Score
    held_out: HeldOut
    # The cheapest ladder within the tolerance on these tasks, where that is not the one recommended.
    passed_over: Score | None
    frontier: list[Point]
    # What the recommendation costs for one task. Choosing it flatters its pass rate, and hardly its cost.
    task_cost_usd: Estimate


def tune(table: Outcomes, tolerance: float = 1.0, errors: CheckErrors = PERFECT) -> Tuning:
    """The cheapest ladder that can be trusted to pass within `tolerance` points of the best single model."""
    if not 0 <= tolerance <= 100:
        raise InputError(f"the tolerance is {tolerance:g}, but it is in points of pass rate: from 0 to 100.")
    table = under(table, errors)
    _refuse_unfit(table)
    ladders: Candidates = ThresholdLadders(table) if table.has_verdicts else Ladders(len(table.models), errors)
    totals = ladders.totals(table)
    points = frontier(totals)
    picks, trials, at_points = _cross_validate(table, ladders, totals, tolerance / 100)
    # Among thousands of ladders some clear any bar by luck. It shows as a loss on held-out tasks: then ask for more.
    single, strictest = trials[-1], len(_MARGINS) - 1
    # Some threshold always lands just above the bar, and does so by luck as often as not.
    levels = range(table.confidence is not None, strictest)
    level = next((at for at in levels if _holds(trials[at, 0] - single[0], tolerance / 100)), strictest)
    choice = Choice(table, ladders, totals, tolerance / 100)
    number = choice.pick(_MARGINS[level])

    chosen, best = (ladders.score(table, one) for one in (number, choice.best))
    scores = [ladders.score(table, point) for point in points]
    cheapest = next(one for one in scores if round(100 * (best.pass_rate - one.pass_rate), 7) <= tolerance)
    passed, cost = trials[level]
    held_out = HeldOut(
        share(passed),
        mean(cost * len(table), least=0),
        _gap(passed - single[0], _may_lose(table, errors, chosen, best)),
        ratio(cost, single[1]),
        picks[level].count(number) / len(picks[level]),
    )
    return Tuning(
        chosen.ladder,
        chosen.pass_rate,
        chosen.cost_usd,
        len(table),
        tolerance,
        best,
        held_out,
        None if cheapest == chosen else cheapest,
        [Point(**asdict(one), held_out=share(row)) for one, row in zip(scores, at_points, strict=True)],
        mean(ladders.climb(table, number)[1], least=0),
        confidence=chosen.confidence,
    )


def _cross_validate(
    table: Outcomes, ladders: Candidates, totals: Floats, tolerance: float
) -> tuple[list[list[int]], Floats, Floats]:
    """For each margin its picks, and their pass and cost by held-out task; for each point of the frontier, the pass."""
    by_cost = np.argsort(totals[1], kind="stable")
    affordable = np.searchsorted(totals[1, by_cost], totals[1, frontier(totals)], side="right")
    picks: list[list[int]] = [[] for _ in _MARGINS]
    trials = np.zeros((len(_MARGINS), 2, len(table)))
    at_points = np.zeros((len(affordable), len(table)))
    random = np.random.default_rng(0)
    for _ in range(SHUFFLES):
        folds = random.permutation(len(table)) % FOLDS
        for fold in range(FOLDS):
            rows = np.flatnonzero(folds == fold)
            unseen = table.of_tasks(rows)
            seen = totals - ladders.totals(unseen)
            choice = Choice(table.of_tasks(np.flatnonzero(folds != fold)), ladders, seen, tolerance)
            for margin, picked, trial in zip(_MARGINS, picks, trials, strict=True):
                picked.append(choice.pick(margin))
                trial[:, rows] += ladders.climb(unseen, picked[-1])
            passes = seen[0, by_cost].round(9)
            for count, trial in zip(affordable, at_points, strict=True):
                trial[rows] += ladders.climb(unseen, by_cost[passes[:count].argmax()])[0]
    return picks, trials / SHUFFLES, at_points / SHUFFLES


def _may_lose(table: Outcomes, errors: CheckErrors, chosen: Score, best: Score) -> bool:
    """Behind a perfect check, a ladder that has the best model on it passes all that this model does."""
    if errors == PERFECT and not table.has_verdicts:
        return best.ladder[0] not in chosen.ladder
    return (chosen.ladder, chosen.confidence) != (best.ladder, best.confidence)


def _gap(gaps: Floats, may_lose: bool) -> Estimate:
    """In points. Equal results on every task have no spread, yet do not rule out a loss too rare to have shown."""
    gap = mean(100 * gaps)
    unseen = 100 * wilson(0, len(gaps)).high if may_lose else 0
    return Estimate(gap.value, min(gap.low, gap.value - unseen), gap.high)


def _holds(gaps: Floats, tolerance: float) -> bool:
    """Whether held-out tasks are within the tolerance, give or take a standard error."""
    return bool(gaps.mean() + gaps.std() / math.sqrt(len(gaps)) >= -tolerance - 1e-9)


def _refuse_unfit(table: Outcomes) -> None:
    if len(table) < MIN_TASKS:
        raise InputError(
            f"too few tasks: the table has {len(table)}, and cross-validation needs at least {MIN_TASKS}. "
            "Gather more with `orchestrate run FILE --explore 100`."
        )
    if len(table.models) > (most := MAX_MODELS if table.confidence is None else MAX_MODELS_WITH_CONFIDENCE):
        raise InputError(f"the table has {len(table.models)} models. Keep at most {most}.")
    if not table.delivered.any():
        raise InputError("no model passed any task, so there is nothing to choose by. Look at the checks and labels.")
