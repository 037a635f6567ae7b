"""`resume(tasks)` goes on with the run that those tasks belong to, among all of a journal's."""

import pytest

from orchestrator import InputError, Task
from orchestrator.testing import Harness


def batch(items, prompt="{{ item }}"):
    return [Task("rows", prompt=prompt, for_each=items)]


def pipeline(last):
    return [Task("fetch"), Task(last, needs=["fetch"])]


JOBS = {
    "other names": ([Task("a"), Task("b")], [Task("c")], {}, {}),
    "a shared task": (pipeline("sum"), pipeline("plot"), {}, {}),
    "another prompt": ([Task("a", prompt="one")], [Task("a", prompt="two")], {}, {}),
    "other items": (batch(range(5)), batch(range(5, 10)), {}, {}),
    "some of the same items": (batch(range(5)), batch([0, 1, 2, 8, 9]), {}, {}),
    "more items": (batch(range(300)), batch(range(301)), {}, {}),
    "other inputs": (batch([1], "{{ inputs.day }}"), batch([1], "{{ inputs.day }}"), {"day": 1}, {"day": 2}),
}


@pytest.mark.parametrize(("first", "second", "first_inputs", "second_inputs"), JOBS.values(), ids=JOBS)
async def test_each_job_goes_on_with_its_own_run(first, second, first_inputs, second_inputs):
    harness = Harness("pass", {})
    jobs = [(first, first_inputs), (second, second_inputs)]
    runs = [(await harness.run(tasks, inputs=inputs)).run for tasks, inputs in jobs]
    paid = len(harness.calls)
    assert [(await harness.resume(tasks, inputs=inputs)).run for tasks, inputs in jobs] == runs
    assert len(harness.calls) == paid


async def test_a_generators_items_are_compared_and_none_is_lost():
    harness = Harness("pass", {})
    first = await harness.run(batch(iter(range(250))))
    await harness.run(batch(iter(range(1000, 1250))))
    run = await harness.resume(batch(iter(range(251))))
    assert (run.run, run.counts, len(harness.calls)) == (first.run, {"succeeded": 251}, 501)


async def test_an_edit_goes_on_with_its_run_and_the_latest_of_equals_wins():
    harness = Harness("pass", {})
    runs = [(await harness.run(pipeline("sum"))).run for _ in range(2)]
    await harness.run([Task("other")])
    assert (await harness.resume([*pipeline("sum"), Task("more")])).run == runs[1]
    assert harness.calls[-1].task == "more"


@pytest.mark.parametrize("tasks", [[Task("b")], pipeline("plot")], ids=["nothing shared", "one task shared"])
async def test_tasks_that_were_never_run_take_over_no_run(tasks):
    harness = Harness("pass", {})
    await harness.run(pipeline("sum"))
    with pytest.raises(InputError, match="has these tasks"):
        await harness.resume(tasks)
    assert len(harness.calls) == 2


async def test_a_run_that_is_named_must_share_a_task():
    harness = Harness("pass", {})
    run = await harness.run([Task("a")])
    with pytest.raises(InputError, match="none of these tasks"):
        await harness.resume([Task("b")], run.run)
