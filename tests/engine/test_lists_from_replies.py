import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from orchestrator import InputError, Task
from orchestrator.testing import Harness
from tests.support.growing import PLAN, Answering, listed, statuses

SUM = Task("sum", needs=["work"], prompt="{{ needs.work | map(attribute='output') | join(' ') }}")
AGENTS = {"coder": {"tier": "light"}, "writer": {"tier": "standard"}, "judge": {"tier": "heavy"}}
CHOOSING = listed(prompt="Do {{ item.job }}", agent="{{ item.agent }}")


@pytest.mark.parametrize(
    "reply",
    [
        '["a", "b"]',
        '```json\n["a", "b"]\n```',
        'Here is the plan [draft 1]:\n\n```\n["a",\r\n "b"]\n```\nShall I go on?',
        'The subtasks are ["a", "b"], in that order.',
        '<think>["x"]</think>["a", "b"]\nVERDICT: PASS',
    ],
)
@pytest.mark.parametrize("source", ["{{ needs.plan | fromjson }}", "{{ needs.plan }}"])
async def test_a_list_fans_out_and_is_summed_up_whatever_is_round_it(reply, source):
    harness = Answering({"plan": reply})
    run = await harness.run([PLAN, listed(for_each=source), SUM])
    assert harness.called == ["plan", "work[0]", "work[1]", "sum"]
    assert run.tasks["sum"].output == "<<Do a> <Do b>>"
    assert (run.status, run.tasks["plan"].verified) == ("succeeded", False)
    harness.assert_stored(run)


@pytest.mark.parametrize(
    ("source", "reply", "items"),
    [
        ("{{ (needs.plan | fromjson).steps }}", {"steps": ["a"], "why": "x"}, ["a"]),
        ("{{ needs.plan.splitlines() }}", "a\nb", ["a", "b"]),
        ("{{ needs.plan | fromjson | selectattr('on') | map(attribute='n') }}", [{"n": 1, "on": 1}, {"on": 0}], [1]),
        ("{{ needs.plan | fromjson }}", "Look at rows [3, 4] first", [3, 4]),
        ("{{ needs.plan | fromjson }}", '["\\ud800"]', ["?"]),
    ],
)
async def test_the_template_can_pick_the_list_out_of_the_reply(source, reply, items):
    harness = Answering({"plan": reply})
    await harness.run([PLAN, listed(for_each=source)])
    assert [call.item for call in harness.calls[1:]] == items


@pytest.mark.parametrize(
    ("bad", "said"),
    [
        ("First do a, then b.", "is not JSON"),
        ({"job": "a"}, "it is an object"),
        ("7", "it is a single value"),
        ('[{"job": "a"}, {"job": "b"', "never closed"),
        ('[{"job": "a"}]\n\nor\n\n[{"job": "b"}]', "more than one"),
        ([{"job": "a"}, {"task": "b"}], 'item 2 of the list, {"task": "b"}: there is no \'job\''),
        (["a"], "Each item is an object with: job, why."),
        ([{"job": "a"}], "there is no 'why'"),
        ([{"job": "a", "why": "b"}] * 1001, "has 1,001 items, and the most is 1,000"),
    ],
)
async def test_a_list_that_cannot_be_used_is_its_writers_soft_failure_before_any_check_or_item(bad, said):
    harness = Answering({"plan": (bad, [{"job": "a", "why": "b"}])})
    looked_at = []
    plan = replace(PLAN, checks=[lambda text: not looked_at.append(text)])
    review = Task("review", follows="work", prompt="{{ needs.work }} {{ item.why }}")
    run = await harness.run([plan, listed(prompt="{{ item.job }}"), review])
    assert harness.called == ["plan", "plan", "work[0]", "review[0]"]
    assert (harness.calls[1].model, len(looked_at)) == ("sonnet", 1)
    assert said in harness.calls[1].feedback
    assert [attempt.outcome for attempt in run.tasks["plan"].attempts] == ["soft", "success"]


