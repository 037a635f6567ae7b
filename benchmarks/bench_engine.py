"""The engine beside its peers. Each side runs in a process of its own, in turn, and the median is taken."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.measure import ORCHESTRATE, ROOT, Row, python_with, seconds

PEERS = ("agent-framework-core", "cascadeflow", "langgraph", "langgraph-checkpoint-sqlite", "pydantic-graph")
FAN, CHAIN = 10_000, 1000
ONE_TASK = "backend: {type: command, argv: [cat]}\ntasks: {one: {prompt: hello}}\n"


def measure(contender, *job):
    python = sys.executable if contender == "ours" else python_with("peers", *PEERS)
    argv = [python, "-W", "ignore", "-m", f"benchmarks.contenders.{contender}", *map(str, job)]
    return json.loads(subprocess.run(argv, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout)


def compare(work, job, count, clock, peer, target, their_job=None, repeats=5):
    contender = "with_" + peer.partition(",")[0].lower().replace("-", "_").removesuffix("_core")
    pairs = [(measure("ours", job, count), measure(contender, their_job or job, count)) for _ in range(repeats)]
    assert len({side["work"] for pair in pairs for side in pair}) == 1, "the two sides made different calls"
    ours, theirs = (median(side[clock] / side["calls"] * 1e6 for side in sides) for sides in zip(*pairs, strict=True))
    return Row(work, ours, "µs", peer, theirs, target)


def in_memory():
    for form, job in (("a run for each task", "run_each"), ("in lanes", "lanes")):
        framework = f"agent-framework-core, {form},"
        yield compare("fan-out in memory, CPU an attempt", "fan_out", FAN, "cpu", framework, 1 / 5, job)
        yield compare("the same with the JSON log on", "logged_fan_out", FAN, "cpu", framework, 1 / 3, job)


def warnings_only():
    framework = "agent-framework-core, a run for each task,"
    for level_in, job in (("structlog", "filtered_fan_out"), ("logging", "stdlib_fan_out")):
        work = f"fan-out, only warnings (level in {level_in}), CPU an attempt"
        yield compare(work, job, FAN, "cpu", framework, 1 / 5, "run_each")


def journalled():
    yield compare("fan-out journalled, time an attempt", "journalled_fan_out", FAN, "wall", "LangGraph", 0.1, repeats=3)


def chains():
    yield compare("chain in memory, time a step", "chain", CHAIN, "wall", "pydantic-graph", 1 / 2)
    yield compare("chain journalled, time a step", "journalled_chain", CHAIN, "wall", "LangGraph", 1 / 3)


def memory():
    ours, theirs = (measure(side, "held", FAN, FAN)["bytes"] / FAN / 1024 for side in ("ours", "with_cascadeflow"))
    yield Row("memory a task in flight", ours, "KiB", "cascadeflow", theirs)
    yield Row(
        "memory a queued task", measure("ours", "held", 10 * FAN, 1)["bytes"] / (10 * FAN) / 1024, "KiB", target=1
    )


def start_up():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "one.yaml").write_text(ONE_TASK)

        def whole(*argv):
            return 1000 * seconds(lambda: subprocess.run(argv, cwd=folder, capture_output=True, check=True), 11)

        ours = whole(ORCHESTRATE, "run", "one.yaml")
        theirs = whole(python_with("peers", *PEERS), "-c", "from langgraph.graph import StateGraph")
    yield Row("`orchestrate run` of one trivial task", ours, "ms", "importing LangGraph", theirs, 1 / 3)


def rows():
    for part in (in_memory, warnings_only, journalled, chains, memory, start_up):
        yield from part()
