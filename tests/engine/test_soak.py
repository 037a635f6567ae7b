"""100,000 attempts of seeded trouble, over many stretches of one run."""

import asyncio
import gc
import json
import random
import sys
from collections import Counter
from pathlib import Path

import anyio
import psutil

from orchestrator import Reply, Task, TransientError
from orchestrator.journal.store import Journal
from orchestrator.processes.children import run_process
from orchestrator.testing import Harness, real_time
from tests.support.results import without_items
from tests.support.sizes import slow

TIERS = {"light": "haiku", "standard": "sonnet", "heavy": "opus"}
NOISY = "head -c 3000000 /dev/urandom; setsid sleep 600 >/dev/null 2>&1 &"
RUNS, ITEMS = 8, 10_000


def write_config(chance):
    routing = {
        "enabled": True,
        "tier_models": TIERS,
        "max_escalations": 2,
        "escalate_on_failure": chance.random() < 0.8,
    }
    Path(".planning/config.json").write_text("{" if chance.random() < 0.1 else json.dumps({"dynamic_routing": routing}))


async def soak(seed):
    chance, storm = random.Random(seed), 0
    Path(".planning/config.json").write_text("{}")

    async def backend(call):
        nonlocal storm
        luck = chance.random()
        if storm or luck < 0.002:
            storm = storm - 1 if storm else chance.randrange(200)
            raise TransientError("429", chance.choice([None, 0, 20]))
        if luck < 0.0025:
            with real_time():
                return (await run_process(["sh", "-c", NOISY], max_output=100_000)).stdout
        if luck < 0.005:
            write_config(chance)
        await anyio.sleep(3600 if luck > 0.995 else chance.choice([0, 1, 5]))
        if luck > 0.99:
            raise RuntimeError("crash")
        return Reply("\udcff" + "x" * (200_000 if luck > 0.9895 else 10), "FLAG" if luck < 0.45 else None, 0.001)

    harness = Harness(backend=backend, config={}, escalate=True, cwd=".", concurrency=100, journal="j.db")
    each = Task("each", for_each=range(ITEMS), timeout=60, on_timeout="escalate")
    tasks = [each, Task("sum", needs=["each"], allow_failures=True)]
    for number in range(6):
        cut = chance.choice([harness.crash, harness.stop, lambda: harness.stop(now=True)])
        harness.at(number * 200 + chance.uniform(1, 199), cut)
    run = await harness.run(tasks)
    while run.status not in ("succeeded", "failed"):
        Path(".planning/config.json").write_text("{}")
        run = await harness.resume(tasks)

    assert len(run.tasks) == ITEMS + 1
    assert all(task.ended and 0 < len(task.attempts) <= 3 for task in run.tasks.values())
    with Journal("j.db") as journal:
        assert journal.read(run.run).tasks == without_items(run)
        ends = Counter(event.task for _, event in journal.events(run.run) if event.event == "task finished")
    assert set(ends.values()) == {1}
    assert len(harness.heard("run started")) > 3
    return sum(len(task.attempts) for task in run.tasks.values())


def held():
    gc.collect()
    us = psutil.Process()
    return us.num_fds(), set(us.children(recursive=True)), len(asyncio.all_tasks()), sys.getallocatedblocks()


@slow
async def test_a_soak_loses_no_task_and_leaks_no_process_file_or_memory():
    Path(".planning").mkdir()
    attempts = await soak(0)
    *before, blocks = held()
    for seed in range(1, RUNS):
        attempts += await soak(seed)
    *after, blocks_after = held()
    assert attempts >= 100_000
    assert after == before
    assert blocks_after - blocks < 20_000
    assert not [p for p in psutil.process_iter(["cwd", "name"]) if p.info == {"cwd": str(Path.cwd()), "name": "sleep"}]
