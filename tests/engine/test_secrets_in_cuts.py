"""No part of a secret survives where a long text is cut."""

import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator import Orchestrator, Task
from orchestrator.backends.failures import failure
from orchestrator.processes.children import run_process

pytestmark = pytest.mark.anyio

TOKEN = "ghp_" + "QzWx" * 9
# Wherever this is cut, the cut all but certainly runs through a secret.
FLOOD = f"{TOKEN} " * 3000


@pytest.fixture(autouse=True)
def _token(monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)


def assert_clean(text):
    assert "[redacted:GITHUB_TOKEN]" in text
    assert not any(part in text for part in ("ghp", "Qz", "Wx"))


@pytest.mark.parametrize("most", [4000, 4014, 4030])
async def test_a_process_output_is_redacted_before_its_middle_is_dropped(most):
    echo = "import sys; text = sys.stdin.read(); print(text); print(text, file=sys.stderr)"
    done = await run_process([sys.executable, "-c", echo], stdin=FLOOD, max_output=most)
    assert done.cut
    assert_clean(done.stdout)
    assert_clean(done.stderr)


async def test_a_providers_error_is_redacted_before_it_is_cut():
    async def backend(call):
        raise failure("x" * 380 + TOKEN * 4 + "x" * 900 if call.task == "a" else FLOOD, status=400)

    assert_clean((await Orchestrator(backend, {}).run([Task("a"), Task("b")])).to_json())


async def test_a_diff_a_commit_and_a_failed_setup_are_redacted_before_they_are_cut():
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-qm", "start", "--allow-empty"], check=True)

    def backend(call):
        Path(call.cwd, "keys.txt").write_text(FLOOD)
        return "done"

    tasks = [
        Task("edit", prompt="x" * 30 + FLOOD[:200].rpartition(" ")[0], workspace="worktree"),
        Task("setup", workspace="worktree", env=["GITHUB_TOKEN"], setup="yes $GITHUB_TOKEN | head -999; exit 1"),
    ]
    run = await Orchestrator(backend, {}).run(tasks)
    assert_clean(run.tasks["edit"].to_json())
    assert_clean(run.tasks["setup"].to_json())
    assert_clean(subprocess.check_output([*git, "log", "--all", "--format=%s"], text=True))
