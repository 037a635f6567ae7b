"""The rung that each agent should start on, and any that it should pass over, learnt from the journal.

Ordinary runs are evidence only for a higher start, and only by estimate: see `estimates`. Trials put the same tasks on
every rung, so they need no correction and can also support a lower one. Where there are enough, they decide.
Where AUTO chose the start, see `auto.tuning`. A `match_top` batch chooses its own rungs, and is no evidence.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from orchestrator.core.judgements import AUTO_RULE
from orchestrator.core.routes import Ladder
from orchestrator.core.samples import MATCH_TOP
from orchestrator.core.tasks import Tier
from orchestrator.results.intervals import Estimate, exactly, mean
from orchestrator.results.ledger import EXPLORE, LadderUsed, Ledger, TaskRecord, batch_or_task
from orchestrator.routing.tiers import TIERS
from orchestrator.tuning.estimates import Estimator, Projection, arrivals_of, named, workflow_edit
from orchestrator.tuning.outcomes import Floats, Outcomes
from orchestrator.tuning.replay import PERFECT, CheckErrors, climb
from orchestrator.tuning.search import EPSILON
from orchestrator.tuning.tariffs import ListPrice
from orchestrator.tuning.trials import trial_of
from orchestrator.tuning.tune import MIN_TASKS
from orchestrator.tuning.yaml_edit import flow


class StartOption(Struct, frozen=True):
    """One rung as a place to start. `seen` tasks were really tried on it, and `passed` of them passed there."""

    model: str
    tier: Tier | None
    seen: int
    passed: int
    # Of all the tasks, climbing on from here. The cost is for one task, and None when it cannot be estimated.
    pass_rate: float
    cost_usd: float | None


class Drop(Struct, frozen=True):
    """A middle rung that loses money. `seen` tasks got to it, and it passed `passed` of them."""

    model: str
    seen: int
    passed: int
    # For each of all the tasks, whether or not it got that far.
    saving_usd: Estimate
    ladder: tuple[str, ...]
    edit: str


class Advice(Struct, frozen=True):
    """`current` and `best` index `starts`. They differ only when the verdict is `change`."""

    agent: str
    evidence: Literal["runs", "trials"]
    tasks: int
    starts: list[StartOption]
    current: int
    best: int
    verdict: Literal["keep", "change", "thin"]
    # What starting at `best` saves on a task.
    saving_usd: Estimate | None = None
    # The change, as the agent's new starting tier or else as an edit to the workflow.
    tier: Tier | None = None
    edit: str | None = None
    # The models that a task is then meant to climb.
    ladder: tuple[str, ...] = ()
    # The tasks and batches that the change is advised for.
    names: tuple[str, ...] = ()
    # Advised in place of a higher start, where it saves more.
    drop: Drop | None = None


def advise(
    ledger: Ledger,
    list_price: ListPrice,
    ladder_of: Callable[[str], Ladder],
    tolerance: float = 1.0,
    errors: CheckErrors = PERFECT,
) -> list[Advice]:
    """`ladder_of` gives an agent's ladder as it is configured now."""
    tried = [_from_trials(tasks, ladder_of(agent), tolerance, errors) for agent, tasks in _trials(ledger).items()]
    decided = {advice.agent for advice in tried if advice.tasks >= MIN_TASKS}
    # Evidence about models that have since been replaced is no guide, so the latest ladder from each start counts.
    latest = {
        (ladder.agent, ladder.tier or ladder.rungs[0]): judged
        for ladder, records in ledger.by_ladder().items()
        if ladder.agent not in decided
        and ladder.rule not in (AUTO_RULE, MATCH_TOP)
        and (ladder.tier_of(0) or len(ladder.models) > 1)
        and (judged := [one for one in records if _is_evidence(one)])
    }
    estimator = Estimator(ledger.tasks, list_price)
    ran = [_from_runs(records, ladder_of(agent), estimator, list_price) for (agent, _), records in latest.items()]
    return sorted([*ran, *tried], key=lambda advice: advice.agent)


