"""A milestone through the real Claude Code, for a user who has GSD installed, and what GSD makes of the result."""

import json
import subprocess

from tests.support.coding_agents import CLIS, Desk
from tests.support.milestones import MILESTONE, TILL_PLAN, gsd, gsd_package
from tests.support.mock_api import MockApi
from tests.support.programs import orchestrate, until

CLAUDE = CLIS["claude"]
FOLDERS = [f".planning/phases/{name}" for name in ("01-basket", "02-till", "03-receipt")]


def answer(request):
    """The cheaper executor gets the receipt wrong."""
    if "Check the plans" in request.text:
        return "## ISSUES FOUND\n**Issues:** 0 blocker(s), 0 warning(s), 1 info\nVERDICT: PASS"
    if "Verify the phase" in request.text:
        return "## Verification Complete\n**Status:** passed\nVERDICT: PASS"
    if request.after_tool:
        return "Done.\nVERDICT: PASS"
    if "Write the plans as files" in request.text:
        return CLAUDE.write(f"{FOLDERS[1]}/02-01-PLAN.md", TILL_PLAN)
    name = next(name for name in ("basket", "till", "receipt") if f"<objective>Make the {name}" in request.text)
    return CLAUDE.write(name, "wrong\n" if name == "receipt" and "sonnet" in request.model else "right\n")


def test_gsds_tools_find_the_phases_complete_and_verified_and_name_the_next_step(tmp_path):
    with MockApi(answer) as api:
        desk = Desk(CLAUDE, api, tmp_path)
        install = ["node", gsd_package() / "bin/install.js", "--claude", "--global"]
        subprocess.run(install, cwd=desk.home, env=desk.env, input=b"", capture_output=True, check=True)
        assert "gsd_run" in (desk.home / ".claude/agents/gsd-executor.md").read_text()
        roadmap = MILESTONE[".planning/ROADMAP.md"].replace(
            "\n## Progress", "\n### Phase 4: Refund\n**Goal**: Later\n\n## Progress"
        )
        desk.commit(MILESTONE | {".planning/ROADMAP.md": roadmap, ".planning/config.json": "{}"})

        def command(*args, code=0):
            done = orchestrate(*args, env=desk.env, cwd=desk.repository, timeout=600)
            assert done.returncode == code, done.stderr + done.stdout
            return done.stdout

        run = json.loads(
            command("phase", "1", "--through", "3", "--backend", "claude", "--escalate", "--json", code=3)
        )["run"]
        command("approve", run, "review-02")
        tasks = json.loads(command("resume", "--json"))["tasks"]
        # GSD's hooks leave a process that looks for an update, and that ends by itself.
        until(lambda: not desk.processes())

    assert [attempt["outcome"] for attempt in tasks["03-01"]["attempts"]] == ["soft", "success"]
    assert all(task["verified"] for task in tasks.values())
    # Two turns for the planner and for each of four executors, and one for each of four checkers.
    assert len([request for request in api.requests if request.api]) == 14
    desk.git("merge", "--quiet", f"orchestrator-{run}")
    repo = desk.repository
    assert [gsd(repo, "verification.status", folder)["status"] for folder in FOLDERS] == ["passed"] * 3
    analysis = gsd(repo, "roadmap.analyze")
    assert [(phase["disk_status"], phase["roadmap_complete"]) for phase in analysis["phases"][:3]] == [
        ("complete", True)
    ] * 3
    assert analysis["next_phase"] == "4"
    state = gsd(repo, "state-snapshot")
    assert (state["current_phase"], state["status"]) == ("4", "planning")
    actions = gsd(repo, "init.manager")["recommended_actions"]
    assert [(action["phase"], action["action"]) for action in actions] == [("4", "discuss")]
