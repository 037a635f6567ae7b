"""`ask_sync` and `map_sync`, and what a type checker makes of all four."""

import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from orchestrator import InputError, Orchestrator, PausedError, Reply
from tests.support.mock_api import MockApi
from tests.support.programs import REPOSITORY, environment
from tests.support.sizes import slow


def echoing(**options):
    return Orchestrator(lambda call: Reply(call.prompt, cost_usd=1), {}, logger=False, **options)


async def test_it_works_inside_a_running_loop_and_keeps_its_connection():
    with MockApi(lambda request: request.text) as api:
        orchestrator = Orchestrator({"type": "openai", "base_url": f"{api.url}/v1"}, {})
        assert (await orchestrator.ask("a", model="m")).value == "a"
        for text in "bcd":
            assert orchestrator.ask_sync(text, model="m", checks=[{"command": "grep ."}]).value == text
        async with echoing() as entered:
            with pytest.raises(InputError, match="not their blocking forms"):
                entered.ask_sync("e")
    assert api.requests[2].port == api.requests[3].port


def test_threads_share_one_budget():
    orchestrator = echoing(budget_usd=5)
    with ThreadPoolExecutor(4) as threads:
        statuses = sorted(result.status for result in threads.map(orchestrator.ask_sync, "abcdefgh"))
    assert statuses == ["paused"] * 3 + ["succeeded"] * 5


def test_items_are_read_in_the_callers_thread():
    with closing(sqlite3.connect(":memory:")) as database:
        rows = database.execute("VALUES (1), (2), (3)")
        assert [one.value for one in echoing().map_sync("{{ item[0] }}", rows, output=int)] == [1, 2, 3]


def test_a_break_a_pause_and_a_failed_iterable_act_as_in_map():
    orchestrator = echoing(concurrency=2)
    for _ in orchestrator.map_sync("{{ item }}", range(10**12)):
        break
    assert orchestrator.spent_usd <= 5
    with pytest.raises(PausedError):
        list(orchestrator.map_sync("{{ item }}", range(9), budget_usd=2))
    with pytest.raises(ZeroDivisionError):
        list(orchestrator.map_sync("{{ item }}", (1 / n for n in (1, 0))))


def test_an_async_back_end_that_blocks_is_told_what_to_do():
    async def backend(call):
        return echoing().ask_sync("inner").value

    assert "Await `ask`" in Orchestrator(backend, {}, logger=False).ask_sync("outer").reason


SCRIPT = """
import asyncio, itertools, orchestrator

async def backend(call):
    if call.prompt == "hang":
        try:
            print("called", flush=True)
            await asyncio.Event().wait()
        finally:
            print("ended", flush=True)
    return "fine"

own = orchestrator.Orchestrator(backend, concurrency=1)
try:
    %s
except KeyboardInterrupt:
    print(own.ask_sync("again").value)
left_open = own.map_sync("{{ item }}", itertools.count())
next(left_open)
"""


@pytest.mark.parametrize("line", ['own.ask_sync("hang")', 'list(own.map_sync("hang", itertools.count()))'])
def test_ctrl_c_ends_the_call_first_and_the_script_exits_quietly(line):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    code = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n{SCRIPT % line}"
    with subprocess.Popen([sys.executable, "-c", code], env=environment(), **pipes) as script:
        try:
            assert script.stdout.readline() == "called\n"
            script.send_signal(signal.SIGINT)
            assert (script.communicate(timeout=50), script.returncode) == (("ended\nfine\n", ""), 0)
        finally:
            script.kill()


SAMPLE = """
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Literal, assert_type

from orchestrator import Call, Orchestrator, Reply, TaskResult

@dataclass
class Ticket:
    queue: str

async def backend(call: Call) -> Ticket:
    return Ticket("billing")

async def use(own: Orchestrator, numbers: AsyncIterator[int]) -> TaskResult:
    Orchestrator(backend, backends={"priced": lambda call: Reply(Ticket("billing"), cost_usd=1)})
    assert_type((await own.ask("x")).value, str | None)
    assert_type((await own.ask("x", output=Ticket, ladder=["a"])).value, Ticket | None)
    assert_type(own.ask_sync("x", output=Literal["a", "b"]).value, Literal["a", "b"] | None)
    async for result in own.map("x", numbers, output=list[Ticket], match_top=0.9):
        assert_type(result, TaskResult[list[Ticket], int])
    for other in own.map_sync("x", [1.5]):
        assert_type(other.item, float)
        assert_type(other.value, str | None)
    return await own.ask("x", ladders=["a"])  # type: ignore[call-arg]
"""


@slow
def test_mypy_knows_the_value_and_the_item():
    Path("sample.py").write_text(SAMPLE)

    argv = [sys.executable, "-m", "mypy", "--strict", f"--cache-dir={REPOSITORY / '.mypy_cache'}", "sample.py"]
    env = {**environment(), "MYPYPATH": str(REPOSITORY)}
    printed = subprocess.run(argv, env=env, capture_output=True, text=True).stdout
    assert printed.startswith("Success"), printed
