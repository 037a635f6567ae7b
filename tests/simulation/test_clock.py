import asyncio
import threading
import time

import anyio
import pytest

from orchestrator.testing import real_time, virtual_time


def state(loop):
    return type(loop), set(vars(loop)), dict(vars(loop._selector)).get("select")


async def jumps_and_is_restored():
    loop = asyncio.get_running_loop()
    before, rung = state(loop), []
    loop.call_later(600, lambda: rung.append(loop.time()))
    with virtual_time():
        await asyncio.sleep(86400)
        assert [*rung, loop.time()] == pytest.approx([600, 86400], abs=60)
        later = asyncio.ensure_future(asyncio.sleep(0.01))
        await asyncio.sleep(0)
    assert state(loop) == before
    assert loop.time() == pytest.approx(time.monotonic(), abs=60)
    await asyncio.wait_for(later, 60)


async def test_a_tests_loop_is_left_as_it_was():
    await jumps_and_is_restored()


def test_a_plain_loop_is_left_as_it_was():
    asyncio.run(jumps_and_is_restored())


async def test_years_can_pass():
    with virtual_time(), anyio.move_on_after(1e9):
        await anyio.sleep_forever()
    with virtual_time():
        await asyncio.sleep(1e9)
        await asyncio.sleep(0.5)
        assert anyio.current_time() == 1e9 + 0.5


async def test_uses_that_overlap_may_end_in_any_order():
    async def sleep(seconds):
        with virtual_time():
            await asyncio.sleep(seconds)

    before = state(asyncio.get_running_loop())
    await asyncio.gather(sleep(1000), sleep(2000))
    assert state(asyncio.get_running_loop()) == before


async def unseen_waiting():
    with real_time():
        done = asyncio.Event()
        loop = asyncio.get_running_loop()
        threading.Timer(0.02, loop.call_soon_threadsafe, [done.set]).start()
        await done.wait()


@pytest.mark.parametrize(
    "work",
    [
        lambda: anyio.to_thread.run_sync(time.sleep, 0.02),
        lambda: anyio.to_thread.run_sync(time.sleep, 0.02, limiter=anyio.CapacityLimiter(1)),
        lambda: asyncio.to_thread(time.sleep, 0.02),
        lambda: anyio.run_process(["sleep", "0.02"]),
        lambda: anyio.run_process("sleep 0.02"),
        unseen_waiting,
    ],
)
async def test_the_clock_is_held_during_real_work_and_jumps_again_after_it(work):
    with virtual_time(), anyio.fail_after(7200):
        start = anyio.current_time()
        await work()
        assert anyio.current_time() == start
        await anyio.sleep(3600)


async def test_a_process_that_keeps_talking_still_meets_its_timeout():
    with virtual_time(), anyio.move_on_after(0.1) as scope:
        await anyio.run_process("while echo hello; do sleep 0.01; done")
    assert scope.cancelled_caught
