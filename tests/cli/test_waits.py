"""What the terminal and `show` say while a run sleeps through an outage or a usage limit."""

import asyncio
import io
import json
import time

from rich.console import Console

from orchestrator import Orchestrator, Task, TransientError
from orchestrator.cli.progress import LiveProgress, Progress
from orchestrator.core import events as e
from tests.support.programs import orchestrate

TASKS = [f"each[{n}]" for n in range(8)]


def a_round(now, kind="transient", rest=10):
    for task in TASKS:
        route = (task, "default", "producer", 0, None, "haiku", None)
        yield e.AttemptStarted(*route, "ladder", "Go", time=now)
        yield e.Retrying(*route, "529 overloaded", 1, 1.0, time=now)
        yield e.TaskPaused(task, kind, "529 overloaded", resets_at=now + rest, waits=True, time=now)


def test_an_hours_outage_takes_a_line_every_five_minutes_whatever_the_number_of_tasks(capsys):
    progress = Progress()
    for event in a_round(0.0):
        progress.hear(event)
    first = time.strftime("%H:%M:%S", time.localtime(10))
    said = capsys.readouterr().err
    assert (said.count(f"Waiting out an outage, next try at {first}: 529 overloaded"), said.count("↻")) == (1, 1)

    for now in range(10, 3600, 10):
        for event in a_round(float(now)):
            progress.hear(event)
    for event in a_round(3600.0):
        if type(event) is e.AttemptStarted:
            progress.hear(event)
    for task in TASKS:
        progress.hear(e.Replied(task, "haiku"))
    *reminders, last = capsys.readouterr().err.splitlines()
    assert ([line[:23] for line in reminders], last) == (["‖ Waiting out an outage"] * 11, "  the wait is over")


def test_a_terminal_shows_the_wait_in_place_of_the_tasks_until_they_wake():
    console = Console(file=io.StringIO(), width=200)
    progress = LiveProgress(console)

    def drawn():
        with console.capture() as captured:
            console.print(progress)
        return captured.get()

    for event in a_round(time.time(), "quota", 7200):
        progress.hear(event)
    assert ("Waiting for a usage limit, until" in drawn(), "(8 tasks)" in drawn(), "each[" in drawn()) == (1, 1, 0)
    progress.hear(next(a_round(time.time())))
    assert ("(7 tasks)" in drawn(), "each[0]" in drawn()) == (True, True)


async def test_show_says_what_a_live_run_waits_for_and_no_longer_once_it_has_stopped():
    async def refuse(call):
        raise TransientError("the weekly limit", retry_after=9000)

    async def show(*options):
        return (await asyncio.to_thread(orchestrate, "show", *options)).stdout

    orchestrator = Orchestrator(refuse, {}, wait=True, journal=".orchestrator/journal.db", logger=False)
    handle = orchestrator.start([Task("a", prompt="Go"), Task("b", prompt="Go on")])
    while "(2 tasks)" not in (shown := await show()):
        assert not handle.ended.is_set()
    [wait] = json.loads(await show("--json"))["waits"]
    handle.stop()
    await handle

    assert shown.splitlines()[2].startswith("Waiting for a usage limit, until ")
    assert (wait["kind"], "the weekly limit" in wait["reason"], wait["until"] > time.time() + 8000) == ("quota", 1, 1)
    assert "Waiting" not in await show()
