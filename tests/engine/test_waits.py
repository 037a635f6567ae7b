"""Outlasting outages, and not spending on a batch that cannot pass."""

import pytest

from orchestrator import Reply, Retries, Task, TransientError, Usage
from orchestrator.testing import Harness

LADDER = ["small", "large"]


def down_until(seconds, error=lambda: TransientError("overloaded"), **options):
    async def backend(call):
        calls.append(call)
        if harness.now < seconds:
            raise error()
        return "fine"

    calls, harness = [], Harness(backend=backend, config={}, **options)
    return harness, calls


@pytest.mark.parametrize("retry_after", [None, 0, 1, 20, 120])
@pytest.mark.parametrize("tasks", [1, 30, 2000])
async def test_five_minutes_of_overload_are_outlasted_on_the_first_rung(retry_after, tasks):
    harness, calls = down_until(300, lambda: TransientError("overloaded", retry_after), journal=None)
    run = await harness.run([Task("each", for_each=range(tasks), ladder=LADDER)])
    assert (run.counts, {call.model for call in calls}) == ({"succeeded": tasks}, {"small"})
    assert harness.now < 450


async def test_a_longer_outage_pauses_and_resume_goes_on():
    harness, _ = down_until(3600)
    run = await harness.run([Task("a")])
    assert (run.status, run.tasks["a"].attempts, 300 < harness.now < 420) == ("paused", [], True)
    assert [event.waits for event in harness.heard("task paused")][-2:] == [True, False]
    harness.advance(3600 - harness.now - 100)
    assert (await harness.resume([Task("a")])).status == "succeeded"


@pytest.mark.parametrize("spent", [None, Reply()])
async def test_wait_outlasts_any_outage_and_says_what_it_waits_for(spent):
    harness, calls = down_until(6 * 3600, lambda: TransientError("overloaded", spent=spent), wait=True, journal=None)
    run = await harness.run([Task("each", for_each=range(10))])
    assert (run.status, harness.now < 6 * 3600 + 400, len(calls) < 10_000) == ("succeeded", True, True)
    assert all(e.waits and e.resets_at and "overloaded" in e.reason for e in harness.heard("task paused"))


@pytest.mark.parametrize("wait", [False, True])
async def test_a_call_that_is_billed_for_failing_is_not_repeated_all_night(wait):
    harness, calls = down_until(10**6, lambda: TransientError("broke off", spent=Reply(cost_usd=0.01)), wait=wait)
    assert ((await harness.run([Task("a")])).status, len(calls)) == ("paused", 12)


async def test_one_call_that_always_fails_gives_up_while_others_succeed():
    harness = Harness({"bad": "500", "each": "pass after 20s"}, {}, concurrency=2)
    run = await harness.run([Task("bad"), Task("each", for_each=range(200))])
    first, *_, last = harness.heard("task paused")
    assert (run.counts, last.waits, last.time - first.time < 420) == ({"succeeded": 200, "paused": 1}, False, True)


@pytest.mark.parametrize(("retries", "calls"), [(Retries(tries=2), 2), (Retries(tries=2, outlast=15), 6)])
async def test_retries_of_ones_own_make_one_round_unless_they_say_otherwise(retries, calls):
    harness, made = down_until(3600, retries=retries)
    assert ((await harness.run([Task("a")])).status, len(made)) == ("paused", calls)


async def test_a_stop_ends_the_wait():
    harness, _ = down_until(3600, wait=True)
    harness.at(100, harness.stop)
    assert ((await harness.run([Task("a")])).status, harness.now) == ("paused", 100)


def rows(check, count=500):
    return [Task("rows", for_each=range(count), ladder=LADDER, checks=[check]), Task("other", timeout=7200)]


async def test_a_batch_whose_first_twenty_items_are_exhausted_pauses_and_other_tasks_go_on():
    harness = Harness({"rows": "'no' $0.01 after 1s", "other": "pass after 1h"}, {}, concurrency=5)
    tasks = rows({"matches": "yes"})
    run = await harness.run(tasks)
    assert (run.status, run.tasks["other"].status) == ("paused", "succeeded")
    assert 20 <= run.counts["exhausted"] <= 24 and len(harness.calls) <= 49
    assert "first 20 paid items of 'rows'" in run.reason and "yes" in run.reason

    run = await harness.resume(tasks)
    assert (run.counts["exhausted"], len(harness.calls)) == (500, 1001)


async def test_a_mended_check_is_watched_anew():
    harness = Harness("'no' $0.01", {}, concurrency=1)
    await harness.run(rows({"matches": "yes"}))
    assert (await harness.resume(rows({"matches": "maybe"}))).counts["exhausted"] == 20
    assert (await harness.resume(rows({"matches": "no"}))).status == "succeeded"


@pytest.mark.parametrize(
    ("script", "count"), [({"rows[19]": "'yes'", "*": "'no' $0.01"}, 99), ("'no' $0", 99), ("'no' $0.01", 20)]
)
async def test_a_batch_with_a_success_or_no_cost_or_nothing_left_runs_to_its_end(script, count):
    run = await Harness(script, {}, concurrency=1).run(rows({"matches": "yes"}, count))
    assert (run.status, run.counts.keys() & {"paused", "pending"}) == ("failed", set())


def agent_that_gets_on(requests, **options):
    """A coding agent in a bad hour: each try has one request answered, and the next refused."""

    async def agent(call):
        calls.append(call)
        if len(calls) < requests:
            raise TransientError("overloaded", spent=Reply(cost_usd=0.01, requests=(Usage(100, 20),)))
        return Reply("Done", cost_usd=0.01)

    agent.edits_files, calls = True, []
    return Harness(backend=agent, config={}, **options), calls


@pytest.mark.parametrize("options", [{}, {"wait": True}, {"budget_usd": 5}])
async def test_a_conversation_that_gets_on_between_overloads_is_not_paused(options):
    harness, calls = agent_that_gets_on(100, **options)
    run = await harness.run([Task("a", workspace="shared")])
    assert (run.status, len(calls), run.cost_usd) == ("succeeded", 100, 1)


async def test_but_one_that_never_ends_is():
    harness, calls = agent_that_gets_on(10**6, wait=True)
    assert ((await harness.run([Task("a", workspace="shared")])).status, len(calls)) == ("paused", 300)
