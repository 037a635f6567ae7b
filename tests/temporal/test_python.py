"""An `Orchestrator` on Temporal: cancelling, sharing a budget, and answering from a reader."""

import asyncio

import psutil
import pytest

from orchestrator import Orchestrator
from tests.support.programs import until

PRICES = {"haiku": {"per_call": 0.01}}


@pytest.fixture
def on_temporal(cluster):
    def make(flow, **options):
        journal = flow.folder / ".orchestrator/journal.db"
        return Orchestrator(journal=journal, cwd=flow.folder, temporal=cluster.address, logger=False, **options)

    return make


def test_a_cancelled_run_ends_its_calls_and_is_charged_for_them(project, cluster, on_temporal):
    tasks = {"a": {"prompt": "do:ok"}, "b": {"prompt": "do:hold", "needs": ["a"]}}
    flow = project(tasks | {"c": {"prompt": "do:ok", "needs": ["b"]}})
    orchestrator = on_temporal(flow, budget_usd=1, prices=PRICES)

    async def cancel():
        running = asyncio.create_task(orchestrator.run("flow.yaml"))
        await asyncio.to_thread(flow.await_calls, 2)
        await asyncio.to_thread(flow.await_events, "attempt started", 2)
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running

    asyncio.run(cancel())
    assert cluster.has_closed(flow.run_id)
    assert ([event.reason for event in flow.events("run finished")], orchestrator.spent_usd) == (
        ["the run was cancelled"],
        0.02,
    )
    until(lambda: not psutil.pid_exists(flow.calls[1]["process"]), 60)
    assert len(flow.calls) == 2


def test_a_run_that_is_stopped_before_it_begins_makes_no_call(project, on_temporal):
    flow = project({"a": {"prompt": "do:ok"}})

    async def fail():
        async with on_temporal(flow) as orchestrator:
            orchestrator.start("flow.yaml")
            raise KeyError

    with pytest.raises(KeyError):
        asyncio.run(fail())
    assert ([event.status for event in flow.events("run finished")], flow.events("attempt started")) == (["paused"], [])


def test_runs_wait_for_the_money_that_another_holds_and_are_told_the_true_figures(project, on_temporal):
    flow = project({"a": {"prompt": "do:ok"}})
    orchestrator = on_temporal(flow, budget_usd=0.03, prices=PRICES)

    async def four():
        return await asyncio.gather(*(orchestrator.run("flow.yaml") for _ in range(4)))

    runs = sorted(asyncio.run(four()), key=lambda run: run.status)
    assert [run.status for run in runs] == ["paused", "succeeded", "succeeded", "succeeded"]
    assert "$0.03 of the $0.03 budget is spent" in runs[0].tasks["a"].reason
    assert (len(flow.calls), orchestrator.spent_usd, runs[0].cost_usd) == (3, 0.03, 0)


def test_a_run_that_waits_for_money_can_be_stopped_and_keeps_its_deadline(project, on_temporal):
    flow = project({"a": {"prompt": "do:hold"}})

    async def three():
        async with on_temporal(flow, budget_usd=1) as orchestrator:
            holder = orchestrator.start("flow.yaml")
            await asyncio.to_thread(flow.await_calls, 1)
            stopped = orchestrator.start("flow.yaml")
            late = await orchestrator.run("flow.yaml", deadline=0.1)
            stopped.stop()
            reasons = [late.reason, (await stopped).reason]
            flow.touch("go")
            return reasons, (await holder).status

    assert asyncio.run(three()) == (["its deadline of 0.1 s passed", "it was told to stop"], "succeeded")
    assert len(flow.calls) == 1


def test_an_answer_from_a_reader_lets_the_run_go_on(project, cluster, on_temporal):
    flow = project({"a": {"prompt": "do:ask", "approval": True}})

    async def answer():
        handle, said = on_temporal(flow).start("flow.yaml"), []
        async for event in handle.events():
            if event.event == "task paused":
                if not said:
                    await asyncio.to_thread(until, lambda: cluster.has_closed(handle.run))
                said.append(handle.approve("a", "Blue." if said else ""))
        return said, (await handle).status

    said, status = asyncio.run(answer())
    assert (set(said), status) == ({True}, "succeeded")


def test_a_call_that_no_worker_has_reported_yet_is_charged_too(project, cluster, on_temporal):
    flow = project({"a": {"prompt": "do:hold"}})
    orchestrator = on_temporal(flow, budget_usd=1, prices=PRICES)

    async def stop():
        handle = orchestrator.start("flow.yaml")
        await asyncio.to_thread(flow.await_calls, 1)
        handle.stop(now=True)
        await handle

    asyncio.run(stop())
    assert orchestrator.spent_usd == 0.01
    cluster.replay(cluster.legs(flow.run_id))
    flow.touch("go")
    assert asyncio.run(orchestrator.resume("flow.yaml")).status == "succeeded"
    assert orchestrator.spent_usd == 0.02
