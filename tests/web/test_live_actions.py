"""What an agent is doing, and what a run waits for, in the dashboard."""

import json
from pathlib import Path

from playwright.sync_api import expect

from orchestrator import Reply, Task, TransientError
from orchestrator.results.words import dollars
from tests.support.acting import AS_TEXT, HOSTILE, ActingRun
from tests.support.answers import Labeller, batch
from tests.support.dashboard_pages import finish, line, open_run, stat
from tests.support.gated import GatedRun
from tests.support.programs import orchestrate


def test_actions_and_spend_appear_as_they_come_and_stay_as_text(page, dashboard):
    with ActingRun() as run:
        open_run(page, dashboard)
        run.act("edit", "shop.py", 0.125)
        expect(page.locator("a.line")).to_contain_text("$0.1250 so far, edited shop.py")
        expect(page.locator(".stat", has_text="Spent")).to_contain_text("$0.1250 more in calls in flight")
        page.locator("a.line").click()
        panel, actions = page.get_by_role("dialog"), page.locator(".action-list li")
        expect(panel.locator(".facts div", has_text="Cost so far")).to_contain_text("$0.125")

        for number in range(30):
            run.act("read", f"src/module_{number}.py")
        run.act("denied", "curl example.com")
        run.act("command", HOSTILE + "long" * 60, 0.25)
        expect(actions.last).to_contain_text(AS_TEXT)
        expect(actions.last).to_be_in_viewport(ratio=0.9)
        expect(panel.locator("img")).to_have_count(0)

        run.finish()
        expect(panel).to_contain_text("Mended")
        expect(panel).to_contain_text("1 command, 1 edit, 30 reads, 1 denial")
        expect(panel.locator("li.denied")).to_have_text("was deniedcurl example.com")
        expect(panel).not_to_contain_text("so far")
        page.set_viewport_size({"width": 360, "height": 800})
        assert panel.locator(".body").evaluate("body => body.scrollWidth <= body.clientWidth")


def test_a_run_that_sleeps_says_for_what_and_until_when(page, dashboard):
    with ActingRun() as run:
        open_run(page, dashboard)
        run.act("edit", "shop.py")
        run.fail(TransientError("the <b>weekly</b> limit", retry_after=9000))
        expect(page.locator(".wait")).to_contain_text("Waiting for a usage limit, until ")
        expect(page.locator(".wait")).to_contain_text("<b>weekly</b>")
        expect(line(page, "fix")).to_contain_text("sleeping")
        page.go_back()
        expect(page.locator("tbody .badge")).to_have_text(["running", "waits for a usage limit"])
        page.go_forward()
    expect(page.locator("h1")).to_contain_text("paused")
    expect(page.locator(".wait")).to_have_count(0)
    line(page, "fix").click()
    expect(page.locator(".panel .attempt")).to_contain_text("no reply")
    expect(page.locator(".action-list li")).to_have_text(["editedshop.py"])


def test_a_confidence_and_a_repeat_are_named(page, dashboard):
    task = Task("queue", prompt="Label it", model="small", checks=[{"confidence": 0.8}, {"agree": 2}])
    finish([task], lambda call: Reply("billing", confidence=0.875))

    open_run(page, dashboard)
    page.locator("a.line").click()
    expect(page.locator(".panel .facts div", has_text="Confidence").first).to_contain_text("0.875")
    expect(page.locator(".panel summary code")).to_have_text(["confidence 0.8", "agree: a repeat on small"])


def test_a_batch_with_match_top_shows_its_promise_who_answered_and_the_cost(page, dashboard):
    task = Task("label", prompt="{{ item }}", for_each=range(1500), ladder=["small", "large"], match_top=0.85)
    match = finish([task], Labeller()).matches["label"]

    open_run(page, dashboard)
    card = page.locator(".card", has_text="label: matching large")
    expect(card).to_contain_text("At least 85% of its outputs")
    expect(card).to_contain_text(f"Cost, with the sample{dollars(match.cost_usd)}")
    expect(card.locator("li")).to_contain_text([f"{model}{count:,}" for model, count in match.answered.items()])
    expect(page.get_by_text("of its outputs are to match")).to_have_count(1)
    rate = json.loads(orchestrate("report", "--json").stdout)["escalation_rate"]
    expect(stat(page, "Escalated")).to_contain_text(f"{rate:.1%} outside the sample")
    page.get_by_label("Show", exact=True).select_option("escalated")
    expect(page.locator("a.line").first).to_contain_text("unverified · escalated from small: ")


def test_a_batch_that_is_too_small_to_sample_claims_no_test_and_no_interval(page, dashboard):
    finish([batch(range(10))], Labeller())

    open_run(page, dashboard)
    expect(page.locator(".match dt")).to_have_text(["Cost, with the sample", "large alone"])
    expect(stat(page, "Against the top model").locator("dd")).to_have_text("No differenceit would cost about $0.2000")


def test_a_task_whose_reply_is_in_says_that_its_checks_are_running(page, dashboard):
    waits = {"command": "until [ -e checked ]; do sleep 0.02; done"}
    with GatedRun({"fix": {"prompt": "Mend it.", "workspace": "shared", "checks": [waits]}}) as run:
        try:
            run.reply("fix", "haiku", "Done.")
            open_run(page, dashboard)
            expect(line(page, "fix")).to_contain_text("its checks are running")
        finally:
            Path("checked").touch()
        assert run.result()["status"] == "succeeded"
