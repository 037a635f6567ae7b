"""Finding things on the dashboard's pages, and quick runs for them to show."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from orchestrator import Orchestrator


def open_run(page, dashboard):
    """The latest."""
    page.goto(dashboard.url)
    page.locator(".runs a").first.click()
    expect(page.locator("a.line").first).to_be_visible()


def line(page, task):
    return page.locator("a.line", has=page.get_by_text(task, exact=True))


def stat(page, label):
    return page.locator(".stat", has=page.get_by_text(label, exact=True))


def finish(tasks, backend=lambda call: "Done.", method="run", **options):
    """Run or resume tasks in the current folder's project. Playwright has this thread's event loop."""
    orchestrator = Orchestrator(backend, cwd=".", journal=".orchestrator/journal.db", logger=False)

    async def to_its_end():
        return await getattr(orchestrator, method)(tasks, **options)

    with ThreadPoolExecutor() as pool:
        return pool.submit(asyncio.run, to_its_end()).result()
