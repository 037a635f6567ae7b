import asyncio
import json
import signal
import subprocess

import psutil
import pytest

from orchestrator import Orchestrator, Task
from orchestrator.mcp.live_runs import MAX_RUNS
from orchestrator.processes.reaper import MARK
from tests.support.mcp_host import MINE, hosting
from tests.support.programs import ORCHESTRATE, environment, orchestrate, start, until
from tests.support.repositories import write
from tests.support.scripted_agent import report
from tests.support.sizes import slow

pytestmark = slow


def dawdling(agent):
    until((agent.folder / "pids").exists)
    return [psutil.Process(int(pid)) for pid in (agent.folder / "pids").read_text().split()]


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_a_long_run_reports_progress_and_holds_up_no_other_call(agent):
    heard = asyncio.Queue()

    async def progress(step, total, message):
        heard.put_nowait(message)

    async with hosting(*MINE) as host:
        run = (await host.call("delegate_task", prompt="dawdle", wait_seconds=0))["run"]
        dawdling(agent)
        waiting = asyncio.create_task(host.call("read_run", progress, run=run, wait_seconds=60))
        assert "attempt 0 on haiku" in await heard.get()
        assert (await host.call("delegate_task", prompt="quick"))["status"] == "succeeded"
        assert (await host.call("read_run", run=run))["status"] == "running"
        (agent.folder / "go").touch()
        assert (await waiting)["status"] == "succeeded"


async def test_the_host_stops_its_own_runs_and_no_others(agent):
    others = start("do", "dawdle", *MINE)
    try:
        dawdling(agent)
        (agent.folder / "pids").unlink()
        async with hosting(*MINE) as host:
            theirs = (await host.call("read_run"))["run"]
            assert "you did not start" in await host.refusal("stop_run", run=theirs)
            own = (await host.call("delegate_task", prompt="dawdle", wait_seconds=0))["run"]
            processes = dawdling(agent)
            stopped = await host.call("stop_run", run=own, now=True)
            assert (stopped["status"], f"orchestrate resume {own}" in stopped["next"]) == ("paused", True)
            until(lambda: all(map(gone, processes)))
            (agent.folder / "go").touch()
            assert (await host.call("read_run", run=theirs, wait_seconds=60))["status"] == "succeeded"
    finally:
        (agent.folder / "go").touch()
        others.communicate()


async def test_cancelling_the_call_that_started_a_run_starts_no_further_attempt(agent):
    async with hosting(*MINE, "--check", "good=grep sonnet") as host:
        call = asyncio.create_task(host.call("delegate_task", prompt="dawdle", checks=["good"]))
        await asyncio.to_thread(dawdling, agent)
        call.cancel()
        await asyncio.wait([call])
        await host.call("read_run")
        (agent.folder / "go").touch()
        result = await host.call("read_run", wait_seconds=60)
    assert (result["status"], "cancelled" in result["reason"], len(agent.calls())) == ("paused", True, 1)


async def test_a_question_is_left_for_a_person(agent):
    write(".", {"ask.yaml": "tasks: {deploy: {prompt: x, approval: true}}"})
    async with hosting("ask.yaml", *MINE) as host:
        result = await host.call("start_workflow", workflow="ask")
    assert ("approve" in result["next"], agent.calls()) == (True, [])
    assert orchestrate("approve", result["run"], "deploy").returncode == 0
    assert report("resume", cwd=".")["status"] == "succeeded"


async def test_a_run_that_a_program_started_is_resumed_by_that_program(agent):
    orchestrator = Orchestrator(lambda call: "ok", {}, journal=".orchestrator/journal.db")
    paused = await orchestrator.run([Task("deploy", approval=True)])
    async with hosting(*MINE) as host:
        advice = (await host.call("read_run", run=paused.run))["next"]
    assert ("`resume()` in the program" in advice, "orchestrate resume" in advice) == (True, False)


async def test_an_agent_of_a_run_cannot_start_another(agent):
    async with hosting(*MINE, env={MARK: "outer/0/"}) as host:
        assert "agent of a run" in await host.refusal("delegate_task", prompt="x")


@pytest.mark.parametrize("leaving", ["stdin", "pipes", signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_when_the_host_goes_the_run_can_be_resumed_and_no_process_is_left(agent, leaving):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "host", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "delegate_task", "arguments": {"prompt": "dawdle"}}},
    ]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([ORCHESTRATE, "mcp", *MINE], env=environment(), text=True, **pipes) as server:
        for message in messages:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
        processes = {*dawdling(agent), *psutil.Process(server.pid).children(recursive=True)}
        if leaving == "pipes":
            server.stdout.close()
        if isinstance(leaving, str):
            server.stdin.close()
        else:
            server.send_signal(leaving)
        assert server.wait(30) == (0 if isinstance(leaving, str) else -leaving)
        assert server.stderr.read() == ""
        assert leaving == "pipes" or {json.loads(line)["jsonrpc"] for line in server.stdout} == {"2.0"}
    until(lambda: all(map(gone, processes)))
    assert json.loads(orchestrate("show", "--json").stdout)["status"] == (
        "interrupted" if leaving == signal.SIGKILL else "paused"
    )
    (agent.folder / "go").touch()
    assert report("resume", cwd=".")["status"] == "succeeded"


async def test_a_workflow_with_nothing_to_do_ends_at_once(agent):
    write(".", {"none.yaml": "tasks: {each: {prompt: x, for_each: []}}"})
    async with hosting("none.yaml", *MINE) as host:
        assert (await host.call("start_workflow", workflow="none"))["status"] == "succeeded"


async def test_runs_past_the_limit_are_refused_and_the_rest_are_paused_when_the_host_leaves():
    write(".", {"nap.yaml": "backend: {type: command, argv: [sleep, '600']}\ntasks: {nap: {prompt: x}}"})
    async with hosting("nap.yaml") as host:
        asked = {"workflow": "nap", "wait_seconds": 0}
        await asyncio.gather(*(host.call("start_workflow", **asked) for _ in range(MAX_RUNS)))
        assert "the limit" in await host.refusal("start_workflow", **asked)
    assert [run["status"] for run in report("runs", cwd=".")] == ["paused"] * MAX_RUNS
