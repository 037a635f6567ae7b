"""The dashboard over real back ends: a provider's API, a coding CLI and Temporal."""

import json
from pathlib import Path
from threading import Event

from playwright.sync_api import expect

from orchestrator.results.words import dollars
from tests.support.browser import Dashboard
from tests.support.coding_agents import CLIS, Desk
from tests.support.dashboard_pages import line, open_run, stat
from tests.support.mock_api import HttpError, MockApi, in_turn
from tests.support.programs import orchestrate, start, tool, until
from tests.support.temporal import Cluster
from tests.temporal.conftest import Project

KEY = "dummy-key-0123456789"


def test_a_run_on_an_api_shows_its_tokens_cost_and_transient_errors(page, dashboard):
    task = {"prompt": "Name the queue.", "ladder": ["haiku", "sonnet"], "checks": [{"matches": "billing"}]}
    with MockApi(in_turn(HttpError(429, headers={"retry-after": "0"}), "No idea.", "billing")) as api:
        Path("flow.yaml").write_text(json.dumps({"backend": {"type": "anthropic"}, "tasks": {"queue": task}}))
        done = orchestrate("run", "flow.yaml", "--json", env={"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": api.url})
    run = json.loads(done.stdout)

    open_run(page, dashboard)
    expect(stat(page, "Spent").locator("strong")).to_have_text(dollars(run["cost_usd"]))
    expect(line(page, "queue")).to_contain_text("1 transient error")
    line(page, "queue").click()
    for card, attempt in enumerate(run["tasks"]["queue"]["attempts"]):
        usage = attempt["usage"]
        tokens = f"{usage['input_tokens']:,} in, {usage['output_tokens']:,} out"
        expect(page.locator(".attempt").nth(card)).to_contain_text(tokens)
    expect(page.locator(".escalation")).to_be_visible()
    assert KEY not in page.content()


def test_a_coding_cli_is_seen_at_work_and_then_its_diff_and_evidence(page, tmp_path):
    cli, seen = CLIS["claude"], Event()
    turns = in_turn(cli.read("sums.py"), cli.write("sums.py", "def add(a, b):\n    return a + b\n"), "Fixed.")

    def handler(request):
        if len(api.requests) == 3:
            seen.wait(120)
        return turns(request)

    task = {"prompt": "Make add work.", "model": "haiku", "checks": [{"command": ["pytest", "-q"]}]}
    files = {
        "sums.py": "def add(a, b):\n    return 0\n",
        "test_sums.py": "from sums import add\ndef test_add(): assert add(2, 3) == 5\n",
        ".gitignore": "__pycache__\n",
        "flow.yaml": json.dumps({"backend": {"type": "claude"}, "tasks": {"fix": task}}),
    }
    with MockApi(handler) as api:
        desk = Desk(cli, api, tmp_path)
        desk.commit(files)
        with (
            start("run", "flow.yaml", env=desk.env, cwd=desk.repository) as run,
            Dashboard(cwd=desk.repository) as dashboard,
        ):
            try:
                until(lambda: len(api.requests) == 3, 120)
                open_run(page, dashboard)
                expect(line(page, "fix")).to_contain_text("edited sums.py")
            finally:
                seen.set()
            assert run.wait(120) == 0
            expect(line(page, "fix")).to_contain_text("fixed 1")
            line(page, "fix").click()
            expect(page.locator(".action-list li")).to_contain_text(["read", "edited"])
            expect(page.locator(".diff.added")).to_contain_text("return a + b")
            expect(page.locator(".delivery")).to_contain_text("1 file changed")


def test_the_controls_reach_a_run_on_temporal_that_has_no_client(page, tmp_path):
    tasks = {"asks": {"prompt": "do:ask"}, "hard": {"prompt": "do:hold,hard"}, "slow": {"prompt": "do:hold"}}
    with Cluster(tool("temporal/bin/temporal", "temporal"), tmp_path) as cluster:
        cluster.start_worker()
        project = Project(tmp_path / "project", cluster.address, tasks)
        client = project.begin()
        try:
            project.await_events("task paused")
            project.await_calls(3)
        finally:
            project.detach(client)

        with Dashboard(cwd=project.folder) as dashboard:
            open_run(page, dashboard)
            expect(page.locator("h1")).to_contain_text("detached")
            page.get_by_label("Answer to asks").fill("Blue.")
            page.get_by_role("button", name="Approve").click()
            expect(page.locator(".toast")).to_contain_text("The run goes on with it")
            project.await_calls(4)
            assert "Blue." in project.calls[-1]["prompt"]

            page.get_by_role("switch").click()
            expect(page.locator(".toast")).to_contain_text("The kill-switch is on")
            project.touch("go-hard")
            until(lambda: "hard" in {event.task for event in caught_up(project, "task finished")}, 60)
            expect(line(page, "hard")).to_contain_text("held by the kill-switch")

            page.get_by_role("button", name="Stop", exact=True).click()
            expect(page.locator(".toast")).to_contain_text("The run stops once")
            page.reload()
            page.get_by_role("button", name="Stop now").click()
            expect(page.locator(".toast")).to_contain_text("The run stops now")
            expect(page.locator("h1")).to_contain_text("paused")
            expect(line(page, "slow")).to_contain_text("the stop")
    assert ("hard", "sonnet") not in project.called


def caught_up(project, kind):
    """An answer, even one that is refused, brings the journal up to date."""
    project.command("approve", project.run_id, "slow")
    return project.events(kind)
