"""Scheduling, transient errors, limits and stopping, on virtual time."""

import asyncio
import itertools

import anyio
import pytest

from orchestrator import Task
from orchestrator.core.workflows import BackendSpec, Workflow
from orchestrator.testing import Harness

TIERS = {"light": "haiku", "standard": "sonnet", "heavy": "opus"}


def harness_for(script, fallbacks=(), **options):
    routing = {"enabled": True, "max_escalations": 2, "tier_models": TIERS, "provider_escalation": list(fallbacks)}
    return Harness(script, {"dynamic_routing": routing}, **options)


def many(count, **fields):
    return [Task(f"t{number}", **fields) for number in range(count)]


def starts(harness):
    return {event.task: round(event.time) for event in harness.heard("attempt started")}


async def test_a_task_starts_as_soon_as_its_own_dependencies_succeed():
    harness = harness_for({"slow": "pass after 100s", "quick": "pass after 1s"})
    await harness.run(
        [Task("slow"), Task("quick"), Task("next", needs=["quick"]), Task("last", needs=["slow", "next"])]
    )
    assert starts(harness) == {"slow": 0, "quick": 0, "next": 1, "last": 100}


async def test_concurrency_is_reached_and_never_passed():
    harness = harness_for("pass after 10s", concurrency=3)
    await harness.run(many(7))
    assert list(starts(harness).values()) == [0, 0, 0, 10, 10, 10, 20]


async def test_an_endless_batch_is_read_only_as_fast_as_it_runs():
    items = itertools.count()
    harness = harness_for("pass after 10s", concurrency=2)
    harness.at(25, harness.stop)
    run = await harness.run([Task("each", for_each=items)])
    assert (len(harness.calls), next(items), run.status) == (6, 7, "paused")


async def test_each_call_has_its_own_timeout():
    harness = harness_for({"t0": "hang", "t1": "hang", "t2": "pass after 40s"}, concurrency=2)
    run = await harness.run([Task("t0", timeout=50), Task("t1", timeout=20), Task("t2", timeout=45)])
    ended = {event.task: (round(event.time), event.status) for event in harness.heard("task finished")}
    assert ended == {"t1": (20, "failed"), "t0": (50, "failed"), "t2": (60, "succeeded")}
    assert run.tasks["t1"].reason == "timed out after 20 s"


async def test_a_transient_error_spends_no_attempt_and_waits_outside_the_timeout():
    harness = harness_for("429 for 60s, 500, 503, pass")
    run = await harness.run([Task("a", timeout=5)])
    assert harness.models("a") == ["haiku"] * 4
    assert [attempt.outcome for attempt in run.tasks["a"].attempts] == ["success"]
    first, second, third = (event.wait for event in harness.heard("retrying"))
    assert (60 <= first <= 66, 1 <= second <= 2, 2 <= third <= 4) == (True, True, True)


async def test_one_retry_after_holds_back_that_provider_and_no_other():
    harness = harness_for({"limited": "429 for 60s, pass", "first": "pass after 1s"}, concurrency=2)
    other = Task("other", needs=["first"], model="gpt-6-luna")
    await harness.run([Task("limited"), Task("first"), Task("same", needs=["first"]), other])
    assert starts(harness)["other"] == 1
    assert starts(harness)["same"] >= 60


@pytest.mark.parametrize("trouble", ["quota", "login", "429 for 1h"])
async def test_a_problem_with_the_account_pauses_everything_after_one_call(trouble):
    harness = harness_for(trouble, concurrency=1)
    run = await harness.run(many(5))
    assert (len(harness.calls), run.counts) == (1, {"paused": 5})


async def test_a_huge_batch_is_left_pending_once_its_account_has_closed():
    run = await harness_for("quota", journal=None).run([Task("each", for_each=range(5000))])
    assert run.counts["pending"] > 3900


@pytest.mark.parametrize(("trouble", "tries"), [("quota", 1), ("429", 6)])
async def test_provider_escalation_takes_over_at_the_same_attempt(trouble, tries):
    harness = harness_for({"haiku": trouble, "gpt-6-luna": "quota"}, ["gpt-6-luna", "local", "never"])
    run = await harness.run([Task("a")])
    assert harness.models("a") == ["haiku"] * tries + ["gpt-6-luna", "local"]
    assert [(a.attempt, a.model, a.rule) for a in run.tasks["a"].attempts] == [(0, "local", "provider_escalation")]


