"""Workflows that grow: a fan-out that a reply makes, beside LangGraph's `Send`, and the memory of a long pipeline."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.bench_engine import FAN, PEERS
from benchmarks.bench_runs import MILLION, RUN, WORKFLOW, command
from benchmarks.measure import ROOT, Row, python_with

FOLLOWER = '  review: {follows: each, prompt: "Review {{ item.text }}: {{ needs.each }}"}\n'


def measure(python, contender, job):
    argv = [python, "-W", "ignore", "-m", f"benchmarks.contenders.{contender}", job, str(FAN)]
    return json.loads(subprocess.run(argv, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout)


def fan_out(repeats=3):
    peer = python_with("peers", *PEERS)
    sides = {
        "ours": (sys.executable, "growing_ours", "planned"),
        "all at once": (peer, "growing_langgraph", "at_once"),
        "100 a step": (peer, "growing_langgraph", "in_waves"),
    }
    rounds = [{name: measure(*side) for name, side in sides.items()} for _ in range(repeats)]
    assert len({each["work"] for one in rounds for each in one.values()}) == 1, "the sides made different calls"
    cpu = {name: median(one[name]["cpu"] for one in rounds) / FAN * 1e6 for name in sides}
    ours = cpu.pop("ours")
    for form, theirs in cpu.items():
        yield Row(f"fan-out of {FAN:,} from a reply, CPU an item", ours, "µs", f"LangGraph, {form},", theirs, 1 / 5)


def pipeline(count=MILLION):
    """It is stopped near its end, so that one session runs most of it and the next takes most of it up again."""
    calls = count * 23 // 10
    # Under the checkout, since the system's temporary folder may be in memory.
    (ROOT / ".tools").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ROOT / ".tools") as folder:
        Path(folder, "orchestrator.toml").touch()
        with Path(folder, "items.jsonl").open("w") as file:
            file.writelines(json.dumps({"text": f"item {number}"}) + "\n" for number in range(count))
        Path(folder, "w.yaml").write_text(WORKFLOW + FOLLOWER)
        run, resume = command(folder, *RUN, stop_at=calls * 19 // 20), command(folder, "resume")
        assert run.calls + resume.calls == calls, "a call was repeated or left out"
        with Path(folder, "out.jsonl").open() as file:
            assert sum(json.loads(line)["status"] == "succeeded" for line in file) == 2 * count
    yield Row(f"a `follows` pipeline over {count:,} items, peak memory", run.peak_mb, "MB", target=250)
    yield Row("its `resume` near the end, peak memory", resume.peak_mb, "MB", target=250)


def rows():
    for part in (fan_out, pipeline):
        yield from part()
