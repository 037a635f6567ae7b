"""The commands around a run, as whole processes, at a usual size and at ten times that; and a million items."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measure import ROOT, Row

# The real command, with the program of a `command` back end replaced by a reply: a process an item would drown us out.
INSTANT = """
from orchestrator.backends.command import CommandBackend
from orchestrator.cli.main import main

async def reply(self, call):
    return "VERDICT: FLAG" if call.attempt == 0 and call.prompt.endswith(("0", "1", "2")) else "done"

CommandBackend.__call__ = reply
main()
"""
WORKFLOW = """\
backend: {type: command, argv: [cat]}
concurrency: 100
tasks:
  each: {for_each: items.jsonl, prompt: "Read {{ item.text }}"}
"""


def command(folder, *args):
    """The seconds that it took, and its peak memory in MB."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", INSTANT, *args], cwd=folder, **quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{args} failed"
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def batch(folder, count):
    Path(folder, "w.yaml").write_text(WORKFLOW)
    with Path(folder, "items.jsonl").open("w") as file:
        file.writelines(json.dumps({"text": f"item {number}"}) + "\n" for number in range(count))
    measured = command(folder, "run", "w.yaml", "--escalate", "--out", "out.jsonl", "--json")
    with Path(folder, "out.jsonl").open() as file:
        assert sum(json.loads(line)["status"] == "succeeded" for line in file) == count
    return measured


def rows():
    # Under the checkout, since the system's temporary folder may be in memory.
    (ROOT / ".tools").mkdir(exist_ok=True)
    for count in (10_000, 100_000, 1_000_000):
        with tempfile.TemporaryDirectory(dir=ROOT / ".tools") as folder:
            Path(folder, "orchestrator.toml").touch()
            seconds, megabytes = batch(folder, count)
            yield Row(f"`run` of {count:,} items, with --out and --json", seconds, "s")
            if count == 1_000_000:
                yield Row("its peak memory", megabytes, "MB", target=500)
                yield Row("`resume` of it, peak memory", command(folder, "resume")[1], "MB")
                continue
            seconds = command(folder, "resume")[0]
            yield Row(f"`resume` of {count:,} finished tasks", seconds, "s", target=3 if count == 100_000 else None)
            for args in (["show"], ["show", "--brief"], ["show", "--json"], ["runs"]):
                yield Row(f"`{' '.join(args)}` on {count:,} tasks", command(folder, *args)[0], "s")
