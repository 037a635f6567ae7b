"""Forty worktree tasks meet every fault, in a seeded order, and a person only ever resumes the run.

To try other seeds and see what each paid: NIGHT_SEEDS="1 2 3" pytest -s tests/cli/test_unlucky_night.py
"""

import json
import os
import random
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support.programs import ORCHESTRATE, environment, orchestrate
from tests.support.repositories import files_at, git, repository, run_branches
from tests.support.sizes import slow
from tests.support.small_disk import small_disk

ITEMS, REQUESTS, CONCURRENCY = 40, 4, 4
AGENTS_FAULTS = ["overload"] * 5 + ["limit", "budget", "broken", "hang"] * 2
# These cut calls short, each of which may then make its last request again.
CUTS = ["stop_now", "kill", "fill_disk"] * 2
OTHER_FAULTS = ["suspend", "take_descriptors", "check_out_branch", "move_project"]


class Night:
    def __init__(self, folder, disk, seed):
        self.folder, self.disk, self.chance = folder, disk, random.Random(seed)
        self.repo = repository(disk.path / "repo", {"README": ""})
        (disk.path / "tmp").mkdir()
        self.env = {"NIGHT": str(folder), "XDG_STATE_HOME": str(disk.path / "state"), "TMPDIR": str(disk.path / "tmp")}
        self.sessions = 0
        (folder / "requests").touch()
        plans = [[] for _ in range(ITEMS)]
        for fault in AGENTS_FAULTS:
            self.chance.choice(plans).append(f"{fault} {self.chance.randint(1, REQUESTS)}\n")
        for item, plan in enumerate(plans):
            (folder / f"plan-{item}").write_text("".join(plan))
        files = [f"part-{{{{ item }}}}-{request}" for request in range(1, REQUESTS)]
        task = {"for_each": [*range(ITEMS)], "prompt": "Write part {{ item }}", "ladder": ["haiku", "opus"]}
        task["checks"] = [{"command": ["sh", "-c", 'for f; do test -s "$f" || exit 1; done', "-", *files]}]
        backend = {"type": "claude", "argv": [str(Path(__file__).with_name("unlucky_claude.sh"))]}
        flow = {"backend": backend, "concurrency": CONCURRENCY, "tasks": {"part": task}}
        (folder / "flow.yaml").write_text(json.dumps(flow))

    @property
    def requests(self):
        return (self.folder / "requests").read_text().splitlines()

    def play(self):
        """Go on until the run has succeeded, and return the faults that it ended too soon for."""
        faults = CUTS + OTHER_FAULTS
        moments = sorted(self.chance.sample(range(5, ITEMS * REQUESTS - 20), len(faults)))
        due = list(zip(moments, self.chance.sample(faults, len(faults)), strict=True))
        self.begin("run", self.folder / "flow.yaml", "--escalate")
        while (code := self.process.poll()) != 0:
            if code is not None:
                assert code in (3, 130, -signal.SIGKILL), self.log
                assert self.sessions < 40, self.log
                self.begin("resume")
            elif due and len(self.requests) >= max(due[0][0], self.requests_before + 1):
                with suppress(psutil.NoSuchProcess):
                    getattr(self, due.pop(0)[1])()
            time.sleep(0.02)
        return due

    def begin(self, *command):
        self.sessions += 1
        self.requests_before = len(self.requests)
        # The first budget runs out. A call that is lost in flight is charged its whole share, so later ones are ample.
        budget = ["--budget", str(0.3 * 3 ** (self.sessions - 1))]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [ORCHESTRATE, *command, *budget],
                cwd=self.repo,
                env=environment(**self.env),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def stop_now(self):
        orchestrate("stop", "--now", cwd=self.repo, env=self.env)

    def kill(self):
        self.process.kill()

    def suspend(self):
        self.process.send_signal(signal.SIGSTOP)
        time.sleep(1.5)
        self.process.send_signal(signal.SIGCONT)

    def fill_disk(self):
        self.disk.fill()
        time.sleep(1.5)
        self.disk.free()

    def take_descriptors(self):
        process = psutil.Process(self.process.pid)
        soft, hard = process.rlimit(psutil.RLIMIT_NOFILE)
        process.rlimit(psutil.RLIMIT_NOFILE, (self.chance.randint(16, 24), hard))
        time.sleep(1.5)
        process.rlimit(psutil.RLIMIT_NOFILE, (soft, hard))

    def check_out_branch(self):
        for branch in run_branches(self.repo):
            git(self.repo, "switch", "-q", branch)
            time.sleep(1.5)
            git(self.repo, "switch", "-qf", "main")

    def move_project(self):
        self.repo = self.repo.rename(self.repo.with_name("moved"))


@pytest.mark.timeout(900)
@pytest.mark.parametrize("seed", os.environ.get("NIGHT_SEEDS", "0").split())
@slow
def test_all_work_is_merged_and_little_is_paid_for_twice(tmp_path, seed):
    with small_disk(tmp_path / "disk", 64) as disk:
        night = Night(tmp_path, disk, seed)
        try:
            unused = night.play()
        finally:
            night.process.kill()
            night.process.wait()
        merged = files_at(night.repo, *run_branches(night.repo))
        left = [path for path in (disk.path / "state").rglob("*") if path.is_file()]

    extra = len(night.requests) - ITEMS * REQUESTS
    starts = [line for file in tmp_path.glob("starts-*") for line in file.read_text().splitlines()]
    print(f"seed {seed}: {night.sessions} sessions, {len(starts)} starts, {extra} extra requests, unused {unused}")
    parts = {f"part-{item}-{request}": str(item) for item in range(ITEMS) for request in range(1, REQUESTS)}
    assert merged == {"README": "", **parts}
    assert not [start for start in starts if "opus" in start]
    assert extra <= len(CUTS) * CONCURRENCY
    assert left == []
    assert "Traceback" not in night.log
