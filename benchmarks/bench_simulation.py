"""`simulate` at a usual size and at ten times that, and what our pytest plugin costs another project."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measure import ORCHESTRATE, Row, seconds

THEIR_TESTS = """
import pytest

@pytest.mark.parametrize("number", range(1000))
def test_it(number, monkeypatch):
    assert number >= 0
"""


def rows():
    with tempfile.TemporaryDirectory() as folder:
        timed = partial(_command, folder)
        for tasks, runs, target in ((20, 1000, 3), (200, 1000, None), (20, 10_000, None)):
            arguments = (ORCHESTRATE, "simulate", _workflow(folder, tasks), "--escalate", f"--runs={runs}")
            work = f"simulate, {runs:,} runs of {tasks} tasks"
            yield Row(work, timed(*arguments, "--no-baselines", repeats=3 if target else 1), "s", target=target)
            if target:
                yield Row(f"{work}, and of both baselines", timed(*arguments), "s")

        Path(folder, "test_theirs.py").write_text(THEIR_TESTS)
        pytest = partial(timed, sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "asyncio", repeats=5)
        alone = pytest()
        yield Row("1,000 unrelated tests, with our plugin", pytest("-porchestrator"), "s", "without", alone, 1.1)
        plugins = ("-porchestrator", "-panyio")
        yield Row("1,000 unrelated tests, with anyio's too", pytest(*plugins), "s", "without", alone)


def _workflow(folder, tasks):
    """No task needs another, so none is skipped and every run does all the work."""
    lines = (f"  t{number}: {{prompt: Do it., checks: [command: pytest]}}\n" for number in range(tasks))
    path = Path(folder, "workflow.yaml")
    path.write_text("tasks:\n" + "".join(lines))
    return path


def _command(folder, *argv, repeats=3):
    return seconds(partial(subprocess.run, argv, cwd=folder, check=True, capture_output=True), repeats)
