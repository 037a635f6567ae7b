from orchestrator import Task


async def test_a_rate_limit_repeats_the_call_and_only_a_soft_failure_climbs(make_harness):
    harness = make_harness("inconclusive 'no idea' after 30s, 429 for 2m, pass $0.5", escalate=True)
    run = await harness.run([Task("map")])
    harness.assert_models("map", "haiku", "sonnet", "sonnet")
    harness.assert_events("map", "escalating", "retrying", "task finished")
    assert "no idea" in harness.calls[-1].feedback
    assert 150 <= harness.now <= 162
    assert run.tasks["map"].attempts[0].seconds == 30


async def test_a_crash_keeps_finished_work_and_resume_redoes_only_the_call_in_flight(make_harness):
    harness = make_harness({"a": "pass after 10s", "b": "pass after 1m"})
    tasks = [Task("a", checks=[{"command": "sleep 0.05"}]), Task("b", needs=["a"])]
    harness.at(30, harness.crash)
    crashed = await harness.run(tasks)
    assert (crashed.status, crashed.tasks["a"].status) == ("interrupted", "succeeded")
    harness.assert_never("run finished")
    assert (await harness.resume(tasks)).status == "succeeded"
    assert [call.task for call in harness.calls] == ["a", "b", "b"]
    assert harness.now == 90
    print(harness.paths())
