import pytest

from orchestrator import InputError, Reply, Task
from orchestrator.journal.store import Journal
from orchestrator.testing import Harness
from tests.support.results import without_items


def harness_for(script="pass", **options):
    return Harness(script, {}, escalate=True, **options)


async def redone(harness, tasks, **how):
    before = len(harness.calls)
    run = await harness.resume(tasks, **how)
    with Journal(harness.journal) as journal:
        stored = journal.read(run.run)
    assert (stored.tasks, stored.status, stored.cost_usd) == (without_items(run), run.status, run.cost_usd)
    return [call.task for call in harness.calls[before:]], run


async def test_resume_goes_on_mid_ladder_with_the_feedback_and_the_spend():
    harness = harness_for({"haiku": "flag 'too vague' $1", "sonnet": "hang, pass $2"})
    harness.at(5, harness.crash)
    assert (await harness.run([Task("a")])).status == "interrupted"
    _, run = await redone(harness, [Task("a")])
    assert [(call.attempt, call.model) for call in harness.calls] == [(0, "haiku"), (1, "sonnet"), (1, "sonnet")]
    assert "too vague" in harness.calls[-1].feedback
    assert run.cost_usd == 3


async def test_a_reply_is_on_disk_before_its_check_starts():
    harness = harness_for()

    def check(text):
        with Journal(harness.journal) as journal:
            return journal.read().tasks["a"].attempts[0].reply == text

    assert (await harness.run([Task("a", checks=[check])])).tasks["a"].attempts[0].outcome == "success"


async def test_only_changed_tasks_and_their_dependants_are_redone():
    def tasks(prompt, timeout):
        return [Task("a", prompt=prompt), Task("b", needs=["a"]), Task("c", needs=["b"]), Task("d", timeout=timeout)]

    harness = harness_for()
    await harness.run(tasks("one", 10))
    calls, _ = await redone(harness, [*tasks("two", 99), Task("e")])
    assert sorted(calls) == ["a", "b", "c", "e"]
    said = {event.task: event.redo for event in harness.heard("task started") if event.redo}
    assert said == {"a": "changed", "b": "dependency", "c": "dependency", "e": "new"}
    assert (await redone(harness, [*tasks("two", 99), Task("e")]))[0] == []


async def test_a_changed_input_redoes_only_the_tasks_that_use_it():
    harness, tasks = harness_for(), [Task("a", prompt="{{ inputs.alpha }}"), Task("b", prompt="{{ inputs.beta }}")]
    await harness.run(tasks, inputs={"alpha": 1, "beta": 2})
    assert (await redone(harness, tasks, inputs={"alpha": 1, "beta": 3}))[0] == ["b"]


async def test_items_that_only_moved_are_not_paid_for_again():
    def tasks(*items):
        return [Task("each", prompt="{{ item }}", for_each=items), Task("sum", needs=["each"])]

    harness = harness_for()
    await harness.run(tasks("a", "b", "b", "c", "d"))
    calls, run = await redone(harness, tasks("new", "a", "b", "b"))
    assert calls == ["each[0]", "sum"]
    assert [task.attempts[0].prompt for task in run.tasks.values()] == ["new", "a", "b", "b", ""]


async def test_a_dependant_of_redone_work_is_not_shown_as_done_meanwhile():
    harness = harness_for({"a": "pass, person"})
    await harness.run([Task("a"), Task("b", needs=["a"])])
    _, run = await redone(harness, [Task("a", prompt="changed"), Task("b", needs=["a"])])
    assert run.tasks["b"].status == "pending"


async def test_retry_failed_gives_a_fresh_start_and_keeps_the_rest():
    harness = harness_for({"a": "flag x3, pass", "each[1]": "crash, pass"})
    tasks = [
        Task("a"),
        Task("b", needs=["a"]),
        Task("each", for_each=[1, 2]),
        Task("sum", needs=["each"], allow_failures=True),
    ]
    await harness.run(tasks)
    assert (await redone(harness, tasks))[0] == []
    calls, run = await redone(harness, tasks, retry_failed=True)
    assert (sorted(calls), run.status, harness.models("a")[-1]) == (["a", "b", "each[1]", "sum"], "succeeded", "haiku")


async def test_a_resume_that_stops_at_once_still_reports_what_was_finished():
    harness = harness_for({"t0": "person, hang"}, concurrency=1)
    tasks = [Task(f"t{number}") for number in range(5)]
    await harness.run(tasks)
    harness.approve("t0")
    harness.at(5, harness.stop, now=True)
    assert (await redone(harness, tasks))[1].counts == {"succeeded": 4, "pending": 1}


async def test_one_approval_answers_one_question():
    harness = harness_for("person")
    await harness.run([Task("a")])
    harness.approve("a")
    with pytest.raises(InputError, match="not waiting"):
        harness.approve("a")
    calls, run = await redone(harness, [Task("a")])
    assert (calls, run.status) == (["a"], "paused")


async def test_granting_a_denied_tool_lifts_the_pause_and_redoes_nothing_else():
    def tasks(*allow):
        return [Task(name, allow=allow, checks=[lambda text: text != "denied"]) for name in ("a", "b")]

    harness = harness_for({"a": [Reply("denied", denied=("npm test",))] * 2 + [Reply("ok")]})
    await harness.run(tasks("ls"))
    assert (await redone(harness, tasks("ls")))[0] == []
    calls, run = await redone(harness, tasks("ls", "npm"))
    assert (calls, run.status, harness.models("a"), run.tasks["a"].question) == (
        ["a"],
        "succeeded",
        ["haiku", "sonnet", "sonnet"],
        None,
    )


async def test_a_word_in_a_prompt_is_not_a_use_of_the_input_or_agent_of_that_name():
    tasks = [Task("a", prompt="Check these inputs for style, then review {{ inputs['topic'] }}"), Task("b", "review")]
    first = harness_for(agents={"review": {"prompt": "one"}})
    await first.run(tasks, inputs={"topic": 1, "style": 1})
    second = harness_for(agents={"review": {"prompt": "two"}}, journal=first.journal)
    assert (await redone(second, tasks, inputs={"topic": 1, "style": 2}))[0] == ["b"]


async def test_unusual_items_and_checks_with_state_are_recognised_on_resume():
    class Counting:
        calls = 0

        def __call__(self, text):
            self.calls += 1
            return True

    harness, tasks = harness_for(), [Task("each", for_each=[2**70, "\ud800", {1: 2}, {"b", "a"}], checks=[Counting()])]
    assert (await harness.run(tasks)).status == "succeeded"
    assert (await redone(harness, tasks))[0] == []


async def test_a_skipped_task_runs_once_failures_are_allowed():
    def tasks(**more):
        return [
            Task("each", for_each=[1, 2]),
            Task("sum", needs=["each"], for_each=[1], **more),
            Task("end", needs=["sum"]),
        ]

    harness = harness_for({"each[1]": "crash"})
    await harness.run(tasks())
    assert (await redone(harness, tasks(allow_failures=True)))[0] == ["sum[0]", "end"]


async def test_a_task_that_becomes_a_batch_is_shown_as_one():
    harness = harness_for()
    await harness.run([Task("a")])
    assert list((await redone(harness, [Task("a", for_each=[1, 2])]))[1].tasks) == ["a[0]", "a[1]"]