def _from_runs(records: list[TaskRecord], now: Ladder, estimator: Estimator, list_price: ListPrice) -> Advice:
    ladder = records[0].ladder
    projections = [estimator.project(records, at) for at in range(len(ladder.models))]
    costs = np.array([projection.costs for projection in projections], float)
    pass_rate = sum(one.status == "succeeded" for one in records) / len(records)
    ends = [(len(arrivals_of(one)) - 1, one.status) for one in records]
    starts = [
        StartOption(
            model,
            ladder.tier_of(at),
            sum(rung >= at for rung, _ in ends),
            ends.count((at, "succeeded")),
            pass_rate,
            None if np.isnan(costs[at]).any() else float(costs[at].mean()),
        )
        for at, model in enumerate(ladder.models)
    ]
    options = [at for at, start in enumerate(starts) if start.cost_usd is not None]
    advice = Advice(ladder.agent, "runs", len(records), starts, current=0, best=0, verdict="thin")
    if len(starts) > 1:
        errors = [_error(projection.total, len(records)) for projection in projections]
        advice = _decided(advice, costs, {at: errors[at] for at in options}, [one.task for one in records], len(starts))
    drops = filter(None, (_drop(records, at, list_price) for at in range(1, len(starts) - 1)))
    drop = max(drops, key=lambda one: one.saving_usd.value, default=None)
    if drop and drop.saving_usd.value > (advice.saving_usd.value if advice.saving_usd else 0):
        return Advice(ladder.agent, "runs", len(records), starts, current=0, best=0, verdict="keep", drop=drop)
    # A start that is not the agent's own was set by the task, and can be changed only there.
    return advice if ladder.tier == now.agent.tier else replace(advice, tier=None)


def _drop(records: list[TaskRecord], at: int, list_price: ListPrice) -> Drop | None:
    """Passing over a rung is a higher start for the tasks that got to it, so it is estimated in the same way."""
    ladder = records[0].ladder
    model, upper = ladder.models[at], replace(ladder, rungs=ladder.models[at:])
    tails = [
        replace(record, ladder=upper, attempts=record.attempts[arrivals[at] :])
        for record in records
        if len(arrivals := arrivals_of(record)) > at and record.attempts[arrivals[at]].model == model
    ]
    if len(tails) < MIN_TASKS:
        return None
    # A task that went on would have cost the same from there, so only those that stopped need an estimate.
    wasted, stopped = [], []
    for tail in tails:
        if onward := arrivals_of(tail)[1:]:
            wasted.append(sum(call.paid_usd for call in tail.attempts[: onward[0]]))
        else:
            stopped.append(tail)
    estimator = Estimator(tails, list_price)
    paid, without = (estimator.project(stopped, start) if stopped else Projection([], exactly(0)) for start in (0, 1))
    if None in without.costs:
        return None
    savings = np.zeros(len(records))
    savings[: len(tails)] = *wasted, *(np.array(paid.costs, float) - np.array(without.costs, float))
    saving = mean(savings) + _error(without.total, len(records))
    if saving.low <= EPSILON:
        return None
    left = tuple(rung for rung in ladder.rungs if rung != model)
    where = named(record.task for record in records)
    edit = f"write `ladder: {flow(list(left))}` on {where}"
    if ladder.rule == "ladder":
        edit = f"take {model} out of the `ladder` of {where}, which leaves {flow(list(left))}"
    passed = sum(tail.status == "succeeded" for tail in stopped)
    return Drop(model, len(tails), passed, saving, left, edit)


def _error(cost: Estimate, tasks: int) -> Estimate:
    """What estimating the tasks' total cost adds to the saving on one of them."""
    return Estimate(0, (cost.value - cost.high) / tasks, (cost.value - cost.low) / tasks)


