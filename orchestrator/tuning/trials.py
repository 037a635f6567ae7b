"""`run --explore`: a workflow that tries sampled tasks on every rung, and the table that its results make."""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from graphlib import TopologicalSorter
from heapq import nsmallest
from itertools import islice
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.core.errors import InputError
from orchestrator.core.tasks import SIGNALS, Rung, Task, Tier
from orchestrator.results.values import TaskResult
from orchestrator.routing.router import Router
from orchestrator.routing.rules import choose
from orchestrator.routing.tiers import TIERS
from orchestrator.tuning.labels import Label, answer_of, column_of, refuse_shown, without_label

MAX_SAMPLE = 100_000


class Level(NamedTuple):
    """A rung to try, with the tier that it fills."""

    rung: Rung
    tier: Tier | None = None


class Row(NamedTuple):
    task: str
    group: str
    model: str
    passed: int
    cost_usd: float | None


class LabelledRow(NamedTuple):
    """`passed` says that the reply gave the label, and `accepted` that the task's checks let it stand."""

    task: str
    group: str
    model: str
    passed: int
    cost_usd: float | None
    accepted: int
    confidence: float | None
    answer: str
    label: str
    workflow: str | None = None


class Sampled(Struct, frozen=True):
    """A task or item under its own name, and the names of its trials, lowest rung first."""

    name: str
    task: Task
    trials: list[str]
    # The right answer, in trials with labels.
    answer: str = ""


class Exploration(Struct, frozen=True):
    """`tasks` are the trials and, run as usual, whatever those need."""

    tasks: list[Task]
    models: list[str]
    sample: list[Sampled]
    warnings: list[str]
    label: Label | None = None
    # The workflow's file, as seen from the project's root.
    path: str | None = None

    def judged(self, histories: Mapping[str, TaskResult]) -> Iterator[tuple[Sampled, str, TaskResult]]:
        """Each trial with its model, of the tasks on which every rung's work was passed or rejected."""
        for sampled in self.sample:
            trials = [histories.get(name) or TaskResult("") for name in sampled.trials]
            if all(trial.status in ("succeeded", "exhausted") for trial in trials):
                for model, trial in zip(self.models, trials, strict=True):
                    yield sampled, model, trial


def plan_trials(
    tasks: Sequence[Task],
    sizes: Mapping[str, int | None],
    items: Callable[[Task], Iterator[Any]],
    router: Router,
    count: int,
    label: Label | None = None,
    inputs: Mapping[str, Any] = {},
) -> Exploration:
    """`tasks` and `sizes` are as `prepare_tasks` gives them. The same workflow always gives the same sample."""
    if not 1 <= count <= MAX_SAMPLE:
        raise InputError(f"--explore takes a number of tasks from 1 to {MAX_SAMPLE:,}, not {count}.")
    levels, explored, warnings = _explorable(tasks, sizes, router, _labelled(tasks, sizes, items, label))
    chance = random.Random(0).random
    units = ((task, *unit) for task in explored for unit in enumerate(items(task) if task.name in sizes else [None]))
    answered = (
        (task, index, item, "" if label is None else answer_of(item, label, f"item {index + 1:,} of '{task.name}'"))
        for task, index, item in units
    )
    picked: dict[str, dict[int, tuple[Any, str]]] = {}
    for task, index, item, answer in nsmallest(count, answered, key=lambda _: chance()):
        picked.setdefault(task.name, {})[index] = item, answer

    trials, sample = [], []
    for task in (task for task in explored if task.name in picked):
        chosen, batch = dict(sorted(picked[task.name].items())), task.name in sizes
        given, answers = map(list, zip(*chosen.values(), strict=True))
        if label is not None:
            refuse_shown(task, label, given, answers, inputs)
            given = [without_label(item, label) for item in given]
        own = [
            _trial(task, number, level, given if batch else None, label is not None)
            for number, level in enumerate(levels, 1)
        ]
        trials += own
        for at, index in enumerate(chosen):
            names = [f"{trial.name}[{at}]" if batch else trial.name for trial in own]
            sample.append(Sampled(f"{task.name}[{index}]" if batch else task.name, task, names, answers[at]))
    if len(sample) < count:
        warnings.append(f"there are only {len(sample):,} tasks to explore, so all of them are tried.")
    if label is None and (unchecked := next((trial.name for trial in trials if not trial.checks), None)):
        warnings.append(
            f"task '{trial_of(unchecked)[0]}' has no checks of its work, so `passed` will be the agent's own word for "
            "it. If its items hold the right answers, name that column with --label."
        )
    models = rung_labels([level.rung for level in levels])
    return Exploration([*_needed_by(trials, tasks), *trials], models, sample, warnings, label)


