"""A worktree task's delivery and tests, in the dashboard."""

from playwright.sync_api import expect

from tests.support.browser import Dashboard
from tests.support.evidence_project import DO, FIX, OLD_FAILURE, project
from tests.support.scripted_agent import report

MARKUP = "<img src=x onerror=alert(1)>"


def test_an_unverified_task_says_why_and_names_stay_text(page, tmp_path):
    marked = f"import pytest\n@pytest.mark.parametrize('x', ['{MARKUP}'])\ndef test_old(x): assert False\n"
    script = f"echo 'def test_total(): pass' > test_total.py; touch '{MARKUP}{'long' * 40}'"
    repo, _ = project(tmp_path, script, {"test_old.py": marked})
    run = report(*DO, "--ignore-failure", "test_old.py", cwd=repo)
    task = run["tasks"]["task"]

    with Dashboard(cwd=repo) as dashboard:
        page.goto(dashboard.url)
        page.goto(f"{dashboard.origin}/#/runs/{run['run']}/timeline?task=task")
        expect(page.locator(".panel .note").first).to_have_text(f"Unverified: {task['unverified']}")
        card = page.locator(".delivery")
        for text in (task["branch"], task["commit"][:12], "1 kept, 1 weakened, 1 ignored", "2 files changed"):
            expect(card).to_contain_text(text)
        expect(card.locator(".names", has_text="weakened")).to_contain_text("test_total.py::test_total")
        expect(card.locator("code", has_text=MARKUP)).to_have_count(2)
        expect(card.locator("img")).to_have_count(0)
        page.set_viewport_size({"width": 360, "height": 800})
        assert card.evaluate("card => card.scrollWidth <= card.clientWidth")


def test_old_failures_can_be_accepted_with_one_click(page, tmp_path):
    repo, agent = project(tmp_path, FIX + "echo VERDICT: PASS", OLD_FAILURE)
    run = report(*DO, cwd=repo, code=3)["run"]

    with Dashboard(cwd=repo) as dashboard:
        page.goto(dashboard.url)
        page.goto(f"{dashboard.origin}/#/runs/{run}/timeline?task=task")
        panel = page.locator(".panel")
        expect(panel.locator(".names", has_text="still failing")).to_contain_text("test_needs_a_server")
        panel.get_by_role("button", name="Accept the work as it is").click()
        expect(panel).to_contain_text("has its answer")

    assert report("resume", run, cwd=repo)["tasks"]["task"]["evidence"]["summary"] == "fixed 1, 1 kept, 1 ignored"
    assert len(agent.calls()) == 2
