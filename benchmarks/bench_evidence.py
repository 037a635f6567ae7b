"""Comparing a suite of 10,000 tests before and after the work: the table alone, and a whole task with pytest."""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio

from benchmarks.measure import Row
from orchestrator import Orchestrator, Task
from orchestrator.checks.runners import TestResult
from orchestrator.core.comparison import Question, Results, compare, evidence_of
from orchestrator.core.renames import Texts
from tests.support.repositories import repository

FILES, EACH = 100, 100


def suite(folder="tests", prefix="test", call="same"):
    """The files of a suite, and the results of a run in which all its tests pass."""
    files, tests = {}, {}
    for file in range(FILES):
        path, numbers = f"{folder}/test_{file}.py", range(file * EACH, (file + 1) * EACH)
        bodies = (f"def {prefix}_{n}():\n    assert {call}({n}) == {n}\n" for n in numbers)
        files[path] = f"from shop import {call}\n" + "".join(bodies)
        tests |= {f"{path}::{prefix}_{n}": TestResult("passed", path) for n in numbers}
    return files, Results(True, tests)


def table():
    old, before = suite()
    kinds = {
        "none changed": {},
        "all moved": {"folder": "spec"},
        "all renamed": {"prefix": "test_new"},
        "all renamed and edited": {"prefix": "test_new", "call": "equal"},
    }
    for name, keys in kinds.items():
        new, after = suite(**keys)
        changed = (path for path in old | new if old.get(path) != new.get(path))
        changes = {
            path: tuple(side[path].encode() if path in side else None for side in (old, new)) for path in changed
        }
        start = time.perf_counter()
        evidence = evidence_of(compare(Question("pytest", before, after, Texts(changes)), None))
        seconds = time.perf_counter() - start
        assert evidence.kept.count == FILES * EACH, evidence.summary
        yield Row(f"compare 10,000 tests, {name}", 1000 * seconds, "ms")


def whole_task():
    command = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    agent = {"type": "command", "argv": ["sh", "-c", "echo 'same = abs' > shop.py; echo done"]}
    with TemporaryDirectory() as folder:
        repo = repository(Path(folder), suite()[0] | {"shop.py": "def same(n):\n    return n or 1\n"})
        start = time.perf_counter()
        subprocess.run(command, cwd=repo, capture_output=True, check=False)
        alone = time.perf_counter() - start
        task = Task("fix", prompt="Fix it", model="m", workspace="worktree", checks=[{"command": command}])
        start = time.perf_counter()
        run = anyio.run(Orchestrator(agent, cwd=repo, logger=False).run, [task])
        seconds = time.perf_counter() - start
    assert run.tasks["fix"].evidence.summary == "fixed 1, 9999 kept"
    yield Row("a verified fix, 10,000 tests", seconds, "s", "pytest three times", 3 * alone)


def rows():
    yield from table()
    yield from whole_task()
