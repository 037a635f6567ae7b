"""The commands around a run, as whole processes, at a usual size and at ten times that; and a million items."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import ROOT, Row

# The real command, with the `command` back end's program replaced by a reply, since a process for each item would
# take most of the time. It counts its calls, and interrupts itself at call number STOP_AT.
INSTANT = """
import atexit, os, pathlib, signal
from orchestrator.backends.command import CommandBackend
from orchestrator.cli.main import main

calls, stop_at = 0, int(os.environ["STOP_AT"])

async def reply(self, call):
    global calls
    calls += 1
    if calls == stop_at:
        signal.raise_signal(signal.SIGINT)
    return "VERDICT: FLAG" if call.attempt == 0 and call.prompt.endswith(("0", "1", "2")) else "done"

CommandBackend.__call__ = reply
atexit.register(lambda: pathlib.Path("calls").write_text(str(calls)))
main()
"""
WORKFLOW = """\
backend: {type: command, argv: [cat]}
concurrency: 100
tasks:
  each: {for_each: items.jsonl, prompt: "Read {{ item.text }}"}
"""
RUN = ("run", "w.yaml", "--escalate", "--out", "out.jsonl", "--json")
MILLION = 1_000_000
INTERRUPTED = 130


class Measured(NamedTuple):
    seconds: float
    peak_mb: float
    calls: int


def command(folder, *args, stop_at=0):
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    env = {**os.environ, "STOP_AT": str(stop_at)}
    with subprocess.Popen([sys.executable, "-c", INSTANT, *args], cwd=folder, env=env, **quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == (INTERRUPTED if stop_at else 0), f"{args} failed"
    return Measured(time.perf_counter() - start, usage.ru_maxrss / 1024, int(Path(folder, "calls").read_text()))


@contextmanager
def batch(count):
    """A project folder with `count` items, each of which must have succeeded by the end."""
    # Under the checkout, since the system's temporary folder may be in memory.
    (ROOT / ".tools").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ROOT / ".tools") as folder:
        Path(folder, "orchestrator.toml").touch()
        Path(folder, "w.yaml").write_text(WORKFLOW)
        with Path(folder, "items.jsonl").open("w") as file:
            file.writelines(json.dumps({"text": f"item {number}"}) + "\n" for number in range(count))
        yield folder
        with Path(folder, "out.jsonl").open() as file:
            assert sum(json.loads(line)["status"] == "succeeded" for line in file) == count


def run_and_resume(folder, count, stop_at=0):
    run, resume = command(folder, *RUN, stop_at=stop_at), command(folder, "resume")
    assert run.calls + resume.calls == count * 13 // 10, "a call was repeated or left out"
    return run, resume


def commands():
    for count in (10_000, 100_000):
        with batch(count) as folder:
            run, resume = run_and_resume(folder, count)
            yield Row(f"`run` of {count:,} items, with --out and --json", run.seconds, "s")
            target = 3 if count == 100_000 else None
            yield Row(f"`resume` of {count:,} finished tasks", resume.seconds, "s", target=target)
            for args in (["show"], ["show", "--brief"], ["show", "--json"], ["runs"]):
                yield Row(f"`{' '.join(args)}` on {count:,} tasks", command(folder, *args).seconds, "s")


def resume_finished(count=MILLION):
    with batch(count) as folder:
        run, resume = run_and_resume(folder, count)
    yield Row(f"`run` of {count:,} items, with --out and --json", run.seconds, "s")
    yield Row("its peak memory", run.peak_mb, "MB", target=500)
    yield Row(f"`resume` of {count:,} finished items, peak memory", resume.peak_mb, "MB", target=250)
    yield Row("its time", resume.seconds, "s")


def resume_half_way(count=MILLION):
    with batch(count) as folder:
        run, resume = run_and_resume(folder, count, stop_at=count * 13 // 20)
    assert abs(run.calls - resume.calls) < count / 10, "the run did not stop half-way"
    yield Row(f"`resume` of {count:,} items stopped half-way, peak memory", resume.peak_mb, "MB", target=250)
    yield Row("its time", resume.seconds, "s")


def rows():
    for part in (commands, resume_finished, resume_half_way):
        yield from part()
