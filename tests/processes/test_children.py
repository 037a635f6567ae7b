import sys

import anyio
import psutil
import pytest

from orchestrator.core.errors import CallError
from orchestrator.processes.children import argv_of, run_process, supervised
from tests.support.family import FAMILY, gone, started
from tests.support.programs import until


async def test_cancelling_ends_the_child_and_all_its_children():
    async with anyio.create_task_group() as group:
        group.start_soon(run_process, argv_of(FAMILY))
        pids = await anyio.to_thread.run_sync(started)
        group.cancel_scope.cancel()
    assert until(lambda: gone(pids))


async def test_a_child_that_holds_the_pipes_open_does_not_hang_us():
    done = await run_process(argv_of(FAMILY.replace("wait", "until [ $(wc -l < pids) = 3 ]; do :; done; echo reply")))
    assert (done.returncode, done.stdout) == (0, "reply\n")
    assert until(lambda: gone(started()))


async def test_a_daemon_that_left_quietly_is_ended_with_the_run():
    async with supervised():
        await run_process(
            argv_of("setsid sh -c 'echo $$ > pids; exec sleep 600' >/dev/null 2>&1 & until [ -s pids ]; do :; done")
        )
        assert not gone(started(1))
    assert until(lambda: gone(started(1)))


async def test_output_is_cut_to_its_head_and_tail():
    script = "import sys; sys.stdout.buffer.write(b'head' + b'\\xff' * 10**7 + b'tail')"
    done = await run_process([sys.executable, "-c", script], max_output=1000)
    assert (done.cut, done.stdout[:4], done.stdout[-4:], len(done.stdout) < 1100) == (True, "head", "tail", True)


async def test_a_program_need_not_read_a_large_input():
    assert (await run_process(["true"], stdin="x" * 10**7)).returncode == 0


async def test_lines_arrive_whole():
    lines = []
    await run_process(["cat"], stdin=f"a\n{'b' * 10**6}\nc", on_line=lines.append)
    assert lines == [b"a", b"b" * 10**6, b"c"]


async def test_a_child_gets_no_secret_that_it_was_not_given(monkeypatch):
    for name in ("OPENAI_API_KEY", "GITHUB_TOKEN", "GIT_DIR", "PLAIN"):
        monkeypatch.setenv(name, "value")
    done = await run_process(["env"], env={"GITHUB_TOKEN": "given"})
    assert {"PLAIN=value", "GITHUB_TOKEN=given"} <= set(done.stdout.split())
    assert "OPENAI_API_KEY" not in done.stdout
    assert "GIT_DIR" not in done.stdout


async def test_a_missing_program_is_named():
    with pytest.raises(CallError, match="cannot start no-such-program"):
        await run_process(["no-such-program"])


async def test_a_descendant_whose_mark_cannot_be_read_is_ended_with_a_cancelled_call():
    """As on macOS, which hides the environment of its own programs."""
    hidden = "import os, time; os.setsid(); print(os.getpid(), flush=True); time.sleep(60)"
    found = []

    def cancel(line):
        found.append(psutil.Process(int(line)))
        scope.cancel()

    with anyio.CancelScope() as scope:
        await run_process(["sh", "-c", 'env -i "$0" -c "$1" & wait', sys.executable, hidden], on_line=cancel)
    until(lambda: not found[0].is_running() or found[0].status() == psutil.STATUS_ZOMBIE)
