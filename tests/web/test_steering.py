import json
from pathlib import Path

from playwright.sync_api import expect

from orchestrator.journal.store import Journal
from orchestrator.web.export import run_page
from tests.support.gated import GatedRun
from tests.support.programs import orchestrate, until

MARKUP = '</script><script>alert("script")</script><img src=x onerror=alert("img")>'
ONE_TASK = {"map": {"prompt": "Map it."}}


def open_run(page, dashboard):
    page.goto(dashboard.url)
    page.get_by_role("link", name="gated").click()
    expect(page.locator("a.line").first).to_be_visible()


def line(page, task):
    return page.locator("a.line", has=page.get_by_text(task, exact=True))


def test_a_live_run_is_seen_to_escalate_in_the_timeline_the_graph_and_the_panel(page, dashboard):
    page.goto(dashboard.url)
    expect(page.get_by_text("No runs yet")).to_be_visible()
    with GatedRun({**ONE_TASK, "use": {"prompt": "Use it.", "needs": ["map"]}}) as run:
        page.get_by_role("link", name="gated").click()
        expect(line(page, "map").locator(".bar.level-1.running")).to_be_visible()

        run.reply("map", "haiku", "Two modules are missing.\nVERDICT: FLAG")
        expect(line(page, "map").locator(".chip")).to_have_text(["haiku", "sonnet"])
        expect(line(page, "map").get_by_role("img", name="escalates to")).to_be_visible()
        low, high = (line(page, "map").locator(bar).bounding_box() for bar in (".level-1.soft", ".level-2.running"))
        assert high["height"] > low["height"] and high["x"] >= low["x"]

        page.get_by_role("link", name="Graph").click()
        expect(page.locator(".node.is-pending")).to_contain_text("use")
        page.locator(".node.is-running").click()
        panel = page.get_by_role("dialog")
        expect(panel).to_contain_text("Escalated from haiku to sonnet")
        run.reply("map", "sonnet", "The whole map.")
        expect(panel.locator(".attempt").last).to_contain_text("The whole map.")

        run.reply("use", "haiku", "Used.")
        expect(page.locator("h1")).to_contain_text("succeeded")
        expect(page.locator(".stat", has_text="Spent")).to_contain_text("$0.750")


def test_the_kill_switch_holds_the_escalation_of_a_run_in_progress(page, dashboard):
    with GatedRun(ONE_TASK) as run:
        open_run(page, dashboard)
        switch = page.get_by_role("switch", name="Kill-switch")
        switch.click()
        expect(switch).to_be_checked()
        run.reply("map", "haiku", "VERDICT: FLAG")

        expect(line(page, "map")).to_contain_text("exhausted")
        expect(page.get_by_text("A soft failure was not re-spawned")).to_contain_text("kill-switch")
        assert run.result()["status"] == "failed"
        assert run.calls() == ["map.haiku"]
    switch.click()
    expect(switch).not_to_be_checked()
    routing = json.loads(Path(".planning/config.json").read_text())["dynamic_routing"]
    assert (routing["escalate_on_failure"], routing["max_escalations"]) == (True, 2)


def test_an_answer_typed_while_the_run_goes_on_reaches_the_agent(page, dashboard):
    with GatedRun({"ship": {"prompt": "Ship.", "approval": True}, **ONE_TASK}) as run:
        open_run(page, dashboard)
        page.get_by_label("Answer to ship").press_sequentially("Only to ")
        run.reply("map", "haiku", "VERDICT: FLAG")
        expect(line(page, "map")).to_contain_text("sonnet")
        page.keyboard.type("staging.\n")

        expect(page.get_by_text("The run goes on with it")).to_be_visible()
        assert "Only to staging." in run.prompt("ship", "haiku")
        expect(page.get_by_text("ship waits for you")).to_have_count(0)


def test_approving_in_a_run_that_is_not_live_says_to_resume_and_follows_the_resume(page, dashboard):
    with GatedRun({"ship": {"prompt": "Ship.", "approval": True}}) as run:
        name = run.result()["run"]
    open_run(page, dashboard)
    page.get_by_role("button", name="Approve").click()
    expect(page.locator(".toast")).to_contain_text(f"orchestrate resume {name}")
    expect(line(page, "ship")).to_contain_text("approved")

    Path("calls/ship.haiku.reply").write_text('{"text": "Shipped."}')
    assert orchestrate("resume").returncode == 0
    expect(page.locator("h1")).to_contain_text("succeeded")
    expect(page.locator(".stat", has_text="Spent")).to_contain_text("unknown")


def test_stop_lets_the_attempt_in_flight_finish_and_starts_no_other(page, dashboard):
    with GatedRun({**ONE_TASK, "use": {"prompt": "Use it.", "needs": ["map"]}, "slow": {"prompt": "Wait."}}) as run:
        open_run(page, dashboard)
        run.prompt("map", "haiku"), run.prompt("slow", "haiku")
        page.get_by_role("button", name="Stop", exact=True).click()
        expect(page.get_by_role("button", name="Stop now")).to_be_visible()
        stop_is_heard()
        run.reply("map", "haiku", "Mapped.")
        expect(line(page, "map").get_by_role("img", name="succeeded")).to_be_visible()

        page.get_by_role("button", name="Stop now").click()
        expect(page.locator("h1")).to_contain_text("paused")
        assert run.result()["status"] == "paused"
        assert run.calls() == ["map.haiku", "slow.haiku"]


def stop_is_heard():
    with Journal(".orchestrator/journal.db") as journal:
        until(lambda: not journal.requests(journal.find()))


def test_a_run_whose_process_dies_shows_as_interrupted(page, dashboard):
    with GatedRun(ONE_TASK):
        open_run(page, dashboard)
        expect(line(page, "map")).to_contain_text("running")
    expect(page.locator("h1")).to_contain_text("interrupted")
    expect(line(page, "map")).not_to_contain_text("running")


def test_markup_in_a_prompt_reply_or_question_shows_as_text(page, dashboard):
    with GatedRun({"map": {"prompt": MARKUP}}) as run:
        run.reply("map", "haiku", f"{MARKUP}\nVERDICT: FLAG")
        run.reply("map", "sonnet", f"{MARKUP}\nVERDICT: NEEDS_HUMAN")
        run.result()
    with Journal(".orchestrator/journal.db") as journal:
        Path("run.html").write_text(run_page(journal, None))
        name = journal.find()

    for address in (f"{dashboard.url}#/runs/{name}", Path("run.html").resolve().as_uri()):
        page.goto(address)
        expect(page.locator(".question p")).to_have_text(MARKUP)
        line(page, "map").click()
        expect(page.locator("details[open] pre").last).to_have_text(MARKUP)
        expect(page.locator("#app :is(script, img)")).to_have_count(0)
