"""The set-up in docs/reference/mcp.md, with the real coding agents as the host and as the delegate."""

import re
import subprocess

from tests.support.coding_agents import CLIS, Desk
from tests.support.mock_api import Answer, MockApi, Raw, ToolCall
from tests.support.mock_wire import responses
from tests.support.programs import REPOSITORY
from tests.support.repositories import files_at, run_branches

MANUAL = (REPOSITORY / "docs/reference/mcp.md").read_text()
TASK = {"prompt": "Write down the answer.", "checks": ["tests"], "wait_seconds": 300}
TEST = "def test_answer():\n    assert open('answer').read().strip() == '42'\n"


def converse(desk, delegate, *commands):
    """The host delegates once. Its delegate is wrong on the cheap model, and right on the next."""

    def model(request):
        if request.after_tool:
            return "Done."
        if "Hand it over" in request.text:
            return delegate
        return desk.cli.run(f"echo {41 if request.model == desk.cli.models[0] else 42} > answer")

    desk.api.handler = model
    desk.commit({"tests/test_answer.py": TEST, ".gitignore": "__pycache__\n"})
    for command in commands:
        done = subprocess.run(command, shell=True, cwd=desk.repository, env=desk.env, capture_output=True, input=b"")
        assert done.returncode == 0, done.stderr + done.stdout
    told = desk.api.requests[-1].text
    assert '"verified":true' in told, told[-2000:]
    assert '"outcome":"soft"' in told
    (branch,) = run_branches(desk.repository)
    assert branch in told
    assert files_at(desk.repository, branch)["answer"] == "42"
    assert desk.processes() == []


def test_claude_code_delegates_a_task_that_escalates(tmp_path):
    with MockApi() as api:
        converse(
            Desk(CLIS["claude"], api, tmp_path),
            ToolCall("mcp__orchestrator__delegate_task", TASK),
            re.search(r"^claude mcp add .*", MANUAL, re.MULTILINE)[0],
            "claude -p 'Hand it over' --allowedTools mcp__orchestrator",
        )


def test_codex_delegates_a_task_that_escalates(tmp_path):
    with MockApi() as api:
        desk = Desk(CLIS["codex"], api, tmp_path)
        table = "".join(re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL))
        # Besides the key, the delegate needs the variables that keep it on loopback.
        table = table.replace('"CODEX_API_KEY"', '"OWN_API_KEY", "HTTPS_PROXY", "NO_PROXY"')
        with (desk.home / ".codex/config.toml").open("a") as config:
            config.write(table)
        _, events = responses(Answer(tool=ToolCall("delegate_task", TASK)), "host")
        for event in events:
            event.get("item", {})["namespace"] = "mcp__orchestrator"
        converse(desk, Raw(events), "codex exec 'Hand it over'")
