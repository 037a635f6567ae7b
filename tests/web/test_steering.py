import json
from pathlib import Path

from playwright.sync_api import expect

from orchestrator import Task
from orchestrator.journal.store import Journal
from orchestrator.web.export import run_page
from tests.support.dashboard_pages import finish, line, open_run, stat
from tests.support.gated import GatedRun
from tests.support.programs import orchestrate, start, until

MARKUP = '</script><script>alert("script")</script><img src=x onerror=alert("img")>'
ONE_TASK = {"map": {"prompt": "Map it."}}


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
        expect(page.locator(".stat", has_text="Spent")).to_contain_text("$0.7500")


def test_the_kill_switch_holds_the_escalation_of_a_run_in_progress(page, dashboard):
    with GatedRun(ONE_TASK) as run:
        open_run(page, dashboard)
        switch = page.get_by_role("switch", name="Kill-switch")
        switch.click()
        expect(switch).to_be_checked()
        run.reply("map", "haiku", "VERDICT: FLAG")

        expect(line(page, "map")).to_contain_text("exhausted")
        held = page.locator(".note", has_text="The kill-switch kept 1 task from escalating")
        expect(held).to_contain_text("Lift it")
        expect(line(page, "map")).to_contain_text("held by the kill-switch")
        line(page, "map").click()
        expect(page.get_by_role("dialog")).to_contain_text("The kill-switch kept it from escalating")
        page.keyboard.press("Escape")
        assert run.result()["status"] == "failed"
        assert run.calls() == ["map.haiku"]
    switch.click()
    expect(switch).not_to_be_checked()
    expect(held).to_contain_text("is off now, so try again with orchestrate resume")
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
        Path("run.html").write_bytes(b"".join(run_page(journal, None)))
        name = journal.find()

    for address in (f"{dashboard.url}#/runs/{name}", Path("run.html").resolve().as_uri()):
        page.goto(address)
        expect(page.locator(".question p")).to_have_text(MARKUP)
        line(page, "map").click()
        expect(page.locator("details[open] pre").last).to_have_text(MARKUP)
        expect(page.locator("#app :is(script, img)")).to_have_count(0)


def double_click(page, control, settled):
    """The second half comes once the page has changed under the pointer."""
    control.hover()
    page.mouse.down(), page.mouse.up()
    settled()
    page.mouse.down(click_count=2), page.mouse.up(click_count=2)


def test_a_double_click_acts_once_whatever_comes_under_the_pointer(page, dashboard):
    finish([Task(name, prompt="Ship.", approval=True) for name in ("one", "two")])
    open_run(page, dashboard)
    writes = []
    page.on("request", lambda request: request.method == "POST" and writes.append(request.post_data_json))
    switch, cards, panel = page.get_by_role("switch"), page.locator(".question"), page.get_by_role("dialog")

    double_click(page, page.get_by_role("button", name="Approve").first, lambda: expect(cards).to_have_count(1))
    double_click(page, switch, expect(switch).to_be_checked)
    double_click(page, line(page, "one").locator("b"), expect(panel).to_be_visible)

    expect(panel).to_contain_text("has its answer")
    assert [write.get("task") or write["on"] for write in writes] == ["one", True]


def test_a_second_tap_does_not_reach_a_control_that_has_just_moved_or_changed(page, dashboard):
    """A browser counts these as two single clicks. The page's clock stands still between them."""
    with GatedRun({**ONE_TASK, **{name: {"prompt": "Ship.", "approval": True} for name in ("one", "two")}}):
        page.add_init_script("window.time = 0; performance.now = () => window.time")
        open_run(page, dashboard)
        expect(page.locator(".question")).to_have_count(2)
        page.reload()
        writes = []
        page.on("request", lambda request: request.method == "POST" and writes.append(request.post_data_json))
        switch, stop = page.get_by_role("switch"), page.get_by_role("button", name="Stop")
        approve = page.get_by_role("button", name="Approve").first

        for control in (approve, switch, stop):
            control.click()
            expect(control).to_be_disabled()
            control.click(force=True)
        page.evaluate("window.time = 1000")
        switch.click()
        expect(switch).not_to_be_checked()

    assert [write.get("task") or write.get("on", write.get("now")) for write in writes] == ["one", True, False, False]


def test_the_stop_button_shows_the_runs_state_and_the_calls_that_it_ends_stay_in_view(page, dashboard):
    with GatedRun({**ONE_TASK, "slow": {"prompt": "Wait."}}) as run:
        run.reply("map", "haiku", "VERDICT: FLAG")
        run.prompt("map", "sonnet"), run.prompt("slow", "haiku")
        open_run(page, dashboard)
        page.get_by_role("button", name="Stop", exact=True).click()
        expect(page.locator(".toast")).to_be_visible()
        stop_is_heard()
        page.reload()
        expect(page.locator("h1")).to_contain_text("stopping")
        page.get_by_role("button", name="Stop now").click()
        expect(page.locator("h1")).to_contain_text("paused")
        run.result()

    expect(stat(page, "Escalated")).to_contain_text("1of 2 tasks begun")
    expect(line(page, "map").locator(".chip")).to_have_text(["haiku", "sonnet"])
    expect(line(page, "map").locator(".cost")).to_have_text("≥ $0.2500")
    expect(line(page, "slow")).to_contain_text("ended by the stop")
    line(page, "slow").click()
    expect(page.locator(".panel .attempt")).to_contain_text("the run ended during the call")
    assert "on haiku, no reply" in orchestrate("show", "--task", "slow").stdout

    page.get_by_role("link", name="Runs", exact=True, include_hidden=True).evaluate("link => link.click()")
    with start("resume") as resumed:
        try:
            expect(page.locator("tbody tr")).to_contain_text("running")
            page.get_by_role("link", name="gated").click()
            expect(page.get_by_role("button", name="Stop", exact=True)).to_be_visible()
        finally:
            resumed.kill()


def test_the_list_of_runs_says_who_waits_how_far_a_run_is_and_that_a_cost_is_a_lower_bound(page, dashboard):
    tasks = {"ship": {"prompt": "Ship.", "approval": True}, "each": {"prompt": "{{ item }}", "for_each": [0, 1, 2, 3]}}
    with GatedRun(tasks) as run:
        run.reply("each[0]", "haiku", "Done.")
        run.prompt("each[1]", "haiku")
        Path("calls/draft").write_text("no JSON, and so no cost")
        Path("calls/draft").rename("calls/each[1].haiku.reply")
        page.goto(dashboard.url)
        row = page.locator("tbody tr")
        expect(row).to_contain_text("1 succeeded, 1 failed, 1 waiting, 2 pending")
        expect(row.locator(".badge")).to_have_text(["running", "waits for you"])
        expect(row).to_contain_text("≥ $0.2500")
        listed = orchestrate("runs").stdout
        assert "running, 1 waiting for you" in listed and "at least $0.2500" in listed