async def test_a_writer_that_never_gives_a_list_is_exhausted_and_nothing_else_is_paid_for():
    harness = Answering({"plan": "I cannot."})
    run = await harness.run([PLAN, listed(), Task("review", follows="work"), SUM])
    assert statuses(run) == {"plan": "exhausted", "work": "skipped", "review": "skipped", "sum": "skipped"}
    assert (run.status, set(harness.called)) == ("failed", {"plan"})


async def test_max_items_moves_the_limit_and_limit_takes_the_first():
    harness = Answering({"plan": list(range(1200))})
    tasks = [PLAN, listed(max_items=1200), Task("review", follows="work")]
    run = await harness.run(tasks, limit=2)
    assert list(run.tasks) == ["plan", "work[0]", "work[1]", "review[0]", "review[1]"]
    called, _ = await harness.again(tasks, limit=3)
    assert called == ["review[2]", "work[2]"]


async def test_an_empty_list_is_a_batch_of_nothing():
    harness = Answering({"plan": []})
    run = await harness.run([PLAN, listed(), Task("review", follows="work"), replace(SUM, needs=["work", "review"])])
    assert statuses(run) == {"plan": "succeeded", "sum": "succeeded"}
    harness.assert_stored(run)


async def test_what_a_reply_says_is_not_rendered_or_taken_for_a_path():
    Path("rows.txt").write_text("secret\n")
    harness = Answering({"plan": ("rows.txt", '"*.txt"', ["{{ 7 * 7 }}", "*.txt"])})
    await harness.run([PLAN, listed(for_each="{{ needs.plan }}")])
    assert [call.prompt for call in harness.calls[3:]] == ["Do {{ 7 * 7 }}", "Do *.txt"]


async def test_a_list_can_be_made_from_the_replies_of_a_whole_batch():
    harness = Answering({"plan[0]": ["a", "b"], "plan[1]": ["c"]})
    flat = "{{ needs.plan | map(attribute='output') | map('fromjson') | sum(start=[]) }}"
    await harness.run([Task("plan", for_each=[1, 2]), listed(for_each=flat)])
    assert [call.item for call in harness.calls[2:]] == ["a", "b", "c"]


async def test_a_list_with_no_one_writer_fails_its_batch_and_says_why():
    harness = Answering({"plan": ["a"], "more": "Nothing."})
    both = listed(needs=["plan", "more"], for_each="{{ (needs.plan | fromjson) + (needs.more | fromjson) }}")
    run = await harness.run([PLAN, Task("more"), both, SUM])
    assert (run.status, run.tasks["work"].status, run.tasks["sum"].status) == ("failed", "failed", "skipped")
    assert "'Nothing.' is not JSON" in run.tasks["work"].reason


async def test_a_budget_pauses_among_the_items_and_the_list_is_not_asked_for_again():
    harness, tasks = Answering({"plan": list("abcd")}, concurrency=1), [PLAN, listed(), SUM]
    run = await harness.run(tasks, budget_usd=3, keep=False)
    assert (run.status, run.cost_usd, run.counts["succeeded"], sum(run.counts.values())) == ("paused", 3, 3, 6)
    called, run = await harness.again(tasks, budget_usd=10)
    assert (called, run.status) == (["sum", "work[2]", "work[3]"], "succeeded")


async def test_the_journal_of_a_crashed_run_has_every_item_of_the_list():
    harness = Answering({"plan": list("abc")}, concurrency=1)
    harness.at(2.5, harness.crash)
    run = await harness.run([PLAN, listed()])
    assert list(statuses(run).values()) == ["succeeded", "succeeded", "pending", "pending"]


