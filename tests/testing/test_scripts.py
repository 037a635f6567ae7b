from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator import InputError, Reply, Task
from orchestrator.testing import Script


@pytest.mark.parametrize(
    ("line", "status", "reason", "calls"),
    [
        ("PASS", "succeeded", "", 1),
        ("'a, b\nVERDICT: FLAG'", "exhausted", "a, b", 3),
        ('flag "it\'s wrong"', "exhausted", "it's wrong", 3),
        ("inconclusive x2, pass", "succeeded", "", 3),
        ("empty", "exhausted", "was empty", 3),
        ("cutoff", "exhausted", "cut off", 3),
        ("person 'Which one?'", "paused", "Which one?", 1),
        ("529", "paused", "HTTP 529", 66),
        ("quota", "paused", "quota is gone", 1),
        ("login", "paused", "login is gone", 1),
        ("crash 'segfault'", "failed", "segfault", 1),
        ("hang", "failed", "timed out", 1),
        ("pass after 31m", "failed", "timed out", 1),
        (["flag", Reply("x", "FLAG"), KeyError("k")], "failed", "KeyError", 3),
    ],
)
async def test_each_step_has_its_effect(make_harness, line, status, reason, calls):
    harness = make_harness(line, escalate=True)
    task = (await harness.run([Task("a")])).tasks["a"]
    assert (task.status, len(harness.calls)) == (status, calls)
    assert reason in (task.reason or "")


@pytest.mark.parametrize(("line", "seconds"), [("slow", 60), ("slow 5s", 5), ("after 1.5h", 5400), ("250ms", 0.25)])
async def test_a_slow_reply_passes_after_its_time(make_harness, line, seconds):
    harness = make_harness(line)
    assert ((await harness.run([Task("a", timeout=9999)])).status, harness.now) == ("succeeded", seconds)


async def test_costs_add_up_over_failed_calls_too(make_harness):
    run = await make_harness("503 $0.25, flag $.5, crash $1", escalate=True).run([Task("a")])
    assert run.cost_usd == 1.75


async def test_the_most_particular_key_wins(make_harness):
    keys = ["own@haiku", "own", "rows[1]", "rows", "gsd-planner", "sonnet", "*"]
    harness = make_harness({key: f"pass '{key}'" for key in reversed(keys)})
    tasks = [
        Task("own", model="haiku"),
        Task("rows", for_each=[1, 2], model="sonnet"),
        Task("plan", "gsd-planner", model="sonnet"),
        Task("model", model="sonnet"),
        Task("rest", model="opus"),
    ]
    run = await harness.run(tasks)
    assert [t.output for t in run.tasks.values()] == ["own@haiku", "rows", "rows[1]", "gsd-planner", "sonnet", "*"]


async def test_each_task_keeps_its_own_place_in_a_line(make_harness):
    harness = make_harness("flag, pass", escalate=True)
    await harness.run([Task("rows", for_each=[1, 2])])
    assert harness.models("rows[0]") == harness.models("rows[1]") == ["haiku", "sonnet"]


async def test_a_checker_follows_only_its_own_line(make_harness):
    harness = make_harness({"*": "flag, pass", "b/gsd-verifier": "inconclusive, pass"}, escalate=True)
    await harness.run([Task(name, checks=[{"agent": "gsd-verifier"}]) for name in "ab"])
    assert (harness.models("a", "checker"), harness.models("b", "checker")) == (["sonnet"], ["sonnet", "opus"])


async def test_a_line_can_be_replaced_between_runs(make_harness):
    harness = make_harness({"a": "quota"})
    await harness.run([Task("a")])
    harness.script["a"] = "'back again'"
    assert (await harness.resume([Task("a")])).tasks["a"].output == "back again"


@pytest.mark.parametrize("key", ["haku", "fix@haku", "haku/default"])
async def test_a_key_that_names_nothing_is_refused_before_any_call(make_harness, key):
    harness = make_harness({key: "flag"})
    with pytest.raises(InputError, match=r"'haku'.*Did you mean 'haiku'"):
        await harness.run([Task("fix")])
    assert not harness.calls


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("inconclusve", "Did you mean 'inconclusive'"),
        ("flag pass", "put a comma"),
        ("flag,, pass", "a step is empty"),
        ([], "a step is empty"),
        ("pass after 30", "needs a time with its unit"),
        ("pass for 30s", "write `after`"),
        ("404", "not a step"),
        ("pass $-1", "not a step"),
        ([429], "expected text"),
    ],
)
def test_a_faulty_line_says_what_is_wrong(line, message):
    with pytest.raises(InputError, match=message):
        Script({"a": line})


@given(st.lists(st.sampled_from(["pass", "429", "for", "after", "1", "s", "$", "x", "'", ",", ".", " ", "ſ", "٣"])))
def test_any_line_is_a_script_or_an_input_error(pieces):
    with suppress(InputError):
        assert Script("".join(pieces)).reports_cost
