"""Two signals end a run whatever it is stuck in, and leave it resumable with no process behind."""

import signal
from pathlib import Path

import psutil
import pytest

from tests.support.family import FAMILY, gone, started
from tests.support.programs import orchestrate, start, until
from tests.support.sizes import slow

# Loaded by the interpreter as it starts. The task `stuck` gets this in place of its check.
STICKING = """
import asyncio, pathlib, re, threading
from orchestrator.checks import matches

async def run(check, scene):
    while not pathlib.Path("go").exists():
        await asyncio.sleep(0.01)
    pathlib.Path("stuck").touch()
    {how}

matches.run = run
"""
WAYS = {
    "a loop in Python": ("while True: pass", 130),
    "a thread that never ends": ("await asyncio.to_thread(threading.Event().wait)", 130),
    "a call that keeps the interpreter's lock": ("sum(range(10**15))", -signal.SIGKILL),
}


def write(agent):
    Path("agent.sh").write_text(
        f"echo $ORCHESTRATOR_TASK >> calls; [ $ORCHESTRATOR_TASK = b ] && echo ok && exit\n{agent}"
    )
    Path("w.yaml").write_text(
        "backend: {type: command, argv: [sh, agent.sh]}\ntasks: {a: {}, b: {checks: [{matches: ok}]}}"
    )


@pytest.mark.parametrize(("how", "code"), WAYS.values(), ids=WAYS)
@slow
def test_a_second_signal_ends_a_stuck_run(how, code, tmp_path):
    write(FAMILY)
    Path("sitecustomize.py").write_text(STICKING.format(how=how))
    with start("run", "w.yaml", env={"PYTHONPATH": str(tmp_path)}) as process:
        try:
            pids = started()
            Path("go").touch()
            until(Path("stuck").exists)
            pids += [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
            # Two of one kind could arrive as one.
            process.send_signal(signal.SIGTERM)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == code
        finally:
            process.kill()
    until(lambda: gone(pids))
    write("echo done")
    assert orchestrate("resume").returncode == 0
    assert Path("calls").read_text().split().count("a") == 2
