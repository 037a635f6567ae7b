"""`tune` and `report` at a usual size and at ten times that.

Set OUTCOMES_TABLE to a table of recorded outcomes to also fit on half its tasks and score on the other half.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import anyio
import numpy as np

from benchmarks.measure import ORCHESTRATE, Row, seconds
from orchestrator import Orchestrator, Reply, Task
from orchestrator.project.root import Project
from orchestrator.tuning.outcomes import read_outcomes
from orchestrator.tuning.replay import replay
from orchestrator.tuning.tune import tune
from tests.support.outcomes import made_up, write_table

SPLITS = 200


def rows():
    with tempfile.TemporaryDirectory() as folder:
        for tasks, target in ((500, None), (5000, 5)):
            table = made_up(tasks, np.linspace(-2, 2, 30), np.geomspace(0.01, 1, 30))
            path = write_table(Path(folder, "outcomes.csv"), table)
            yield Row(f"tune, 30 models by {tasks:,} tasks", _command(folder, "tune", path), "s", target=target)
    for tasks in (2000, 20_000):
        with tempfile.TemporaryDirectory() as folder:
            _fill_journal(folder, tasks)
            for name in ("report", "tune"):
                yield Row(f"{name}, a journal of {tasks:,} tasks", _command(folder, name), "s")
    if path := os.environ.get("OUTCOMES_TABLE"):
        yield from _held_out(Path(path))


def _command(folder, *arguments):
    return seconds(lambda: subprocess.run([ORCHESTRATE, *arguments], cwd=folder, check=True, capture_output=True))


def _fill_journal(folder, tasks):
    async def backend(call):
        return Reply("done" if call.attempt >= int(call.prompt) else "VERDICT: FLAG", cost_usd=0.01 * 3**call.attempt)

    orchestrator = Orchestrator(backend, cwd=folder, escalate=True, journal=Project(folder).journal_path)
    anyio.run(orchestrator.run, [Task(f"t{at}", prompt="00012"[at % 5]) for at in range(tasks)])


def _held_out(path):
    table, random, results = read_outcomes(path), np.random.default_rng(0), []
    for _ in range(SPLITS):
        seen, unseen = map(table.of_tasks, np.array_split(random.permutation(len(table)), 2))
        tuning = tune(seen)
        ours, single = replay(unseen, tuning.ladder), replay(unseen, tuning.best_single.ladder)
        results.append((ours.cost_usd / single.cost_usd, 100 * (single.pass_rate - ours.pass_rate)))
    cost, lost = np.median(results, axis=0)
    yield Row(f"tune {path.name}, held-out cost / best model's", cost, "x")
    yield Row(f"tune {path.name}, held-out pass rate below it", lost, "pts")
