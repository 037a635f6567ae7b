"""One long-lived `Orchestrator`: its runs share slots, money, rate limits, accounts and back ends."""

import asyncio
import threading
from collections import Counter
from contextlib import closing
from pathlib import Path
from unittest.mock import AsyncMock

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator import AccountError, Backend, InputError, Orchestrator, Reply, Task, TransientError, Usage
from orchestrator.api import Parts
from orchestrator.testing.doubles import VirtualClock
from tests.support.mock_api import HttpError, MockApi
from tests.support.sizes import scaled


class Meter(Backend):
    """Takes as many seconds as its prompt says, and costs a cent."""

    reports_cost = True

    def __init__(self, clock, fail=lambda call: None):
        self.clock, self.fail = clock, fail
        self.starts, self.flying, self.most_flying = [], 0, 0

    async def __call__(self, call):
        self.starts.append(self.clock.now())
        self.flying += 1
        self.most_flying = max(self.most_flying, self.flying)
        try:
            await anyio.sleep(float(call.prompt or 1))
            self.fail(call)
            return Reply("ok", cost_usd=0.01)
        finally:
            self.flying -= 1


def metered(fail=lambda call: None, limits=None, **options):
    """An orchestrator on a virtual clock, whose one back end has these `limits`."""
    clock = VirtualClock()
    meter = Meter(clock, fail)
    backend = {"type": "command", "argv": ["true"], **(limits or {})}
    return Orchestrator(backend, {}, parts=Parts(clock, lambda spec: meter), logger=False, **options), meter, clock


def batch(count, seconds=1):
    return [Task("each", prompt=str(seconds), for_each=range(count))]


async def test_two_hundred_calls_hold_one_budget_and_one_concurrency():
    orchestrator, meter, clock = metered(budget_usd=0.5, concurrency=8)
    with clock.running():
        runs = await asyncio.gather(*(orchestrator.run([Task("t")]) for _ in range(200)))
    assert (len(meter.starts), meter.most_flying, orchestrator.spent_usd) == (50, 8, 0.5)
    assert Counter(run.status for run in runs) == {"succeeded": 50, "paused": 150}


RUNS = st.tuples(
    st.integers(1, 12),
    st.integers(0, 3),
    st.integers(0, 9),
    st.none() | st.integers(0, 6),
    st.none() | st.integers(0, 9),
)


@settings(max_examples=scaled(120))
@given(
    st.lists(RUNS, min_size=1, max_size=8),
    st.integers(1, 6),
    st.integers(0, 60),
    st.sampled_from([None, 30, 240]),
    st.integers(0, 4),
)
def test_concurrent_runs_hold_one_budget_one_concurrency_and_one_rate_limit(runs, slots, cents, per_minute, limited):
    tries = Counter()

    def rate_limited(call):
        tries[call.task] += 1
        if call.task == f"each[{limited}]" and tries[call.task] % 2:
            raise TransientError("429", retry_after=2)

    limits = {"requests_per_minute": per_minute} if per_minute else {}
    orchestrator, meter, clock = metered(rate_limited, limits, budget_usd=cents / 100, concurrency=slots)

    async def one(size, seconds, delay, own_cents, cancel_after):
        await anyio.sleep(delay)
        with anyio.move_on_after(cancel_after):
            run = await orchestrator.run(batch(size, seconds), budget_usd=own_cents and own_cents / 100)
            assert own_cents is None or run.spend.charged_usd <= own_cents / 100 + 1e-9
            return run

    async def all_of_them():
        with clock.running(), anyio.fail_after(10_000):
            return await asyncio.gather(*(one(*run) for run in runs))

    results = asyncio.run(all_of_them())
    assert meter.most_flying <= slots
    assert orchestrator.spent_usd <= cents / 100 + 1e-9
    gaps = [after - before for before, after in zip(meter.starts, meter.starts[1:], strict=False)]
    assert not per_minute or min(gaps, default=60) >= 60 / per_minute - 1e-3
    # No slot or reservation is lost: a run ends short only for want of money.
    for run, (*_, own_cents, _) in zip(results, runs, strict=True):
        if run and run.status != "succeeded" and "budget" in (run.reason or "") and own_cents is None:
            assert orchestrator.spent_usd > cents / 100 - 0.01 + 1e-9
        assert run is None or run.status == "succeeded" or "budget" in (run.reason or "") or "6 tries" in run.to_json()


async def test_a_long_batch_leaves_room_for_a_later_call():
    orchestrator, _, clock = metered(concurrency=2)
    with clock.running():
        handle = orchestrator.start(batch(1000))
        await anyio.sleep(0.5)
        await orchestrator.run([Task("urgent")])
        assert clock.now() == 2
        handle.stop()
        await handle


async def test_a_run_that_is_queued_for_a_slot_can_be_stopped():
    orchestrator, meter, clock = metered(concurrency=1)
    with clock.running():
        first, second = orchestrator.start(batch(1, 100)), orchestrator.start(batch(1))
        await anyio.sleep(1)
        second.stop()
        assert ((await second).status, clock.now()) == ("paused", 1)
        await first
    assert len(meter.starts) == 1


