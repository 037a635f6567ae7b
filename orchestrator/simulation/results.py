"""Many runs of one config, summed up."""

import math
from collections.abc import Sequence
from statistics import fmean

from msgspec import Struct

from orchestrator.results.values import Run
from orchestrator.simulation.fake_models import RIGHT

_Z = 1.96


class Tally(Struct, frozen=True, gc=False):
    """One run. `accepted` and `right` count tasks that succeeded; the rest of `accepted` is wrong work."""

    succeeded: bool
    paused: bool
    accepted: int
    right: int
    attempts: int
    cost_usd: float
    seconds: float
    # The tasks that a condition left out, which are no part of any rate.
    passed_over: int = 0


def tally_of(run: Run, cost_usd: float, seconds: float, passed_over: int = 0) -> Tally:
    outputs = [output for result in run.tasks.values() if (output := result.output) is not None]
    right = sum(output.startswith(RIGHT) for output in outputs)
    attempts = sum(len(result.attempts) for result in run.tasks.values())
    ending = (run.status == "succeeded", run.status == "paused")
    return Tally(*ending, len(outputs), right, attempts, cost_usd, seconds, passed_over)


class Spread(Struct, frozen=True):
    mean: float
    median: float
    p95: float


class Difference(Struct, frozen=True):
    """The mean of the differences between paired runs, and half its 95% interval. One run gives no interval."""

    mean: float
    margin: float | None


class Result(Struct, frozen=True):
    """The first two rates are shares of the runs, and the next three shares of the tasks."""

    name: str
    ladder: Sequence[str]
    success_rate: float
    paused_rate: float
    task_success_rate: float
    right_rate: float
    wrong_accepted: float
    attempts_per_task: float
    cost_usd: Spread
    seconds: Spread
    cost_per_right_task: float | None
    # This config less the last one.
    extra_cost_usd: Difference
    extra_right_rate: Difference


def result_of(name: str, ladder: Sequence[str], runs: Sequence[Tally], against: Sequence[Tally], tasks: int) -> Result:
    accepted, right = sum(r.accepted for r in runs), sum(r.right for r in runs)
    every = max(sum(tasks - run.passed_over for run in runs), 1)
    pairs = list(zip(runs, against, strict=True))
    return Result(
        name,
        ladder,
        fmean(run.succeeded for run in runs),
        fmean(run.paused for run in runs),
        accepted / every,
        right / every,
        (accepted - right) / every,
        sum(run.attempts for run in runs) / every,
        _spread([run.cost_usd for run in runs], digits=8),
        _spread([run.seconds for run in runs], digits=3),
        round(math.fsum(run.cost_usd for run in runs) / right, 8) if right else None,
        _difference([ours.cost_usd - theirs.cost_usd for ours, theirs in pairs]),
        _difference([(ours.right - theirs.right) / max(tasks - ours.passed_over, 1) for ours, theirs in pairs]),
    )


def _spread(values: list[float], digits: int) -> Spread:
    values.sort()
    median, p95 = (values[math.ceil(share * len(values)) - 1] for share in (0.5, 0.95))
    return Spread(round(fmean(values), digits), round(median, digits), round(p95, digits))


def _difference(values: Sequence[float]) -> Difference:
    mean, count = fmean(values), len(values)
    if count == 1:
        return Difference(round(mean, 8), None)
    variance = math.fsum((value - mean) ** 2 for value in values) / (count - 1)
    return Difference(round(mean, 8), round(_Z * math.sqrt(variance / count), 8))
