"""The dashboard in Chromium: opening a run, scrolling it, and how long an event takes to reach the page."""

import random
import subprocess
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
from orchestrator.core.actions import Action
from orchestrator.core.calls import Progress, Usage
from orchestrator.core.events import TaskFinished
from tests.support.answers import made_up_reply
from tests.support.browser import Dashboard, chromium
from tests.support.programs import ORCHESTRATE, environment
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
AFTER = """([query, awaited]) => new Promise((done) => {
    const began = performance.now();
    const painted = () => setTimeout(() => done(performance.now() - began));
    const look = () => requestAnimationFrame(() => document.querySelector(awaited) ? painted() : look());
    location.hash = `${location.hash.split("?")[0]}?${query}`;
    look();
})"""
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


def run_of(folder, backend, *tasks):
    orchestrator = Orchestrator(backend, CONFIG, journal=journal_in(folder), concurrency=100, logger=False)
    return anyio.run(orchestrator.run, tasks).run


def matched(folder, size):
    async def label(call):
        return made_up_reply(call.model, int(call.prompt))

    rows = [{"number": n, "text": "My card was charged twice for one order. " * 4} for n in range(size)]
    task = Task("item", prompt="{{ item.number }}", for_each=rows, ladder=["small", "large"], match_top=0.9)
    return run_of(folder, label, task)


def grown(folder, size):
    async def plan(call):
        return Reply(str(list(range(size))) if call.task == "plan" else "done", cost_usd=0.001)

    listed = Task("item", prompt="{{ item }}", needs=["plan"], for_each="{{ needs.plan | fromjson }}", max_items=size)
    return run_of(folder, plan, Task("plan", prompt="List."), listed, Task("review", prompt="Check.", follows="item"))


def acted(folder, size):
    async def agent(call):
        for number in range(200):
            call.report(Progress(action=Action("command", f"pytest -q tests/test_{number}.py")))
        return Reply("done", cost_usd=0.1)

    agent.edits_files = True
    return run_of(folder, agent, Task("item", prompt="Mend it.", for_each=range(size), workspace="shared"))


# How to make a run with each feature, and its usual size.
FEATURES = {
    "{:,} rows under match_top": (matched, 10_000),
    "{:,} listed items, each followed": (grown, 1000),
    "{:,} agents of 200 actions": (acted, 100),
}


def save(folder):
    with Path(folder, "run.html").open("wb") as page:
        subprocess.run([ORCHESTRATE, "show", "--html"], cwd=folder, env=environment(), stdout=page, check=True)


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


def browsing(browser, folder, name):
    """Seconds to the first line, from a click to a task's attempts, and from a word typed to the lines that fit."""
    with Dashboard(cwd=folder) as dashboard, browser.new_page() as page:
        page.set_default_timeout(300_000)
        page.goto(f"{dashboard.url}#/runs/{name}", wait_until="commit")
        opened = page.evaluate(DRAWN) / 1000
        page.locator(".stat", has_text="top model").locator("small").first.wait_for()
        found = page.evaluate(AFTER, ["find=no+such+word", ".timeline .empty"])
        task = page.evaluate(AFTER, ["task=item[0]", ".panel .attempt"])
    return opened, task / 1000, found / 1000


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
            saving = seconds(partial(save, folder), repeats=1)
            with chromium() as browser:
                opened, jump = opening(browser, folder, name, size)
                waits = delays(browser, folder, size)
        yield Row(f"dashboard: open a run of {tasks}", opened, "s", target=1 if usual else 10)
        yield Row(f"dashboard: jump to another screen of {tasks}", jump, "ms", target=100)
        yield Row(f"dashboard: event to page, median, {tasks}", median(waits), "s")
        yield Row(f"dashboard: event to page, worst, {tasks}", max(waits), "s", target=0.5 if usual else None)
        yield Row(f"show --html of {tasks}", saving, "s", target=None if usual else 4)
    for feature, (make, usual) in FEATURES.items():
        for size in (usual, 10 * usual):
            with TemporaryDirectory() as folder:
                name = make(folder, size)
                with chromium() as browser:
                    opened, panel, found = browsing(browser, folder, name)
            about = feature.format(size)
            yield Row(f"dashboard: open {about}", opened, "s", target=1 if size == usual else 10)
            yield Row(f"dashboard: open a task of {about}", panel, "s", target=1)
            yield Row(f"dashboard: search {about}", found, "s", target=1)
