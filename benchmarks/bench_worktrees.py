"""Our own time per attempt in a repository of 5,000 files, and `phase` at a usual size and ten times that."""

import json
import os
import subprocess
import tempfile
from itertools import count
from pathlib import Path

from benchmarks.measure import ORCHESTRATE, Row, seconds

FILES = 5000
INSTALLED = 50_000
AGENT = (
    'cat >/dev/null; echo $ORCHESTRATOR_ATTEMPT > "$ORCHESTRATOR_TASK"; '
    ': > "$HOME/started-$ORCHESTRATOR_TASK-$ORCHESTRATOR_ATTEMPT"; echo VERDICT: PASS'
)
PLAN = """---
depends_on: [{needs}]
files_modified: [package.json, {name}]
---
<tasks><task type="auto"><action>{action}</action>
<verify><automated>test -f {name}</automated></verify></task></tasks>
"""


class _Repository:
    def __init__(self, folder, files):
        self.path = Path(folder, "repo")
        self._env = {"PATH": os.environ["PATH"], "HOME": folder}
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)
        (self.path / "orchestrator.toml").write_text(
            f'[backends.quick]\ntype = "command"\nargv = {["sh", "-c", AGENT]}'
        )
        for command in ("init", "add -A", "-c user.name=B -c user.email=b@example.com commit -m start"):
            self.run("git", *command.split())

    def run(self, *argv):
        return subprocess.run(argv, cwd=self.path, env=self._env, check=True, capture_output=True).stdout

    def orchestrate(self, *args, tasks):
        assert len(json.loads(self.run(ORCHESTRATE, *args, "--json"))["tasks"]) == tasks


def _chain(repo, length, repeats=3):
    """The time for tasks of two attempts each: one rejected, and one merged."""
    task = {"prompt": "Do it", "workspace": "worktree"}
    tasks = {
        f"t{n}": task | {"needs": [f"t{n - 1}"] * (n > 0), "checks": [{"command": f"grep 1 t{n}"}]}
        for n in range(length)
    }
    workflow = repo.path.parent / "chain.yaml"
    workflow.write_text(json.dumps({"backend": "quick", "tasks": tasks}))
    return seconds(lambda: repo.orchestrate("run", workflow, "--escalate", tasks=length), repeats)


def _node_modules(folder):
    packages = {f"node_modules/p{n // 50}/lib{n % 5}/{n}.js": f"exports.n = {n}\n" * 50 for n in range(INSTALLED)}
    repo = _Repository(folder, {"package.json": "{}", ".gitignore": "node_modules", **packages})
    size = f"node_modules of {INSTALLED:,} files"
    yield Row(f"a run of two attempts, {size}, whole process", _chain(repo, 1, repeats=1), "s")
    yield Row(f"a run of 24 attempts, {size}, whole process", _chain(repo, 12, repeats=1), "s")
    # Not the difference of those runs: only the longer lasts until its copies are on the disk, and so slow to delete.
    first, last = (Path(folder, f"started-t{n}-0").stat().st_mtime for n in (1, 11))
    yield Row(f"each further attempt, {size}", (last - first) / 20 * 1000, "ms", target=500)


def _attempts(folder):
    repo = _Repository(folder, {f"src/{n // 50}/{n}.py": f"value = {n}\n" * 200 for n in range(FILES)})

    numbers = count()

    def by_hand():
        tree = f"{folder}/tree{next(numbers)}"
        repo.run("git", "worktree", "add", "--detach", tree)
        repo.run("git", "worktree", "remove", tree)

    one, many = _chain(repo, 1), _chain(repo, 21)
    yield Row(f"a run of two attempts, {FILES:,} files, whole process", one, "s")
    peer = ("git worktree add and remove", seconds(by_hand) * 1000)
    yield Row(f"each further attempt, {FILES:,} files, worktree included", (many - one) / 40 * 1000, "ms", *peer)


def _phase(folder, size):
    plans = {
        f".planning/phases/01-work/01-{n:02}-PLAN.md": PLAN.format(
            name=f"01-{n:02}", needs=n // 2 or "", action="Do. " * 3000
        )
        for n in range(1, size + 1)
    }
    repo = _Repository(folder, plans)
    for extra in (["--dry-run"], []):
        args = ("phase", "1", "--all", "--backend", "quick", *extra)
        took = seconds(lambda args=args: repo.orchestrate(*args, tasks=size + 1))
        yield Row(" ".join(["phase", *extra, f"of {size} plans, whole process"]), took, "s")


def rows():
    for measure in (_attempts, _node_modules, lambda folder: _phase(folder, 8), lambda folder: _phase(folder, 80)):
        with tempfile.TemporaryDirectory() as folder:
            yield from measure(folder)
