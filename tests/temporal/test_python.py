"""An `Orchestrator` on Temporal: cancelling, sharing a budget, and answering from a reader."""

import asyncio
import datetime
import sys
from dataclasses import dataclass
from typing import Annotated, Literal

import psutil
import pydantic
import pytest

from orchestrator import InputError, Orchestrator, Task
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


class Reading(pydantic.BaseModel):
    count: int = pydantic.Field(ge=1)
    day: datetime.date


@dataclass
class PlainReading:
    count: int
    day: datetime.date


class Source(pydantic.BaseModel):
    cheap: str
    dear: str


def echoing(flow, cluster, **options):
    """The prompt's first line is the cheap rung's reply, and its second the dear one's."""
    script = (
        "import os, sys; lines = sys.stdin.read().rpartition('say:')[2].splitlines(); "
        "print(lines[int(os.environ['ORCHESTRATOR_ATTEMPT'])])"
    )
    backend = {"type": "command", "argv": [sys.executable, "-SI", "-c", script]}
    journal = flow.folder / ".orchestrator/journal.db"
    return Orchestrator(backend, journal=journal, cwd=flow.folder, temporal=cluster.address, logger=False, **options)


async def test_outputs_are_typed_and_a_reply_that_does_not_fit_climbs(project, cluster):
    good, day = 'Here: {"count": 3, "day": "2020-01-02"}', datetime.date(2020, 1, 2)
    cases = {
        "bounded": (Reading, good.replace("3", "0"), good, Reading(count=3, day=day)),
        "dated": (Reading, good.replace("01-02", "13-02"), good, Reading(count=3, day=day)),
        "whole": (PlainReading, good.replace("3", "3.0"), good, PlainReading(3, day)),
        "label": (Literal["billing", "support"], "sales", "**Billing.**", "billing"),
    }
    tasks = [
        Task(name, prompt=f"say:{bad}\n{right}", template=False, output=kind, ladder=["haiku", "sonnet"])
        for name, (kind, bad, right, _) in cases.items()
    ]
    flow = project({})
    orchestrator = echoing(flow, cluster)
    run = await orchestrator.run(tasks)
    found = {name: (one.value, one.verified, len(one.attempts)) for name, one in run.tasks.items()}
    assert found == {name: (case[-1], True, 2) for name, case in cases.items()}
    again = await orchestrator.resume(tasks)
    assert [one.value for one in again.tasks.values()] == [case[-1] for case in cases.values()]
    assert len(flow.events("attempt started")) == 2 * len(cases)


@pytest.mark.parametrize("source", [list, iter])
async def test_a_maps_results_have_their_own_items(project, cluster, source):
    items = [Source(cheap="none", dear="1"), Source(cheap="2", dear="3")]
    results = echoing(project({}), cluster).map(
        "say:{{ item.cheap }}\n{{ item.dear }}", source(items), output=int, ladder=["haiku", "sonnet"]
    )
    assert [(result.item, result.value) async for result in results] == [(items[0], 1), (items[1], 2)]


async def test_a_type_with_validators_in_python_is_refused(project, cluster):
    class Checked(pydantic.BaseModel):
        name: Annotated[str, pydantic.AfterValidator(str.strip)]

    @dataclass
    class Asserted:
        count: int

        def __post_init__(self):
            assert self.count

    for kind in (list[Checked], dict[str, list[Asserted]]):
        with pytest.raises(InputError, match="validators in Python"):
            await echoing(project({}), cluster).ask("say:1", output=kind)
