"""`start` and its handle, and the rest of what the command line can do with a run."""

import asyncio
import csv
import json
from pathlib import Path

import anyio
import pytest

from orchestrator import InputError, Orchestrator, Reply, Task, TaskResult
from orchestrator.engine import feed
from orchestrator.journal import index
from orchestrator.journal.store import Journal
from orchestrator.testing import Harness
from tests.support.programs import orchestrate


async def echo(call):
    await anyio.sleep(0)
    return Reply(call.prompt or "ok", cost_usd=0.01)


def batch(items):
    return [Task("each", prompt="{{ item }}", for_each=items)]


async def test_results_come_while_other_tasks_are_still_at_work():
    released = anyio.Event()

    async def backend(call):
        if call.task == "each[0]":
            await released.wait()
        return call.prompt

    async with Orchestrator(backend, {}) as orchestrator:
        handle, seen = orchestrator.start(batch(["slow", "quick"])), []
        async for result in handle.results():
            seen.append((result.name, result.item, result.output))
            released.set()
    assert seen == [("each[1]", "quick", "quick"), ("each[0]", "slow", "slow")]
    assert (await handle).run == handle.run


async def test_a_reader_that_comes_late_gets_every_event():
    handle = Orchestrator(echo, {}).start([Task("a")])
    await handle
    events = [(event.run, event.event) async for event in handle.events()]
    assert (events[0], events[-1]) == ((handle.run, "run started"), (handle.run, "run finished"))


@pytest.mark.parametrize("stream", ["events", "results"])
async def test_a_reader_can_take_its_time_to_answer_a_question(stream):
    async def backend(call):
        return call.feedback or "Which?\nVERDICT: NEEDS_HUMAN"

    handle = Orchestrator(backend, {}).start([Task("a")])
    async for news in getattr(handle, stream)():
        if getattr(news, "question", None):
            await anyio.sleep(0.01)
            assert handle.approve("a", "The blue one.")
    assert "The blue one." in (await handle).tasks["a"].output


async def test_a_question_that_the_reader_leaves_unanswered_pauses_the_run():
    handle = Orchestrator(echo, {}).start([Task("a", approval=True)])
    results = handle.results()
    assert (await anext(results)).status == "paused"
    assert (await handle).status == "paused"
    await results.aclose()


async def test_stopping_one_run_leaves_the_others_and_works_before_it_starts():
    orchestrator = Orchestrator(echo, {})
    stopped, other = orchestrator.start(batch(range(5))), orchestrator.start(batch(range(5)))
    stopped.stop()
    assert ((await stopped).counts, (await other).counts) == ({"pending": 5}, {"succeeded": 5})


async def test_an_exception_in_the_block_stops_the_runs_and_is_raised_as_it_is():
    with pytest.raises(KeyError):
        async with Orchestrator(lambda call: anyio.sleep_forever(), {}) as orchestrator:
            handle = orchestrator.start([Task("a")])
            await anyio.sleep(0.01)
            raise KeyError
    assert (await handle).status == "paused"
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_giving_up_on_a_handle_does_not_stop_its_run():
    released = anyio.Event()

    async def backend(call):
        await released.wait()
        return "ok"

    handle = Orchestrator(backend, {}).start([Task("a")])
    with anyio.move_on_after(0.01):
        await handle
    released.set()
    assert (await handle).status == "succeeded"


async def test_a_run_that_cannot_start_raises_at_once_or_in_its_reader():
    with pytest.raises(InputError, match="no task 'b'"):
        Orchestrator(echo, {}).start([Task("a", needs=["b"])])
    with pytest.raises(InputError, match=r"\.jsonl or \.csv"):
        async for _ in Orchestrator(echo, {}).start([Task("a")], out="o.txt").results():
            pass
    with pytest.raises(TypeError, match="Did you mean 'budget_usd'"):
        Orchestrator(echo, {}).start([Task("a")], budget=1)
    with pytest.raises(InputError, match="never awaited"):
        Orchestrator(echo, {}, subscribers=[echo]).start([Task("a")])


async def test_a_run_that_keeps_nothing_waits_for_its_reader(monkeypatch):
    monkeypatch.setattr(feed, "_MOST_UNREAD", 50)
    taken, lead, items = [], [], []

    def rows():
        for number in range(2000):
            taken.append(number)
            yield number

    handle = Orchestrator(echo, {}, concurrency=4).start(batch(rows()), keep=False)
    await anyio.sleep(0.01)
    async for result in handle.results():
        items.append(result.item)
        lead.append(len(taken) - len(items))
        await anyio.sleep(0)
    run = await handle
    assert (sorted(items), run.tasks, run.counts) == (list(range(2000)), {}, {"succeeded": 2000})
    assert max(lead) < 50
    with pytest.raises(InputError, match="keeps nothing"):
        await anext(handle.results())


@pytest.mark.parametrize("leave", ["break", "never read"])
async def test_it_goes_on_when_its_reader_leaves(monkeypatch, leave):
    monkeypatch.setattr(feed, "_MOST_UNREAD", 50)
    async with Orchestrator(echo, {}) as orchestrator:
        handle = orchestrator.start(batch(range(500)), keep=False)
        if leave == "break":
            async for _ in handle.results():
                break
    assert (await handle).counts == {"succeeded": 500}


async def test_results_are_read_only_and_hold_none_of_the_loops_state():
    result = (await Orchestrator(echo, {}).run([Task("a", checks=[{"matches": "ok"}])])).tasks["a"]
    assert isinstance(result, TaskResult)
    assert (result.attempts[0].checks[0].check, result.attempts[0].checks[0].passed) == ("matches ok", True)
    for change in (
        lambda: setattr(result, "status", "failed"),
        lambda: setattr(result.attempts[0], "reply", ""),
        lambda: result.refusals,
    ):
        with pytest.raises(AttributeError):
            change()