async def test_a_pinned_route_pauses_instead_of_changing_provider():
    harness = harness_for("quota", ["local"])
    assert (await harness.run([Task("a", model="haiku")])).status == "paused"
    assert harness.models("a") == ["haiku"]


@pytest.mark.parametrize(("limit", "seconds"), [("quota for 3h", 3 * 3600), ("quota", 900), ("quota for 0s", 900)])
async def test_wait_sleeps_through_a_usage_limit(limit, seconds):
    harness = harness_for({"t0": f"{limit}, pass"}, wait=True, concurrency=1)
    run = await harness.run(many(3))
    assert (run.status, len(harness.calls), round(harness.now)) == ("succeeded", 4, seconds)


@pytest.mark.parametrize(
    ("limits", "expected"), [({"concurrency": 2}, [0, 0, 10, 10]), ({"requests_per_minute": 20}, [0, 3, 6, 9])]
)
async def test_a_back_ends_limits_hold_up_only_its_own_tasks(limits, expected):
    backends = {"slow": BackendSpec("command", argv=["true"], **limits)}
    harness = harness_for("pass after 10s", concurrency=5)
    await harness.run(Workflow([*many(4, backend="slow"), Task("free")], backends=backends))
    assert list(starts(harness).values()) == sorted([0, *expected])
    assert starts(harness)["free"] == 0


async def test_the_kill_switch_stops_an_escalation_that_is_waiting_its_turn():
    harness = harness_for({"a": "flag after 1s", "b": "429 for 200s, pass"})
    harness.at(10, harness.kill_switch)
    run = await harness.run([Task("a"), Task("b")])
    assert (harness.models("a"), run.tasks["a"].status, run.tasks["b"].status) == (["haiku"], "exhausted", "succeeded")


async def test_stop_lets_attempts_finish_with_their_checks_and_starts_no_more():
    harness = harness_for({"t0": "pass after 10s", "t1": "flag after 10s, pass"}, concurrency=2)
    tasks = many(3, checks=[{"agent": "gsd-plan-checker"}])
    harness.at(5, harness.stop)
    run = await harness.run(tasks)
    assert [task.status for task in run.tasks.values()] == ["succeeded", "paused", "pending"]
    assert (await harness.resume(tasks)).status == "succeeded"
    assert [harness.models(task.name) for task in tasks] == [["haiku"], ["haiku", "sonnet"], ["haiku"]]


async def test_stop_does_not_sit_out_a_retry_wait():
    harness = harness_for("429 for 200s")
    harness.at(5, harness.stop)
    run = await harness.run([Task("a")])
    assert (run.status, round(harness.now), run.spend.unpriced_calls) == ("paused", 5, 0)


async def test_stop_now_ends_the_calls_in_flight():
    harness = harness_for("hang, pass")
    harness.at(5, harness.stop, now=True)
    run = await harness.run([Task("a")])
    assert (run.status, round(harness.now), run.spend.unpriced_calls) == ("paused", 5, 1)
    assert (await harness.resume([Task("a")])).tasks["a"].attempts[0].model == "haiku"


async def test_fail_fast_ends_the_other_branches():
    harness = harness_for({"bad": "crash after 1s", "slow": "hang"}, fail_fast=True, concurrency=2)
    run = await harness.run([Task("bad"), Task("slow"), Task("after", needs=["bad"]), Task("later")])
    assert [task.status for task in run.tasks.values()] == ["failed", "pending", "skipped", "pending"]
    assert (run.status, round(harness.now)) == ("failed", 1)


async def test_a_deadline_pauses_the_run_and_spares_what_is_nearly_done():
    harness = harness_for({"t0": "pass after 105s", "t1": "hang"}, deadline=100, concurrency=2)
    run = await harness.run(many(3))
    assert [task.status for task in run.tasks.values()] == ["succeeded", "pending", "pending"]
    assert (run.status, round(harness.now)) == ("paused", 110)
    assert "deadline" in run.reason


async def test_a_cancellation_that_leaks_from_one_back_end_call_fails_only_that_task():
    async def backend(call):
        await anyio.sleep(1)
        if call.task == "t0":
            raise asyncio.CancelledError
        return "done"

    run = await Harness(backend=backend, config={}).run(many(2))
    assert [task.status for task in run.tasks.values()] == ["failed", "succeeded"]


async def test_an_outage_pauses_a_large_run_without_every_task_sitting_through_it():
    harness = harness_for("503 after 1s")
    run = await harness.run(many(500))
    assert (run.counts, len(harness.calls) < 2000, harness.now < 420) == ({"paused": 500}, True, True)
