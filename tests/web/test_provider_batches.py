"""A run that waits for a provider's batch, in the dashboard."""

import json
import shlex
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect

from orchestrator.results.words import dollars
from tests.support.batched import Vendor, variables
from tests.support.dashboard_pages import line, open_run, stat
from tests.support.mock_batches import MockBatches
from tests.support.programs import orchestrate, start, until


@contextmanager
def waiting_run(name, items=6):
    """The items are in a batch that the provider holds."""
    vendor = Vendor(name)
    task = {"for_each": list(range(items)), "prompt": "Item {{ item }}", "ladder": vendor.ladder}
    tasks = {"label": {**task, "checks": [{"matches": "good"}]}}
    Path("flow.yaml").write_text(json.dumps({"backend": {"type": name, "batch": True}, "tasks": tasks}))
    with MockBatches(vendor.every_third_climbs) as api:
        api.held = True
        with start("run", "flow.yaml", env=variables(api.url)) as process:
            try:
                until(lambda: api.made, 60)
                yield api, process
            finally:
                process.kill()


def test_a_batch_is_named_and_its_calls_outlast_a_stop(page, dashboard):
    with waiting_run("anthropic") as (api, process):
        page.goto(dashboard.url)
        expect(page.locator("tbody .badge")).to_have_text(["running", "waits for a batch"])
        open_run(page, dashboard)
        note = page.locator(".wait")
        expect(note).to_contain_text("Waiting for a batch, due by")
        expect(note).to_contain_text(f"6 calls to claude-haiku-5-5, {api.made[0].id} at anthropic")
        expect(stat(page, "Spent")).to_contain_text("not counting 6 calls with the provider")
        page.set_viewport_size({"width": 360, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

        page.get_by_role("button", name="Stop", exact=True).click()
        assert process.wait(60) == 3
        expect(note).to_contain_text("The provider has a batch")
        expect(stat(page, "Tasks succeeded").locator("small")).to_have_text("6 batched")
        expect(page.get_by_label("Show", exact=True)).not_to_contain_text("trouble")
        line(page, "label[0]").click()
        expect(page.locator(".panel .badge")).to_have_text(["batched", "batched"])
        expect(page.locator(".panel")).not_to_contain_text("unknown")
        page.goto(dashboard.url)
        expect(page.locator("tbody .badge")).to_have_text(["paused", "has a batch to collect"])

        api.held = False
        assert orchestrate("resume", env=variables(api.url)).returncode == 0
        expect(page.locator("tbody .badge")).to_have_text(["succeeded"])
        open_run(page, dashboard)
        expect(stat(page, "Spent").locator("dd")).to_have_text(f"{dollars(api.bill)}no budget")
        expect(note).to_have_count(0)


def test_items_that_are_held_back_from_the_second_batch_are_not_said_to_have_escalated(page, dashboard):
    with waiting_run("openai", 26) as (api, _):
        api.handler = lambda request: "bad"
        api.before = lambda method, path: setattr(api, "held", len(api.made) > 1)
        open_run(page, dashboard)
        expect(page.locator(".wait")).to_contain_text("25 calls to gpt-6.2-sol")
        expect(page.locator("a.line", has_text="batched · escalated from gpt-6-luna").first).to_be_visible()
        page.get_by_label("Find a task").fill("waits to escalate")
        expect(page.locator("a.line")).to_have_count(1)


@pytest.mark.parametrize("has_crashed", [False, True])
def test_a_batch_can_be_cancelled_as_the_page_says(page, dashboard, has_crashed):
    with waiting_run("openai") as (api, process):
        open_run(page, dashboard)
        note = page.locator(".wait")
        expect(note).to_contain_text(api.made[0].id)
        if has_crashed:
            process.kill()
            expect(note).to_contain_text("The provider has a batch")
            expect(line(page, "label[0]")).to_contain_text("batched")
            command = shlex.split(note.locator("code").inner_text())
            assert orchestrate(*command[1:], env=variables(api.url)).returncode == 0
            expect(note).to_contain_text("These calls are being cancelled.")
        else:
            page.get_by_role("button", name="Stop now").click()
            expect(page.locator("h1")).to_contain_text("paused")
            expect(note).to_have_count(0)
            expect(stat(page, "Tasks succeeded")).not_to_contain_text("batched")
        assert api.made[0].state == "cancelled"