async def test_a_new_list_pays_only_for_its_new_items_unless_they_read_the_list():
    harness = Answering({"plan": ["a", "b"]})
    rest = [listed(), listed("sees", "{{ item }} of {{ needs.plan }}"), Task("review", follows="work"), SUM]
    await harness.run([PLAN, *rest])
    called, _ = await harness.again([replace(PLAN, prompt="Again."), *rest])
    assert called == ["plan", "sees[0]", "sees[1]"]
    harness.replies["plan"] = ["c", "b"]
    called, run = await harness.again([replace(PLAN, prompt="Once more."), *rest])
    assert called == ["plan", "review[0]", "sees[0]", "sees[1]", "sum", "work[0]"]
    assert run.tasks["sum"].output == "<<Do c> <Do b>>"


async def test_an_edit_that_the_stored_list_cannot_serve_costs_nothing_and_can_be_taken_back():
    harness = Answering({"plan": [{"job": "a"}]})
    await harness.run([PLAN, listed(prompt="{{ item.job }}")])
    called, run = await harness.again([PLAN, listed(prompt="{{ item.jb }}")])
    assert (called, run.status) == ([], "failed")
    assert "Did you mean 'job'?" in run.tasks["work"].reason
    called, run = await harness.again([PLAN, listed(prompt="{{ item.job }}", max_items=5)])
    assert (called, statuses(run)) == ([], {"plan": "succeeded", "work[0]": "succeeded"})


async def test_match_top_samples_a_list_and_its_followers_get_the_right_replies():
    harness = Answering({"plan": list(range(60))})
    work = listed(ladder=["haiku", "opus"], match_top=0.8)
    run = await harness.run([PLAN, work, Task("review", follows="work", prompt="{{ item }} {{ needs.work }}")])
    assert (run.status, run.matches["work"].items) == ("succeeded", 60)
    assert [run.tasks[f"review[{n}]"].output for n in range(60)] == [f"<{n} <Do {n}>>" for n in range(60)]


async def test_an_item_chooses_its_agent_and_a_change_of_agent_redoes_that_item():
    jobs = [{"job": "a", "agent": "coder"}, {"job": "b", "agent": " Writer"}]
    harness = Answering({"plan": jobs}, agents=AGENTS)
    await harness.run([PLAN, CHOOSING])
    assert [(call.agent, call.model) for call in harness.calls[1:]] == [("coder", "haiku"), ("writer", "sonnet")]
    called, _ = await harness.again([PLAN, replace(CHOOSING, agent="writer")])
    assert called == ["work[0]"]


@pytest.mark.parametrize(
    ("wanted", "keys", "choices"),
    [
        ("nobody", {}, "coder, writer."),
        ("gsd-planner", {}, "coder, writer."),
        ("judge", {}, "coder, writer."),
        ("writer", {"choose_from": ["coder", "gsd-executor"]}, "coder, gsd-executor."),
        ("{{ 'writer' }}", {}, "coder, writer."),
    ],
)
async def test_an_agent_that_the_author_did_not_offer_is_the_writers_soft_failure(wanted, keys, choices):
    harness = Answering({"plan": tuple([{"job": "a", "agent": name}] for name in (wanted, "coder"))}, agents=AGENTS)
    await harness.run([PLAN, replace(CHOOSING, **keys), Task("other", after=["work"], checks=[{"agent": "judge"}])])
    assert [call.agent for call in harness.calls[:3]] == ["default", "default", "coder"]
    assert f"is not an agent that can be chosen. Those are: {choices}" in harness.calls[1].feedback


async def test_a_budget_needs_a_price_for_every_agent_that_can_be_chosen():
    config = {"model_overrides": {"writer": "unheard-of"}}
    harness = Harness(backend="anthropic", config=config, agents=AGENTS, budget_usd=1)
    with pytest.raises(InputError, match=r"a budget cannot be kept.*unheard-of"):
        harness.dry_run([PLAN, CHOOSING])


async def test_a_script_names_the_items_of_a_list():
    harness = Harness({"plan": f"'{json.dumps(['a', 'b'])}'", "work[1]": "flag, pass"}, {}, escalate=True)
    await harness.run([PLAN, listed()])
    assert [(call.task, call.model) for call in harness.calls[-1:]] == [("work[1]", "sonnet")]