async def test_a_workflows_own_concurrency_stands_where_the_orchestrator_has_none():
    Path("w.yaml").write_text("concurrency: 20\ntasks: {each: {for_each: [%s], prompt: '1'}}" % ("1," * 30))
    orchestrator, meter, clock = metered()
    with clock.running():
        await asyncio.gather(*(orchestrator.run(batch(9)) for _ in range(3)))
        assert meter.most_flying == 8
        await orchestrator.run("w.yaml")
    assert meter.most_flying == 20


async def test_a_tighter_budget_of_a_runs_own_holds_until_a_resume_raises_it():
    orchestrator, meter, clock = metered(budget_usd=0.1, journal="j.db")
    with clock.running():
        await orchestrator.run(batch(20), budget_usd=0.03)
        assert (await orchestrator.resume(batch(20))).cost_usd == 0.03
        assert (await orchestrator.resume(batch(20), budget_usd=5)).cost_usd == 0.1
    assert (len(meter.starts), orchestrator.spent_usd) == (10, 0.1)


async def test_a_workflows_tighter_budget_holds():
    Path("w.yaml").write_text("budget_usd: 0.02\ntasks: {each: {for_each: [1, 2, 3], prompt: '1'}}")
    orchestrator, _, clock = metered(budget_usd=5)
    with clock.running():
        assert (await orchestrator.run("w.yaml")).cost_usd == 0.02


@pytest.mark.parametrize("error", [AccountError("no credit"), AccountError("bad key", "login"), TransientError("503")])
async def test_an_account_closes_for_all_runs_and_only_for_a_while(error):
    down = True

    def fail(call):
        if down:
            raise error

    orchestrator, meter, clock = metered(fail)
    with clock.running():
        await orchestrator.run(batch(8, 0))
        sent, down = len(meter.starts), False
        assert ((await orchestrator.run(batch(1))).status, len(meter.starts)) == ("paused", sent)
        await anyio.sleep(61)
        assert (await orchestrator.run(batch(1))).status == "succeeded"


async def test_a_back_end_may_run_sub_tasks_on_its_own_orchestrator():
    async def backend(call):
        if call.task == "inner":
            return Reply("inner", cost_usd=0.01)
        return Reply((await orchestrator.run([Task("inner")])).tasks["inner"].output, cost_usd=0.01)

    orchestrator = Orchestrator(backend, {}, concurrency=1, budget_usd=1)
    with anyio.fail_after(30):
        run = await orchestrator.run(batch(3))
    assert ([task.output for task in run.tasks.values()], orchestrator.spent_usd) == (["inner"] * 3, 0.06)


class Client:
    """A back end by what it offers, with no base class."""

    reports_usage = True

    def __init__(self):
        self.story = []

    async def aopen(self):
        await anyio.sleep(0)
        self.story.append("open")

    async def aclose(self):
        self.story.append("close")

    def most_usage(self, call):
        return Usage(0, 1_000_000)

    def check(self):
        raise AssertionError("this is not the method of a back end")

    async def __call__(self, call):
        await anyio.sleep(0.001 * len(self.story))
        self.story.append("call")
        return Reply("ok", usage=Usage(0, 1))


async def test_a_back_end_of_your_own_is_opened_and_closed_once():
    client = Client()
    async with Orchestrator(client, {}, backends={"same": client}) as orchestrator:
        await asyncio.gather(*(orchestrator.run([Task("a"), Task("b", backend="same")]) for _ in range(3)))
        orchestrator.start([Task("c")])
    assert client.story == ["open", *["call"] * 7, "close"]


async def test_without_async_with_it_is_closed_when_the_last_run_ends():
    client = Client()
    orchestrator = Orchestrator(client, {})
    await asyncio.gather(orchestrator.run(batch(1)), orchestrator.run(batch(20)))
    assert client.story == ["open", *["call"] * 21, "close"]


async def test_it_is_recognised_by_what_it_offers_and_a_mock_offers_nothing():
    orchestrator = Orchestrator(Client(), {}, budget_usd=0.5, prices={"m": {"input": 0, "output": 1}})
    assert "may cost $1" in (await orchestrator.run([Task("a", model="m")])).reason
    assert (await Orchestrator(AsyncMock(return_value="ok"), {}).run([Task("a")])).status == "succeeded"


def api_at(api, **more):
    return Orchestrator({"type": "openai", "base_url": f"{api.url}/v1", **more}, {}, logger=False)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("entered", [True, False])
def test_calls_share_a_connection_which_is_closed_with_the_loop(entered):
    threads = set()

    async def calls(orchestrator):
        return [(await orchestrator.run([Task("a", model="m")])).status for _ in range(3)]

    async def within(orchestrator):
        async with orchestrator:
            return await calls(orchestrator)

    # The mock serves each connection on a thread of its own.
    with MockApi(lambda request: threads.add(threading.current_thread()) or "ok") as api:
        orchestrator = api_at(api)
        for loops in (1, 2):
            assert asyncio.run((within if entered else calls)(orchestrator)) == ["succeeded"] * 3
            # Without `async with`, a loop's first run closes its connection.
            assert len(threads) == loops * (1 if entered else 2)
            for thread in threads:
                thread.join(30)
                assert not thread.is_alive()


