"""Work with no validator, on recorded answers: `match_top` beside BARGAIN, and `tune` with labels.

ANSWERS_TABLE is a CSV file with the columns task, model, answer, confidence, cost_usd and, for `labelled`, passed.
ANSWERS_LADDER names the models, with commas and the top one last; by default it is all of them, cheapest first.
ANSWERS_RUNS (20) is how many runs a figure is the mean of. ANSWERS_ITEMS, with commas, gives the sizes of the batches:
the table's own and 20,000 by default. Any other size than its own is drawn with replacement.
"""

import json
import os
import random
import subprocess
import time
from collections import defaultdict

import anyio
import numpy as np

from benchmarks.measure import ROOT, Row, python_with
from orchestrator import Orchestrator, Reply, Task
from orchestrator.tuning.outcomes import read_outcomes
from orchestrator.tuning.replay import replay
from orchestrator.tuning.tune import tune
from orchestrator.workflow.csv_rows import read_table

TABLE = os.environ.get("ANSWERS_TABLE")
LADDER = list(filter(None, os.environ.get("ANSWERS_LADDER", "").split(",")))
RUNS = int(os.environ.get("ANSWERS_RUNS", "20"))
TARGETS = (0.9, 0.95)


def rows():
    if not TABLE:
        yield "skipped: set ANSWERS_TABLE to a table of recorded answers"
        return
    yield from match_top()
    yield from labelled()


def match_top():
    ladder, tasks = _recorded()
    for size in map(int, os.environ.get("ANSWERS_ITEMS", f"{len(tasks)},20000").split(",")):
        for target in TARGETS:
            ours, theirs = [], []
            for seed in range(RUNS):
                draw = random.Random(seed)
                items = draw.sample(tasks, size) if size == len(tasks) else draw.choices(tasks, k=size)
                whole = sum(item[-1][2] for item in items), size
                ours.append(np.divide(_ours(ladder, items, target), (*whole, size / 1e6)))
                theirs.append(np.divide(_bargain(items, target, seed), whole))
            (cost, matched, cpu), means = np.mean(ours, axis=0), np.mean(theirs, axis=0)
            best, work = means[:, 0].argmin(), f"match_top {target:.2f}, {size:,} items"
            missed = [sum(run[1] < target for run in side) for side in (ours, np.array(theirs)[:, best])]
            yield Row(f"{work}, cost / top model's", cost, "x", f"BARGAIN with {ladder[best]}", means[best, 0])
            yield (
                f"{work}: {matched:.1%} matched, short in {missed[0]} of {RUNS} runs; "
                f"BARGAIN {means[best, 1]:.1%}, short in {missed[1]}"
            )
            yield Row(f"{work}, CPU an item", cpu, "µs")


def labelled():
    """Thresholds are fitted on half of the tasks, and scored on the other half against the first's best model."""
    table, draw, results = read_outcomes(TABLE, LADDER), np.random.default_rng(0), []
    for _ in range(RUNS):
        seen, unseen = map(table.of_tasks, np.array_split(draw.permutation(len(table)), 2))
        tuning = tune(seen)
        ours = replay(unseen, tuning.ladder, confidence=tuning.confidence)
        single = replay(unseen, tuning.best_single.ladder)
        lost, flattered = single.pass_rate - ours.pass_rate, tuning.held_out.pass_rate.value - ours.pass_rate
        predicted = tuning.task_cost_usd.value * len(unseen) / ours.cost_usd
        results.append((ours.cost_usd / single.cost_usd, 100 * lost, 100 * flattered, predicted))
    cost, lost, flattered, predicted = np.mean(results, axis=0)
    yield Row("tune with labels, unseen half: cost / best model's", cost, "x")
    yield Row("tune with labels, unseen half: accuracy below it", lost, "pts")
    yield Row("tune with labels: predicted accuracy above the real one", flattered, "pts")
    yield Row("tune with labels: predicted cost / the real one", predicted, "x")


def _recorded():
    """The ladder, and for each task each rung's answer, confidence and cost."""
    tasks, spent = defaultdict(dict), defaultdict(float)
    for _, row in read_table(TABLE, ("task", "model", "answer", "confidence", "cost_usd")):
        # An empty reply would be a failure, and here it is an answer.
        tasks[row["task"]][row["model"]] = f"={row['answer']}", float(row["confidence"] or 0), float(row["cost_usd"])
        spent[row["model"]] += float(row["cost_usd"])
    ladder = LADDER or sorted(spent, key=spent.get)
    return ladder, [[replies[model] for model in ladder] for replies in tasks.values()]


def _ours(ladder, items, target):
    """The cost, the outputs that match the top model's, and the seconds of CPU."""
    rung, matched = {model: at for at, model in enumerate(ladder)}, []

    async def recorded(call):
        answer, confidence, cost = items[int(call.prompt)][rung[call.model]]
        return Reply(answer, confidence=confidence, cost_usd=cost)

    def count(result):
        matched.append(result.output == items[result.item][-1][0])

    task = Task("answer", prompt="{{ item }}", for_each=range(len(items)), ladder=ladder, match_top=target)
    orchestrator, start = Orchestrator(recorded, {}, logger=False), time.process_time()
    run = anyio.run(lambda: orchestrator.run(task, keep=False, on_result=count))
    return run.cost_usd, sum(matched), time.process_time() - start


def _bargain(items, target, seed):
    """The cost and the matches with each cheap model."""
    argv = [python_with("bargain", "bargain==0.1.3"), "-W", "ignore", "-m", "benchmarks.contenders.with_bargain"]
    job = json.dumps({"replies": list(zip(*items, strict=True)), "target": target, "seed": seed})
    return json.loads(subprocess.run(argv, input=job, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout)
