import pytest

from orchestrator import InputError, Task

TASKS = [Task("fix"), Task("rows", for_each=["x", "y"]), Task("none", for_each=[])]


@pytest.fixture
async def harness(make_harness):
    harness = make_harness({"rows[1]": "flag, pass"}, escalate=True, concurrency=1)
    await harness.run([*TASKS, Task("stream", for_each=iter("xy"))])
    return harness


async def test_a_batch_stands_for_its_items(harness):
    assert harness.models("rows") == ["haiku", "haiku", "sonnet"]
    assert [call.task for call in harness.calls_of("stream")] == ["stream[0]", "stream[1]"]
    assert [event.task for event in harness.heard("escalating", task="rows")] == ["rows[1]"]
    harness.assert_models("stream", "haiku")
    harness.assert_models("none")
    harness.assert_events("rows", "attempt started", "task finished")
    harness.assert_never("escalating", task="rows[0]")
    harness.assert_never("attempt started", model="opus")


@pytest.mark.parametrize(
    ("ask", "error", "message"),
    [
        (lambda h: h.assert_never("escalating", task="rows"), AssertionError, "there was 'escalating'"),
        (lambda h: h.assert_models("rows"), AssertionError, r"rows\[0\] called \['haiku'\], not \[\]"),
        (lambda h: h.assert_models("rows", "haiku"), AssertionError, r"rows\[1\] called"),
        (lambda h: h.assert_models("none", "haiku"), AssertionError, r"none called \[\]"),
        (lambda h: h.assert_events("rows", "escalating"), AssertionError, r"rows\[0\] had no 'escalating'"),
        (lambda h: h.assert_events("none", "task finished"), AssertionError, "none had no"),
        (lambda h: h.assert_events("fix"), InputError, "at least one event"),
        (lambda h: h.assert_never("task finished", status="faild"), InputError, "`status` is never 'faild'"),
        (lambda h: h.assert_never("escalating", attempt="1"), InputError, "`attempt` is never '1'"),
        (lambda h: h.assert_never("escalating", model="sonet"), AssertionError, "Did you mean 'sonnet'"),
        (lambda h: h.assert_never("escalating", agent="defualt"), AssertionError, "Did you mean 'default'"),
        (lambda h: h.assert_models("fix", role="verifier"), InputError, "`role` is never 'verifier'"),
    ],
)
async def test_a_false_or_empty_claim_fails(harness, ask, error, message):
    with pytest.raises(error, match=message):
        ask(harness)


@pytest.mark.parametrize("task", ["row", "rows[2]", "rows[-1]", "rows[01]", "fix[0]", "none[0]", "stream[2]", "haiku"])
async def test_an_unknown_task_fails_everywhere(harness, task):
    for ask in (
        harness.calls_of,
        harness.models,
        harness.assert_models,
        lambda task: harness.assert_events(task, "task finished"),
        lambda task: harness.heard("escalating", task=task),
        lambda task: harness.assert_never("escalating", task=task),
    ):
        with pytest.raises(AssertionError, match="there is no task"):
            ask(task)


def test_an_assertion_needs_a_run(make_harness):
    with pytest.raises(AssertionError, match="no run has started"):
        make_harness().assert_never("escalating")


async def test_a_cue_on_a_batch_acts_at_its_first_item_and_items_never_reached_still_count(make_harness):
    harness = make_harness(concurrency=1)
    harness.on("task finished", harness.stop, task="rows")
    assert (await harness.run(TASKS)).status == "paused"
    with pytest.raises(AssertionError, match=r"rows\[1\] called \[\]"):
        harness.assert_models("rows", "haiku")


async def test_a_batch_that_is_skipped_whole_stands_under_its_own_name(make_harness):
    harness = make_harness("crash")
    await harness.run([Task("fix"), Task("rows", for_each=[1, 2], needs=["fix"])])
    harness.assert_events("rows", "task finished")
    harness.assert_models("rows")


@pytest.mark.parametrize("task", ["row", "rows[2]", "fix[0]"])
async def test_a_cue_or_a_script_for_an_unknown_task_fails_before_any_call(make_harness, task):
    cued, scripted = make_harness(), make_harness({task: "flag"})
    cued.on("task finished", cued.crash, task=task)
    with pytest.raises(AssertionError, match="there is no task"):
        await cued.run(TASKS)
    with pytest.raises(InputError, match="the script names"):
        await scripted.run(TASKS)
    assert cued.calls == scripted.calls == []
