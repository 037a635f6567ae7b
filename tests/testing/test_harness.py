import json
import time
from pathlib import Path

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator import InputError, Task
from orchestrator.journal.store import Journal
from orchestrator.testing import Harness
from tests.support.mock_api import MockApi
from tests.support.repositories import repository
from tests.support.sizes import scaled


def journalled(harness):
    with Journal(harness.journal) as journal:
        return [event.event for _, event in journal.events(journal.find())]


async def test_a_rate_limit_repeats_the_call_and_only_a_soft_failure_climbs(make_harness):
    harness = make_harness("inconclusive 'no idea' after 30s, 429 for 2m, pass", escalate=True)
    run = await harness.run([Task("map")])
    assert harness.models("map") == ["haiku", "sonnet", "sonnet"]
    assert "no idea" in harness.calls[-1].feedback
    assert harness.now == 150
    assert run.tasks["map"].attempts[0].seconds == 30


async def test_the_same_test_gives_the_same_events_in_the_same_order():
    orders = set()
    for _ in range(10):
        harness = Harness({"a": "503 after 0.1s x4, pass", "b": "503 after 0.3s, pass after 0.7s"}, journal=None)
        await harness.run([Task("a", for_each=range(3)), Task("b", for_each=range(3))])
        orders.add(tuple((event.time, event.event, getattr(event, "task", None)) for event in harness.events))
    assert len(orders) == 1


async def test_a_script_answers_for_every_back_end_of_a_workflow_and_keeps_their_limits(make_harness):
    Path("w.yaml").write_text(
        "backend: claude\n"
        "backends: {slow: {type: anthropic, concurrency: 1}}\n"
        "tasks:\n"
        "  a: {prompt: x, backend: slow, for_each: [1, 2, 3]}\n"
        "  b: {prompt: x, backend: {type: command, argv: [touch, ran]}}\n"
        "  c: {prompt: x}\n"
    )
    harness = make_harness("pass after 10s")
    assert (await harness.run("w.yaml")).status == "succeeded"
    assert (len(harness.calls), harness.now) == (5, 30)
    assert not Path("ran").exists()


async def test_a_scripted_run_does_not_ask_auto(make_harness):
    Path("orchestrator.toml").write_text('[auto]\nmode = "auto"\nmain_model = "claude-opus-5-6"\n')
    harness = make_harness("pass")
    await harness.run([Task("a", prompt="Do it.")])
    harness.assert_never("task judged")
    harness.assert_never("notice")


async def test_a_built_in_back_end_waits_for_its_server_without_timing_out(make_harness):
    with MockApi(lambda request: time.sleep(0.05) or "hello") as api:
        harness = make_harness(backend={"type": "openai", "base_url": f"{api.url}/v1"})
        run = await harness.run([Task("a", prompt="hi", model="local")])
    assert (run.tasks["a"].output, harness.models("a"), harness.now) == ("hello", ["local"], 0)


async def test_a_blocking_function_does_not_time_out(make_harness):
    harness = make_harness(backend=lambda call: time.sleep(0.02) or "done")
    assert (await harness.run([Task("a"), Task("b")])).status == "succeeded"
    assert harness.now == 0


async def test_work_in_worktrees_takes_no_virtual_time_and_survives_a_crash(make_harness):
    repository(Path.cwd(), {"README": ""})

    async def backend(call):
        await anyio.sleep(60)
        Path(call.cwd, call.task).touch()
        return "done"

    tasks = [
        Task("a", workspace="worktree"),
        Task("b", needs=["a"], workspace="worktree", checks=[{"command": "ls a b"}]),
    ]
    harness = make_harness(backend=backend)
    harness.at(90, harness.crash)
    assert (await harness.run(tasks)).status == "interrupted"
    assert (await harness.resume(tasks)).status == "succeeded"
    assert ([call.task for call in harness.calls], harness.now) == (["a", "b", "b"], 150)


async def test_only_warnings_reach_stderr(make_harness, capsys):
    await make_harness({"b": "crash"}).run([Task("a"), Task("b")])
    assert capsys.readouterr().err == "orchestrator: hard failure: b: the agent crashed\n"


async def test_a_command_that_really_overruns_still_times_out(make_harness):
    run = await make_harness().run([Task("a", checks=[{"command": "trap '' TERM; sleep 60", "timeout": 0.1}])])
    assert "timed out after 0.1 s" in run.tasks["a"].reason


async def test_a_crash_keeps_finished_work_and_resume_redoes_only_the_call_in_flight(make_harness):
    harness = make_harness({"a": "pass after 10s", "b": "pass after 1m"})
    tasks = [Task("a", checks=[{"command": "sleep 0.05"}]), Task("b", needs=["a"])]
    harness.at(30, harness.crash)
    crashed = await harness.run(tasks)
    assert (crashed.status, crashed.tasks["a"].status) == ("interrupted", "succeeded")
    assert journalled(harness)[-1] == harness.events[-1].event == "attempt started"
    assert (await harness.resume(tasks)).status == "succeeded"
    assert [call.task for call in harness.calls] == ["a", "b", "b"]
    assert [event.cause for event in harness.heard("no reply")] == ["lost"]
    assert harness.now == 90