async def test_a_key_that_is_mended_is_used_by_the_next_resume(monkeypatch):
    monkeypatch.setenv("MY_KEY", "wrong-0123456789")
    with MockApi(lambda request: "ok" if "right" in str(request.headers) else HttpError(401)) as api:
        backend = {"type": "openai", "base_url": f"{api.url}/v1", "api_key_env": "MY_KEY"}
        async with Orchestrator(backend, {}, journal="j.db", logger=False) as orchestrator:
            assert (await orchestrator.run([Task("a", model="m")])).status == "paused"
            monkeypatch.setenv("MY_KEY", "right-0123456789")
            assert (await orchestrator.resume([Task("a", model="m")])).status == "succeeded"


async def test_a_second_event_loop_at_the_same_time_is_refused():
    def backend(call):
        with pytest.raises(InputError, match="another event loop"):
            asyncio.run(orchestrator.run([Task("inner")]))
        return "refused"

    orchestrator = Orchestrator(backend, {})
    assert (await orchestrator.run([Task("a")])).tasks["a"].output == "refused"


@pytest.mark.filterwarnings("error")
def test_one_run_on_a_loop_that_is_closed_by_hand_leaves_no_connection():
    threads = set()
    with MockApi(lambda request: threads.add(threading.current_thread()) or "ok") as api:
        orchestrator = api_at(api)
        for _ in range(2):
            with closing(asyncio.new_event_loop()) as loop:
                assert loop.run_until_complete(orchestrator.run([Task("a", model="m")])).status == "succeeded"
        for thread in threads:
            thread.join(30)
            assert not thread.is_alive()


async def test_calls_that_failed_in_other_runs_do_not_close_the_budget():
    async def backend(call):
        if call.prompt == "down":
            raise RuntimeError("the database is down")
        return Reply("ok", cost_usd=0.01)

    orchestrator = Orchestrator(backend, {}, budget_usd=100, logger=False)
    for _ in range(9):
        assert (await orchestrator.run([Task("a", prompt="down")])).status == "failed"
    assert (await orchestrator.run([Task("a")])).status == "succeeded"


async def test_an_answer_with_no_cost_stops_later_runs_under_a_budget():
    backend = AsyncMock(return_value="ok")
    orchestrator = Orchestrator(backend, {}, budget_usd=100, logger=False)
    await orchestrator.run([Task("a")])
    assert "cannot be kept" in (await orchestrator.run([Task("a")])).reason
    assert backend.await_count == 1


async def test_another_runs_dear_call_counts_only_against_the_shared_budget():
    async def backend(call):
        return Reply("ok", cost_usd=float(call.prompt))

    orchestrator = Orchestrator(backend, {}, budget_usd=7, logger=False)
    await orchestrator.run(batch(1, 3))
    assert (await orchestrator.run([Task("a", prompt="0.1", budget_usd=0.5)])).status == "succeeded"
    assert (await orchestrator.run(batch(9, 0.1), budget_usd=0.5)).cost_usd == 0.5
    await orchestrator.run(batch(9, 3))
    assert orchestrator.spent_usd == 6.6


async def test_a_preview_neither_waits_for_other_runs_nor_stops_them():
    released = anyio.Event()

    async def backend(call):
        await released.wait()
        return "ok"

    orchestrator = Orchestrator(backend, {})
    handle = orchestrator.start([Task("a")])
    with anyio.fail_after(30):
        assert await orchestrator.preview(Task("b"))
    released.set()
    assert (await handle).status == "succeeded"


class Slow(Backend):
    def __init__(self, opening=0, closing=0):
        self.opening, self.closing, self.is_open = opening, closing, False

    async def aopen(self):
        await anyio.sleep(self.opening)
        self.is_open = True

    async def aclose(self):
        await anyio.sleep(self.closing)
        self.is_open = False

    async def __call__(self, call):
        await anyio.sleep(float(call.prompt))
        assert self.is_open
        return "ok"


@pytest.mark.parametrize("earlier_runs", [0, 1])
async def test_a_run_that_begins_while_back_ends_close_keeps_its_own(earlier_runs):
    clock, both = VirtualClock(), [Task(name, prompt="0", backend=name) for name in "ab"]
    orchestrator = Orchestrator(config={}, backends={"a": Slow(closing=4), "b": Slow()}, parts=Parts(clock))
    with clock.running():
        for _ in range(earlier_runs):
            await orchestrator.run(both)
        ending = orchestrator.start(both)
        await anyio.sleep(1)
        assert (await orchestrator.run([Task("t", prompt="8", backend="b")])).status == "succeeded"
        await ending


async def test_a_back_end_that_never_opens_fails_at_the_tasks_timeout():
    clock = VirtualClock()
    with clock.running():
        run = await Orchestrator(Slow(opening=9999), {}, parts=Parts(clock)).run([Task("a", timeout=5)])
    assert (run.tasks["a"].reason, clock.now()) == ("the back end took over 5 s to open", 5)