def trial_of(name: str) -> tuple[str, int]:
    """From a trial's name, what it shares with the other rungs' trials of that task, and its rung's number."""
    task, _, rest = name.rpartition("@")
    number, bracket, index = rest.partition("[")
    return task + bracket + index, int(number)


def _trial(task: Task, number: int, level: Level, items: list[Any] | None, labelled: bool) -> Task:
    return replace(
        task,
        name=f"{task.name}@{number}",
        trial=True,
        model=level.rung.model,
        effort=level.rung.effort or task.effort,
        backend=level.rung.backend or task.backend,
        tier=level.tier,
        ladder=None,
        check_first=False,
        for_each=items,
        # These only decide when to climb, which a trial never does.
        checks=[check for check in task.checks if check.kind not in SIGNALS],
        match_top=None,
        compare=None,
        labelled=labelled,
    )


def _labelled(
    tasks: Sequence[Task], sizes: Mapping[str, int | None], items: Callable[[Task], Iterator[Any]], label: Label | None
) -> set[str] | None:
    """The batches that have the label's column. If none has, reading a label says what is missing."""
    if label is None:
        return None
    if not (batches := [task for task in tasks if task.name in sizes]):
        raise InputError("labels are read from a batch's items, and no task has `for_each`.")
    if callable(label):
        return set(sizes)
    firsts = ((task.name, item) for task in batches for item in islice(items(task), 1))
    return {name for name, item in firsts if column_of(item, label) is not None} or set(sizes)


def _explorable(
    tasks: Sequence[Task], sizes: Mapping[str, int | None], router: Router, only: set[str] | None
) -> tuple[tuple[Level, ...], list[Task], list[str]]:
    """A table compares one set of models, so this takes the ladder that most tasks and items are on."""
    by_name = {task.name: task for task in tasks}
    waiting = {task.name for task in tasks if task.approval}
    for name in TopologicalSorter({task.name: (*task.needs, *task.after) for task in tasks}).static_order():
        if any(need in waiting or need in sizes for need in (*by_name[name].needs, *by_name[name].after)):
            waiting.add(name)
    wanted = (task for task in tasks if task.name not in waiting and (only is None or task.name in only))
    ladders = {task.name: _levels(task, router) for task in wanted}
    weights: Counter[tuple[Level, ...]] = Counter()
    for name, levels in ladders.items():
        if len(levels) > 1:
            weights[levels] += sizes.get(name, 1) or 0
    why = f"{'without labels, ' * bool(only)}pinned to one model, or waiting for an approval or for a whole batch"
    if not weights.total():
        raise InputError(f"there is nothing to explore: every task is empty, {why}.")
    levels = weights.most_common(1)[0][0]
    left = [name for name in by_name if ladders.get(name) != levels]
    warnings = [f"not explored, being on another ladder, {why}: {', '.join(left)[:300]}."] if left else []
    return levels, [task for task in tasks if ladders.get(task.name) == levels], warnings


def _levels(task: Task, router: Router) -> tuple[Level, ...]:
    """The task's own rungs, or else every tier: those below its start are what the journal can never show."""
    kind = choose(router.question(task))[0].kind
    if kind == "pin":
        return ()
    if kind == "rung":
        return tuple(map(Level, dict.fromkeys(task.ladder or ())))
    slots = router.tier_models or router.config.tier_models or router.catalog.tiers
    levels: dict[str, Level] = {}
    for tier in (tier for tier in TIERS if tier in slots):
        levels.setdefault(slots[tier], Level(Rung(slots[tier]), tier))
    return tuple(levels.values())


def rung_labels(rungs: Sequence[Rung]) -> list[str]:
    """The model's name, and the rest of the rung where that alone would not tell two rungs apart."""
    uses = Counter(rung.model for rung in rungs)
    return [
        " ".join(filter(None, (rung.model, rung.effort, rung.backend))) if uses[rung.model] > 1 else rung.model
        for rung in rungs
    ]


def _needed_by(trials: Sequence[Task], tasks: Sequence[Task]) -> list[Task]:
    by_name = {task.name: task for task in tasks}
    needed: set[str] = set()
    unvisited = list(trials)
    while unvisited:
        task = unvisited.pop()
        new = {*task.needs, *task.after} - needed
        needed |= new
        unvisited += (by_name[name] for name in new)
    return [task for task in tasks if task.name in needed]
