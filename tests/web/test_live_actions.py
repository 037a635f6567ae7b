"""What an agent is doing, and what a run waits for, in the dashboard."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from orchestrator import Orchestrator, Reply, Task, TransientError
from tests.support.acting import AS_TEXT, HOSTILE, ActingRun


def open_the_run(page, dashboard):
    page.goto(dashboard.url)
    page.locator("table a").first.click()


def test_actions_and_spend_appear_as_they_come_and_stay_as_text(page, dashboard):
    with ActingRun() as run:
        open_the_run(page, dashboard)
        run.act("edit", "shop.py", 0.125)
        expect(page.locator("a.line")).to_contain_text("$0.1250 so far, edited shop.py")
        expect(page.locator(".stat", has_text="Spent")).to_contain_text("$0.125 more in calls in flight")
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
        open_the_run(page, dashboard)
        run.fail(TransientError("the <b>weekly</b> limit", retry_after=9000))
        expect(page.locator(".wait")).to_contain_text("Waiting for a usage limit, until ")
        expect(page.locator(".wait")).to_contain_text("<b>weekly</b>")
    expect(page.locator("h1")).to_contain_text("paused")
    expect(page.locator(".wait")).to_have_count(0)


def test_a_confidence_and_a_repeat_are_named(page, dashboard):
    orchestrator = Orchestrator(lambda call: Reply("billing", confidence=0.875), {}, journal=".orchestrator/journal.db")
    task = Task("queue", prompt="Label it", model="small", checks=[{"confidence": 0.8}, {"agree": 2}])
    with ThreadPoolExecutor() as pool:
        pool.submit(asyncio.run, orchestrator.run(task)).result()

    open_the_run(page, dashboard)
    page.locator("a.line").click()
    expect(page.locator(".panel .facts div", has_text="Confidence").first).to_contain_text("0.875")
    expect(page.locator(".panel summary code")).to_have_text(["confidence 0.8", "agree: a repeat on small"])
