"""The dashboard in Chromium: opening a run, scrolling it, and how long an event takes to reach the page."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from threading import Event

import anyio

from benchmarks.measure import Row, seconds
from orchestrator import Orchestrator, Reply, Task
from orchestrator.core.calls import Usage
from orchestrator.core.events import TaskFinished
from orchestrator.journal.store import Journal
from orchestrator.web.export import run_page
from tests.support.browser import Dashboard, chromium
from tests.support.showcase import CONFIG

USUAL = 10_000
EVENTS = 20

DRAWN = """() => new Promise(function look(done) {
    const painted = () => setTimeout(() => done(performance.now()));
    requestAnimationFrame(() => document.querySelector("a.line") ? painted() : look(done));
})"""
JUMPS = """async () => {
    const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    const began = performance.now();
    for (let jump = 1; jump <= 20; jump++) {
        scrollTo(0, (jump / 20) * document.body.scrollHeight);
        await frame();
    }
    return (performance.now() - began) / 20;
}"""
WATCH = """() => {
    const figure = document.querySelector(".stat strong").firstChild;
    window.seen = [];
    new MutationObserver(() => seen.push([figure.data, Date.now() / 1000])).observe(figure, {characterData: true});
}"""


async def backend(call):
    """Three items in ten escalate."""
    text = "VERDICT: FLAG" if call.attempt == 0 and call.task[-2] in "012" else "done"
    return Reply(text, cost_usd=0.001, usage=Usage(500, 100))


def run(folder, size, more=(), backend=backend, **options):
    tasks = [Task("item", prompt="File this ticket. " * 10, for_each=range(size), checks=[{"matches": "done"}]), *more]
    orchestrator = Orchestrator(backend, CONFIG, journal=journal_in(folder), concurrency=100, **options)
    return anyio.run(orchestrator.run, tasks).run


def journal_in(folder):
    return Path(folder, ".orchestrator", "journal.db")


def opening(browser, folder, name, size):
    """From asking for the address to the first painted line, on a server that has not read the run yet."""
    opens, jumps = [], []
    for _ in range(3):
        with Dashboard(cwd=folder) as dashboard, browser.new_page() as page:
            page.goto(f"{dashboard.url}#/runs/{name}", wait_until="commit")
            opens.append(page.evaluate(DRAWN) / 1000)
            page.locator(".stat", has_text="top model").locator("small").wait_for(timeout=120_000)
            assert page.locator(".stat strong").first.inner_text() == f"{size:,} of {size:,}"
            jumps.append(page.evaluate(JUMPS))
    return median(opens), median(jumps)


def delays(browser, folder, size):
    """From the moment that each of a chain's tasks finishes to the page counting it, behind a finished batch."""
    watching, finished, luck = Event(), [], random.Random(0)

    async def paced(call):
        if call.task.startswith("item"):
            return await backend(call)
        await anyio.to_thread.run_sync(watching.wait)
        await anyio.sleep(luck.uniform(0.3, 0.6))
        return Reply("done", cost_usd=0.001)

    def hear(event):
        if type(event) is TaskFinished:
            finished.append(time.time())

    chain = [Task(f"step-{n}", prompt="Go on.", needs=[f"step-{n - 1}" if n else "item"]) for n in range(EVENTS)]
    with Dashboard(cwd=folder) as dashboard, browser.new_page() as page, ThreadPoolExecutor() as pool:
        page.set_default_timeout(300_000)
        pool.submit(run, folder, size, chain, paced, subscribers=[hear])
        try:
            page.goto(dashboard.url)
            page.locator("tr", has_text="running").locator("a").click()
            page.get_by_text(f"{size:,} of {size + EVENTS:,}").wait_for()
            page.evaluate(WATCH)
        finally:
            watching.set()
        page.locator("h1", has_text="succeeded").wait_for()
        seen = [(int(count.replace(",", "")), moment) for count, moment in page.evaluate("seen")]
    shown = [next(moment for count, moment in seen if count > size + n) for n in range(EVENTS)]
    return [moment - happened for moment, happened in zip(shown, finished[size:], strict=True)]


def rows():
    for size in (USUAL, 10 * USUAL):
        usual, tasks = size == USUAL, f"{size:,} tasks"
        with TemporaryDirectory() as folder:
            name = run(folder, size)
            with Journal(journal_in(folder)) as journal:
                saving = seconds(partial(run_page, journal, name), repeats=1)
            with chromium() as browser:
                opened, jump = opening(browser, folder, name, size)
                waits = delays(browser, folder, size)
        yield Row(f"dashboard: open a run of {tasks}", opened, "s", target=1 if usual else 10)
        yield Row(f"dashboard: jump to another screen of {tasks}", jump, "ms", target=100)
        yield Row(f"dashboard: event to page, median, {tasks}", median(waits), "s")
        yield Row(f"dashboard: event to page, worst, {tasks}", max(waits), "s", target=0.5 if usual else None)
        yield Row(f"show --html of {tasks}", saving, "s")