def _from_trials(tasks: list[list[TaskRecord]], now: Ladder, tolerance: float, errors: CheckErrors) -> Advice:
    ladders = [trial.ladder for trial in tasks[0]]
    table = Outcomes(
        tuple(ladder.rungs[0] for ladder in ladders),
        np.array([[trial.status == "succeeded" for trial in task] for task in tasks], float),
        np.array([[sum(call.paid_usd for call in trial.attempts) for trial in task] for task in tasks]),
    )
    rungs = range(len(ladders))
    tiers, current, reach = [ladder.tier for ladder in ladders], 0, len(rungs)
    if len(set(tiers)) == 1:
        tiers = [None for _ in rungs]
    else:
        current = max((at for at in rungs if _rank(tiers[at]) <= _rank(now.agent.tier)), default=0)
        # Under a low cap, a lower start loses the top rung.
        reach = 1 if now.disabled else now.max_escalations + 1
    passed, costs = np.array([climb(table, rungs[at : at + reach], errors) for at in rungs]).swapaxes(0, 1)
    rates, alone = passed.mean(axis=1).tolist(), table.passed.sum(axis=0)
    starts = [
        StartOption(table.models[at], tiers[at], len(table), int(alone[at]), rates[at], float(costs[at].mean()))
        for at in rungs
    ]
    options = [at for at in rungs if round(100 * (rates[current] - rates[at]), 7) <= tolerance]
    advice = Advice(ladders[0].agent, "trials", len(table), starts, current, current, "thin")
    names = [trial_of(task[0].task)[0] for task in tasks]
    return _decided(advice, costs, dict.fromkeys(options, exactly(0)), names, reach)


def _decided(
    advice: Advice, costs: Floats, options: Mapping[int, Estimate], tasks: Sequence[str], reach: int
) -> Advice:
    """Move to the cheapest of the other starts, but only if its saving is clear of zero.

    Each option comes with the error that estimating its costs adds to its saving. A task tries `reach` rungs.
    """
    if advice.tasks < MIN_TASKS:
        return advice
    savings = {at: mean(costs[advice.current] - costs[at]) + error for at, error in options.items()}
    clear = [at for at, saving in savings.items() if saving.low > EPSILON]
    if not clear:
        return advice if any(saving.value > EPSILON for saving in savings.values()) else replace(advice, verdict="keep")
    best = max(clear, key=lambda at: savings[at].value)
    start = advice.starts[best]
    edit = workflow_edit(tasks, start.model, start.tier)
    ladder = tuple(one.model for one in advice.starts[best : best + reach])
    advice = replace(advice, best=best, verdict="change", saving_usd=savings[best], tier=start.tier, edit=edit)
    return replace(advice, ladder=ladder, names=tuple(sorted(set(map(batch_or_task, tasks)))))


def _trials(ledger: Ledger) -> dict[str, list[list[TaskRecord]]]:
    """For each agent, the tasks that were judged on all the rungs it was last explored on. A repeat counts once."""
    found: dict[tuple[int, str], dict[int, TaskRecord]] = defaultdict(dict)
    heights: dict[int, int] = defaultdict(int)
    for trial in ledger.tasks:
        if trial.ladder.rule == EXPLORE and trial.run not in ledger.labelled:
            task, number = trial_of(trial.task)
            heights[trial.run] = max(heights[trial.run], number)
            if _is_evidence(trial):
                found[trial.run, task][number] = trial
    groups: dict[tuple[LadderUsed, ...], dict[str, list[TaskRecord]]] = defaultdict(dict)
    latest: dict[str, tuple[LadderUsed, ...]] = {}
    for (run, task), by_number in found.items():
        if len(by_number) == heights[run] > 1:
            trials = [by_number[number] for number in sorted(by_number)]
            ladders = latest[trials[0].ladder.agent] = tuple(trial.ladder for trial in trials)
            groups[ladders][task] = trials
    return {agent: list(groups[ladders].values()) for agent, ladders in latest.items()}


def _is_evidence(task: TaskRecord) -> bool:
    """A crash or a pause says nothing about the model."""
    return task.status in ("succeeded", "exhausted") and task.priced


def _rank(tier: Tier | None) -> int:
    return TIERS.index(tier) if tier else 0
