"""What is refused up front, and what the command line, `simulate` and the testing kit make of `batch: true`."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

from orchestrator import InputError, Orchestrator, Task
from orchestrator.chat.conversation import Conversation
from orchestrator.testing import Harness
from tests.support.batched import sent, variables
from tests.support.mock_api import HttpError
from tests.support.programs import environment, orchestrate, start
from tests.support.sizes import slow

pytestmark = slow

pytestmark = pytest.mark.parametrize("vendor", ["anthropic"], indirect=True)
WORKFLOW = """
backend: {type: anthropic, batch: BATCH}
tasks:
  label:
    for_each: [0, 1, 2, 3, 4, 5]
    prompt: "Item {{ item }}"
    ladder: [claude-haiku-5-5, claude-sonnet-5-6]
    checks: [{matches: good}]
"""
HAIKU = "claude-haiku-5-5"


def workflow(batch=True):
    Path("w.yaml").write_text(WORKFLOW.replace("BATCH", str(batch).lower()))
    return "w.yaml"


@pytest.mark.parametrize(
    ("backend", "options", "keys", "said"),
    [
        ({}, {"journal": None}, {}, "needs a journal"),
        ({}, {"temporal": "127.0.0.1:1"}, {}, "does not work on Temporal"),
        ({"type": "command", "argv": ["cat"]}, {}, {}, "only on anthropic and openai"),
        ({"type": "claude"}, {}, {}, "only on anthropic and openai"),
        ({"params": {"service_tier": "flex"}}, {}, {}, "cannot set `service_tier`"),
        ({}, {}, {"ladder": [{"model": HAIKU, "headers": {"X-Team": "a"}}]}, "cannot have `headers`"),
    ],
)
async def test_where_it_cannot_work_it_is_refused(api, backend, options, keys, said):
    async def run():
        orchestrator = Orchestrator({"type": "anthropic", "batch": True} | backend, **{"journal": "j.db"} | options)
        task = Task("t", prompt="Item 1", **{"ladder": [HAIKU]} | keys)
        # The run on Temporal must be refused before it looks for its server.
        return orchestrator.prepare(task) if "temporal" in options else await orchestrator.run(task)

    with pytest.raises(InputError, match=said):
        await run()
    assert not (api.made or api.plain)


def test_a_task_in_a_worktree_is_refused(api):
    git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com"]
    for arguments in (["init", "-q"], ["commit", "-q", "--allow-empty", "-m", "Start"]):
        subprocess.run([*git, *arguments], check=True, env=environment())
    task = Task("t", prompt="Item 1", ladder=[HAIKU], workspace="worktree")
    with pytest.raises(InputError, match="does not work for a task in a worktree"):
        Orchestrator({"type": "anthropic", "batch": True}, journal="j.db").prepare(task)


def killed_while_waiting(api):
    """The id of a run whose process is gone, and whose batch goes on."""
    api.held = True
    with start("run", workflow(), env=variables(api.url)) as run:
        try:
            next(line for line in run.stderr if "Waiting for a batch" in line)
            # What the terminal has said may not be stored yet.
            while api.made[0].id not in orchestrate("show").stdout:
                assert run.poll() is None
        finally:
            run.kill()
    return json.loads(orchestrate("show", "--json").stdout)["run"]


def test_prune_keeps_a_run_whose_replies_are_still_with_the_provider(api):
    run = killed_while_waiting(api)
    named, swept = orchestrate("prune", run), orchestrate("prune", "--keep", "0", "--unfinished")
    assert named.returncode and f"orchestrate resume {run}" in named.stderr
    assert (swept.returncode, swept.stdout) == (0, "Nothing to delete.\n") and "is kept" in swept.stderr
    assert orchestrate("prune", run, "--abandon-batches", "--dry-run").stdout == f"Would delete {run}\n"
    api.held = False
    assert orchestrate("resume", env=variables(api.url)).returncode == 0
    assert orchestrate("prune", run).stdout == f"Deleted {run}\n"


def test_stop_now_cancels_after_the_process_has_gone_and_resume_keeps_what_was_finished(api):
    killed_while_waiting(api)
    api.run_by_cancel, env = 3, variables(api.url)
    assert "`stop --now` cancels" in orchestrate("stop", env=env).stderr
    api.before = lambda method, path: HttpError(401)
    refused = orchestrate("stop", "--now", env=env)
    assert refused.returncode and "is not cancelled" in refused.stderr
    api.before = lambda method, path: None
    assert (orchestrate("stop", "--now", env=env).returncode, api.made[0].state, api.sizes) == (0, "cancelled", [6])
    api.held = False
    resumed = json.loads(orchestrate("resume", "--json", env=env).stdout)
    assert resumed["status"] == "succeeded" and resumed["cost_usd"] == pytest.approx(api.bill)
    assert sorted(item for item, model in sent(api.submitted[6:]) if model == HAIKU) == [3, 4, 5]


async def test_chat_is_refused(api):
    with pytest.raises(InputError, match="can take a day"):
        await Conversation({"type": "anthropic", "batch": True}, HAIKU, journal="j.db").send("Item 1")
    assert not (api.made or api.plain)


def test_a_dry_run_says_so_and_simulate_halves_the_price(api):
    assert "in batches at half price" in orchestrate("run", workflow(), "--dry-run").stdout
    plain, batched = (
        orchestrate("simulate", workflow(batch), "--runs", "5", "--json").stdout for batch in (False, True)
    )
    costs = [json.loads(text)["configs"][0]["cost_usd"]["mean"] for text in (plain, batched)]
    assert costs[1] == pytest.approx(costs[0] / 2)


async def test_the_testing_kits_script_stands_in(api):
    run = await Harness("'good'").run(workflow())
    assert run.status == "succeeded" and not (api.made or api.plain)


def test_the_terminal_and_show_say_what_is_waited_for_and_ctrl_c_leaves_it_to_resume(api):
    api.held = True
    with start("run", workflow(), env=variables(api.url)) as run:
        try:
            lines = [run.stderr.readline(), run.stderr.readline()]
            shown = orchestrate("show").stdout
        finally:
            run.send_signal(signal.SIGINT)
        summary, rest = run.communicate()
    for text in (lines[1], shown):
        assert "Waiting for a batch" in text and "6 tasks" in text and api.made[0].id in text
    assert "label[" not in rest and "not cancelled: 6 calls" in summary + rest
    api.held = False
    resumed = orchestrate("resume", env=variables(api.url))
    assert (resumed.returncode, api.sizes, api.left_behind) == (0, [6, 2], [])