async def test_a_trial_with_a_limit_and_a_file_of_results_goes_on_without_the_limit():
    orchestrator = Orchestrator(echo, {}, journal="j.db")
    assert (await orchestrator.run(batch(["abc", "b", "c"]), limit=1, out="o.csv")).counts == {"succeeded": 1}
    await orchestrator.resume(batch(["abc", "b", "c"]), no_limit=True)
    assert [row["output"] for row in csv.DictReader(Path("o.csv").read_text().splitlines())] == ["abc", "b", "c"]
    assert orchestrator.spent_usd == 0.03


async def test_a_dry_run_is_the_commands():
    Path("w.yaml").write_text("backend: {type: command, argv: [cat]}\ntasks: {a: {ladder: [s, l], for_each: [1, 2]}}")
    view = Orchestrator().dry_run("w.yaml")
    assert (view["max_calls"], view) == (4, json.loads(orchestrate("run", "w.yaml", "--dry-run", "--json").stdout))


async def test_exploring_tries_a_sample_on_every_rung():
    async def backend(call):
        return Reply(call.model, cost_usd=0.01)

    tasks = [Task("each", for_each=range(30), ladder=["small", "large"], checks=[lambda reply: reply == "large"])]
    explored = await Orchestrator(backend, {}, logger=False).explore(tasks, 5, out="table.csv")
    assert sorted((row.model, row.passed) for row in explored.rows) == [("large", 1)] * 5 + [("small", 0)] * 5
    assert (explored.run.cost_usd, len(Path("table.csv").read_text().splitlines())) == (0.1, 11)


async def test_python_steers_and_resumes_a_run_that_the_command_line_started():
    Path("w.yaml").write_text("backend: {type: command, argv: [cat]}\ntasks: {a: {prompt: hi, approval: true}}")
    assert orchestrate("run", "w.yaml").returncode == 3
    orchestrator = Orchestrator(journal=".orchestrator/journal.db")
    await Orchestrator(echo, {}, journal=orchestrator.journal).run([Task("another job")])
    assert not orchestrator.approve("a")
    with Journal(orchestrator.journal) as journal:
        first = journal.runs()[-1].run
    assert (await orchestrator.resume(run=first)).tasks["a"].output == "hi"


@pytest.mark.parametrize("spill", [1, 3])
async def test_a_resume_from_disk_does_what_one_from_memory_does(monkeypatch, spill):
    def tasks(items, prompt="sum"):
        return [
            *batch(items),
            Task("sum", prompt=prompt, needs=["each"], allow_failures=True),
            Task("z", needs=["sum"]),
        ]

    async def story():
        harness = Harness({"each[2]": "crash, pass", "each[4]": "person, pass"}, {}, concurrency=1)
        await harness.run(tasks(range(9)))
        harness.approve("each[4]")
        runs = [await harness.resume(tasks(range(9)))]
        runs.append(await harness.resume(tasks([20, *range(9)], "changed"), retry_failed=True))
        runs.append(await harness.resume(tasks(range(9))))
        harness.at(harness.now, harness.stop)
        runs.append(await harness.resume(tasks(range(10))))
        with Journal(harness.journal) as journal:
            runs.append(journal.read())
        starts = [(event.task, event.digest, event.redo) for event in harness.heard("task started")]
        return [call.task for call in harness.calls], starts, [(run.tasks, run.counts) for run in runs]

    in_memory = await story()
    monkeypatch.setattr(index, "_BATCH", spill)
    assert await story() == in_memory


@pytest.mark.parametrize(("tasks", "keep"), [(batch(range(50)), False), ([Task("a", approval=True)], True)])
async def test_a_reader_that_fails_does_not_hold_the_run(monkeypatch, tasks, keep):
    monkeypatch.setattr(feed, "_MOST_UNREAD", 10)
    handle = Orchestrator(echo, {}).start(tasks, keep=keep)

    async def read():
        results = handle.results()
        async for _ in results:
            raise ValueError

    reader = asyncio.create_task(read())
    run = await asyncio.wait_for(handle, 30)
    assert (run.status, type(reader.exception())) == ("paused" if keep else "succeeded", ValueError)


async def test_a_reader_may_break_off_and_wait_for_the_run_through_another_task(monkeypatch):
    monkeypatch.setattr(feed, "_MOST_UNREAD", 10)
    handle = Orchestrator(echo, {}).start(batch(range(50)), keep=False)
    results = handle.results()
    await anext(results)
    with anyio.fail_after(30):
        assert (await asyncio.gather(handle))[0].counts == {"succeeded": 50}


async def test_a_reader_of_a_run_that_was_cancelled_before_it_began_is_told():
    handle = Orchestrator(echo, {}).start(batch([1]))
    handle.task.cancel()
    with anyio.fail_after(30), pytest.raises(asyncio.CancelledError):
        await anext(handle.results())


async def test_an_answer_to_a_run_that_is_ending_says_that_it_needs_a_resume():
    released = anyio.Event()

    async def backend(call):
        if call.task == "slow":
            await released.wait()
        return "ok"

    orchestrator, tasks = Orchestrator(backend, {}, journal="j.db"), [Task("slow"), Task("ask", approval=True)]
    handle = orchestrator.start(tasks)
    async for result in handle.results():
        if result.question:
            handle.stop()
            assert handle.approve("ask") is False
            released.set()
    assert (await orchestrator.resume(tasks)).status == "succeeded"
