"""The work that every contender does, and how it is measured. Run one as `python -m ...NAME JOB TASKS`.

A task asks the cheap model, and asks the strong one if that reply is flagged, which 3 in 10 are.
Time runs from an imported library and a list of numbers to the results, so it includes building the graph.
"""

import asyncio
import gc
import hashlib
import json
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

AT_ONCE = 100
CHEAP, STRONG = "haiku", "sonnet"
FLAGGED = "VERDICT: FLAG"

calls = []
escalating = True
gate = None


async def agent(task, model):
    calls.append((task, model))
    await (gate.wait() if gate else asyncio.sleep(0))
    return FLAGGED if escalating and model == CHEAP and task % 10 < 3 else f"done {task}"


async def timed(job, count, folder):
    await job(count // 10, folder / "warm")
    calls.clear()
    gc.collect()
    cpu, wall = time.process_time(), time.perf_counter()
    results = await job(count, folder / "timed")
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    assert list(results) == [f"done {task}" for task in range(count)]
    return {
        "cpu": cpu,
        "wall": wall,
        "calls": len(calls),
        "work": hashlib.md5(repr(sorted(calls)).encode()).hexdigest(),
    }


async def held(job, count, at_once):
    """Bytes allocated while `at_once` of `count` tasks wait for their model."""
    global gate
    await job(10, None, 10)
    calls.clear()
    gate = asyncio.Event()
    gc.collect()
    tracemalloc.start()
    running = asyncio.ensure_future(job(count, None, at_once))
    while len(calls) < at_once:
        await asyncio.sleep(0.01)
    gc.collect()
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    gate.set()
    assert len(await running) == count
    return {"bytes": size}


def main(**jobs):
    global escalating
    name, count = sys.argv[1], int(sys.argv[2])
    escalating = "chain" not in name
    with tempfile.TemporaryDirectory() as folder:
        measuring = (
            held(jobs["fan_out"], count, int(sys.argv[3])) if name == "held" else timed(jobs[name], count, Path(folder))
        )
        print(json.dumps(asyncio.run(measuring)))