async def test_a_crash_loses_what_was_not_yet_committed(make_harness):
    harness = make_harness("pass after 10s")
    harness.on("reply received", harness.crash)
    await harness.run([Task("a", checks=[{"agent": "gsd-verifier"}])])
    assert harness.heard("reply received")
    assert "reply received" not in journalled(harness)
    assert len(harness.calls) == 1


@settings(max_examples=scaled(25))
@given(st.floats(0, 100) | st.sampled_from(["run started", "escalating", "retrying", "task finished"]))
async def test_a_run_crashed_at_any_point_resumes_to_the_same_result(when):
    harness = Harness({"haiku": "flag after 10s", "sonnet": "429 for 5s, pass after 20s"}, escalate=True)
    tasks = [Task("a"), Task("b", needs=["a"]), Task("c", needs=["b"])]
    (harness.on if isinstance(when, str) else harness.at)(when, harness.crash)
    assert (await harness.run(tasks)).status == "interrupted"
    assert "run finished" not in journalled(harness)
    run = await harness.resume(tasks)
    assert [[attempt.model for attempt in task.attempts] for task in run.tasks.values()] == [["haiku", "sonnet"]] * 3
    assert len(harness.calls) <= 10


async def test_the_kill_switch_holds_until_it_is_lifted_and_leaves_the_config_file_alone(make_harness):
    config = Path(".planning/config.json")
    config.parent.mkdir()
    config.write_text(written := json.dumps({"model_profile": "budget"}))
    harness = make_harness("flag after 10s", escalate=True)
    harness.at(15, harness.kill_switch)
    await harness.run([Task("a")])
    await harness.run([Task("b")])
    harness.kill_switch(False)
    await harness.run([Task("c")])
    assert [len(harness.models(task)) for task in "abc"] == [2, 1, 3]
    assert [event.time for event in harness.heard("policy changed")] == [15]
    assert config.read_text() == written


@pytest.mark.parametrize(("now", "first", "ended"), [(False, "succeeded", 10), (True, "pending", 5)])
async def test_a_stop_comes_at_its_virtual_time(make_harness, now, first, ended):
    harness = make_harness("pass after 10s")
    harness.at(5, harness.stop, now=now)
    run = await harness.run([Task("a"), Task("b", needs=["a"])])
    assert (run.status, run.tasks["a"].status, harness.now, len(harness.calls)) == ("paused", first, ended, 1)


async def test_an_approval_comes_at_its_virtual_time(make_harness):
    harness = make_harness({"ask": "person, pass", "long": "pass after 20m"})
    harness.at(60, harness.approve, "ask", "go ahead")
    assert (await harness.run([Task("ask"), Task("long")])).status == "succeeded"
    assert [event.time for event in harness.heard("attempt started", task="ask")] == [0, 60]
    assert "go ahead" in harness.calls_of("ask")[-1].feedback


async def test_a_quota_is_slept_through_on_virtual_time(make_harness):
    harness = make_harness("quota for 5h, pass", wait=True)
    harness.advance(100)
    assert (await harness.run([Task("a")])).status == "succeeded"
    assert harness.now == pytest.approx(100 + 5 * 3600, abs=1)


async def test_an_action_that_raises_fails_the_run(make_harness):
    harness = make_harness("hang")
    harness.at(5, harness.approve, "a")
    with pytest.raises(InputError, match="not waiting for a person"):
        await harness.run([Task("a")])


async def test_a_failed_assertion_shows_every_tasks_whole_path(make_harness):
    harness = make_harness({"b": "flag 'off by one' after 3s, 429, crash"}, escalate=True)
    await harness.run([Task("a"), Task("b")])
    with pytest.raises(AssertionError) as failure:
        harness.assert_models("b", "haiku")
    lines = [" ".join(line.split()) for line in str(failure.value).splitlines()]
    assert lines[:3] == ["b called ['haiku', 'sonnet', 'sonnet'], not ['haiku']", "", "b"]
    assert {"3s escalating #1 sonnet: FLAG: off by one", "a", "0s task finished succeeded"} <= set(lines)
    assert any(line.endswith("hard failure #1 sonnet: the agent crashed") for line in lines)


@pytest.mark.parametrize(
    ("ask", "error", "message"),
    [
        (lambda h: h.assert_events("fix", "task finished", "attempt started"), AssertionError, "had no 'attempt st"),
        (lambda h: h.assert_never("task finished"), AssertionError, "there was 'task finished'"),
        (lambda h: h.assert_models("fixx"), AssertionError, "Did you mean 'fix'"),
        (lambda h: h.assert_never("escalating", task="fixx"), AssertionError, "Did you mean 'fix'"),
        (lambda h: h.assert_never("escalated"), InputError, "Did you mean 'escalating'"),
        (lambda h: h.heard("escalating", modle="x"), InputError, "no field 'modle'"),
        (lambda h: h.crash(), InputError, "only a run in progress"),
        (lambda h: Harness(print), InputError, "backend="),
    ],
)
async def test_a_wrong_or_misspelt_expectation_never_passes(make_harness, ask, error, message):
    harness = make_harness()
    await harness.run([Task("fix")])
    with pytest.raises(error, match=message):
        ask(harness)
