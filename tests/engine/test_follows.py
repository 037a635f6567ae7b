from pathlib import Path

import pytest
from msgspec.structs import replace

from orchestrator import Task
from tests.support.growing import Answering, statuses

WORK = Task("work", for_each=["a", "b", "c"], prompt="{{ item }}")
REVIEW = Task("review", follows="work", prompt="{{ item }}: {{ needs }}")
FIX = Task("fix", follows="review", prompt="{{ needs.work }}")
FLAG = "VERDICT: FLAG"


async def test_an_item_goes_down_the_chain_with_its_own_replies_while_others_are_at_work():
    harness = Answering()
    harness.seconds["work[0]"] = 100
    run = await harness.run([FIX, REVIEW, WORK])
    assert harness.called[-2:] == ["review[0]", "fix[0]"]
    assert (harness.prompts["review[1]"], harness.prompts["fix[2]"]) == ('b: {"work": "<b>"}', "<c>")
    harness.assert_stored(run)


async def test_followers_go_before_new_items_and_a_generator_is_read_no_faster():
    read = []
    harness = Answering(concurrency=1)
    work = replace(WORK, for_each=(read.append(len(harness.calls)) or n for n in range(4)))
    run = await harness.run([work, REVIEW, FIX])
    assert harness.called == [f"{name}[{n}]" for n in range(4) for name in ("work", "review", "fix")]
    assert (read, len(run.tasks)) == ([0, 0, 3, 6], 12)


@pytest.mark.parametrize(("forgiving", "end"), [("", "skipped"), ("work", "succeeded"), ("sum", "succeeded")])
async def test_an_item_that_did_not_succeed_is_not_followed_and_counts_against_the_whole(forgiving, end):
    harness = Answering({"work[1]": FLAG})
    tasks = [WORK, REVIEW, FIX, Task("sum", needs=["fix"])]
    run = await harness.run([replace(task, allow_failures=task.name == forgiving) for task in tasks])
    assert [run.tasks[f"fix[{n}]"].status for n in range(3)] == ["succeeded", "skipped", "succeeded"]
    assert (run.tasks["review[1]"].reason, run.tasks["sum"].status) == ("follows work[1] (exhausted)", end)


async def test_a_condition_on_the_reply_sends_each_item_down_its_own_branch():
    harness = Answering({"work[0]": "OK\n", "work[1]": "bad", "work[2]": "ok"})
    review = replace(REVIEW, when="{{ needs.work != 'ok' }}")
    run = await harness.run([WORK, review, FIX, Task("sum", needs=["fix"])])
    assert (run.status, harness.called[3:]) == ("succeeded", ["review[1]", "fix[1]", "sum"])


async def test_an_item_whose_reply_a_followers_condition_cannot_read_climbs():
    harness = Answering({"work[0]": ("Fine.", {"ok": False})})
    await harness.run([replace(WORK, for_each=["a"]), replace(REVIEW, when="{{ not (needs.work | fromjson).ok }}")])
    assert harness.called == ["work[0]", "work[0]", "review[0]"]


async def test_a_follower_also_waits_for_what_it_needs():
    harness = Answering()
    harness.seconds["guide"] = 50
    review = replace(REVIEW, needs=["guide", "work"], prompt="{{ needs.guide }}{{ needs.work }}")
    await harness.run([WORK, Task("guide", prompt="g"), review, replace(FIX, needs=["work"])])
    assert [harness.prompts[f"review[{n}]"] for n in range(3)] == ["<g><a>", "<g><b>", "<g><c>"]
    assert harness.prompts["fix[1]"] == "<b>"


async def test_a_follower_whose_other_need_failed_is_skipped_whole_with_its_own_followers():
    harness = Answering({"guide": FLAG})
    run = await harness.run([WORK, Task("guide"), replace(REVIEW, needs=["guide"]), FIX])
    assert list(statuses(run).items())[3:] == [("guide", "exhausted"), ("review", "skipped"), ("fix", "skipped")]


async def test_an_item_that_waits_for_a_person_is_followed_once_it_has_its_answer():
    harness = Answering({"work[1]": "Which?\nVERDICT: NEEDS_HUMAN"})
    run = await harness.run([WORK, REVIEW])
    assert [run.tasks[f"review[{n}]"].status for n in range(3)] == ["succeeded", "pending", "succeeded"]
    harness.replies.clear()
    harness.approve("work[1]")
    assert (await harness.again([WORK, REVIEW]))[0] == ["review[1]", "work[1]"]


async def test_resume_redoes_item_by_item():
    harness, rest = Answering({"work[2]": FLAG}), [REVIEW, FIX]
    await harness.run([WORK, *rest])
    harness.replies.clear()
    assert (await harness.again([WORK, *rest], retry_failed=True))[0] == ["fix[2]", "review[2]", "work[2]"]
    moved = replace(WORK, for_each=["new", "a", "c", "a"])
    called, run = await harness.again([moved, *rest])
    assert called == [f"{name}[{n}]" for name in ("fix", "review", "work") for n in (0, 3)]
    assert run.tasks["fix[2]"].output == "<<c>>"
    called, _ = await harness.again([moved, REVIEW, replace(FIX, prompt="Again.")])
    assert called == [f"fix[{n}]" for n in range(4)]


async def test_a_follower_may_spell_a_column_its_own_way_and_adding_it_redoes_nothing():
    Path("rows.csv").write_text("Text,First Name\nhello,Ann\n")
    harness, work = Answering(), Task("work", for_each="rows.csv", prompt="{{ item.text }}")
    await harness.run([work])
    called, _ = await harness.again([work, replace(REVIEW, prompt="{{ item.first_name }} {{ item.Text }}")])
    assert (called, harness.prompts["review[0]"]) == (["review[0]"], "Ann hello")


async def test_a_hopeless_follower_pauses_and_its_leader_goes_on():
    harness = Answering({f"review[{n}]": FLAG for n in range(40)}, concurrency=1)
    run = await harness.run([replace(WORK, for_each=range(40)), REVIEW])
    assert (run.status, run.counts["succeeded"], run.counts["exhausted"]) == ("paused", 40, 20)
