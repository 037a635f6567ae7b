"""A workflow that grows, in the dashboard's graph."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from orchestrator import Orchestrator, Task
from tests.support.growing import PLAN, listed


def test_the_graph_shows_lists_followers_and_conditions(page, dashboard):
    tasks = [
        PLAN,
        listed(),
        Task("review", follows="work", when="{{ item != 2 }}"),
        Task("other", needs=["plan"], when="{{ needs.plan == '<b>no</b>' }}"),
        Task("gate", needs=["review", "other"], approval=True),
        Task("later", needs=["gate"], for_each="{{ needs.gate }}"),
    ]
    orchestrator = Orchestrator(lambda call: "[1, 2, 3]", {}, journal=".orchestrator/journal.db")
    with ThreadPoolExecutor() as pool:
        pool.submit(asyncio.run, orchestrator.run(tasks)).result()

    page.goto(dashboard.url)
    page.locator("table a").first.click()
    page.get_by_role("link", name="Graph", exact=True).click()
    review, other = (page.locator(".node", has_text=name) for name in ("review", "other"))
    expect(page.locator(".node.is-succeeded", has_text="plan")).to_contain_text("unverified")
    expect(review).to_contain_text("3 items")
    expect(review).to_contain_text("1 skipped")
    expect(review).to_have_attribute("aria-description", "follows work; when {{ item != 2 }}")
    expect(other).to_have_attribute("title", "when {{ needs.plan == '<b>no</b>' }}")
    expect(page.locator(".node", has_text="later")).to_contain_text("no items yet")
    expect(page.locator(".arrows span")).to_have_text(["item by item", "on a condition"])
    assert [page.locator(f".plane path.{kind}").get_attribute("d").count("C") for kind in ("follows", "when")] == [1, 1]
