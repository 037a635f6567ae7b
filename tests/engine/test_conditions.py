import pytest
from msgspec.structs import replace

from orchestrator import InputError, Task
from tests.support.growing import PLAN, Answering, listed, statuses

KIND = Task("kind", prompt="Which?")
REFUND = Task("refund", needs=["kind"], when="{{ needs.kind == 'refund' }}", prompt="refund")
ANSWER = Task("answer", needs=["kind"], when="{{ needs.kind != 'refund' }}", prompt="answer")
SEND = Task("send", needs=["refund", "answer"], prompt="{{ needs.refund }}{{ needs.answer }}")
BRANCHES = [KIND, REFUND, ANSWER, SEND]


@pytest.mark.parametrize("reply", ["refund", "refund\n", " Refund.\r\n", "**REFUND**", '"refund"'])
async def test_one_branch_runs_and_the_join_runs_with_it(reply):
    harness = Answering({"kind": reply})
    run = await harness.run(BRANCHES)
    assert (run.status, harness.called) == ("succeeded", ["kind", "refund", "send"])
    assert (run.tasks["answer"].status, run.tasks["send"].output) == ("skipped", "<<refund>>")
    assert run.tasks["answer"].reason == f"its `when` is false; kind said {reply.strip()!r}"
    harness.assert_stored(run)


@pytest.mark.parametrize(
    ("prompt", "sent"),
    [
        ("{{ needs.answer or needs.refund }}", "<refund>"),
        ("{{ needs.answer | default('none') }}", "none"),
        ("{{ needs.answer is defined }} {{ needs.answer is none }} {{ 'answer' in needs }}", "false true false"),
        ("{% for name, reply in needs.items() %}{{ name }}{% endfor %}", "refund"),
        ("{{ needs }}", '{"refund": "<refund>"}'),
        ("[{{ (needs.answer | fromjson).text }}{{ needs.answer | trim }}]", "[]"),
    ],
)
async def test_a_branch_that_did_not_run_is_undefined_and_prints_as_nothing(prompt, sent):
    harness = Answering({"kind": "refund"})
    await harness.run([KIND, REFUND, ANSWER, replace(SEND, prompt=prompt)])
    assert harness.prompts["send"] == sent


async def test_a_skip_goes_down_its_branch_as_far_as_the_join():
    harness = Answering({"kind": "question"})
    pay, letters = Task("pay", needs=["refund"]), Task("letters", needs=["pay"], for_each=[1, 2])
    tasks = [KIND, REFUND, ANSWER, pay, letters, Task("post", follows="letters"), Task("end", needs=["post", "answer"])]
    run = await harness.run([*tasks, Task("tidy", after=["refund"])])
    assert (run.status, sorted(harness.called)) == ("succeeded", ["answer", "end", "kind", "tidy"])
    assert [run.tasks[name].reason for name in ("pay", "post")] == [
        "needs refund (skipped)",
        "follows letters (skipped)",
    ]


async def test_a_branch_that_failed_is_not_one_that_did_not_run():
    harness = Answering({"kind": "refund", "refund": "VERDICT: FLAG"})
    pay, end = Task("pay", needs=["refund"]), Task("end", needs=["pay", "kind", "answer"])
    run = await harness.run([*BRANCHES, pay, end])
    assert (run.status, set(harness.called)) == ("failed", {"kind", "refund"})


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        *((reply, "succeeded") for reply in ("True", "yes\n", "**Yes**, it is.", "1")),
        *((reply, "skipped") for reply in ("False", "no", "No.\nIt is fine.", "none", "0")),
        *((reply, "failed") for reply in ("Maybe", "No doubt it is.", "yes/no")),
    ],
)
@pytest.mark.parametrize("when", ["{{ needs.kind }}", "{% if true %}{{ needs.kind }}{% endif %}\n"])
async def test_text_is_true_false_or_a_failure_that_says_so(reply, status, when):
    harness = Answering({"kind": reply})
    run = await harness.run([KIND, replace(REFUND, when=when)])
    unclear = status == "failed"
    assert (run.tasks["refund"].status, run.status == "failed") == ("skipped" if unclear else status, unclear)
    assert ("neither yes nor no" in (run.tasks["kind"].reason or "")) == unclear


async def test_a_condition_that_fails_fails_fast():
    harness = Answering({"kind": "Maybe"}, fail_fast=True, concurrency=1)
    await harness.run([KIND, replace(REFUND, when="{{ needs.kind ~ ' is it' }}"), Task("later", needs=["kind"])])
    assert harness.called == ["kind"]


@pytest.mark.parametrize(
    ("when", "runs"),
    [(False, False), (True, True), ("", False), ("{% if false %}yes{% endif %}", False), ("{{ inputs.tags }}", True)],
)
async def test_a_condition_needs_no_reply(when, runs):
    harness = Answering()
    run = await harness.run([Task("a", when=when), Task("b", when=when, for_each=[1])], inputs={"tags": ["x"]})
    assert (run.status, len(harness.calls), harness.events[0].event) == ("succeeded", 2 * runs, "run started")


async def test_a_reply_without_the_json_that_a_condition_reads_is_a_soft_failure():
    harness = Answering({"kind": ("It is urgent.", {"level": 3}, {"urgent": True})})
    await harness.run([KIND, replace(REFUND, when="{{ (needs.kind | fromjson).urgent }}")])
    assert harness.called == ["kind", "kind", "kind", "refund"]
    assert "there is no 'urgent'" in harness.calls[2].feedback


async def test_a_reply_that_turns_a_batch_off_need_not_be_a_list():
    harness = Answering({"plan": "Nothing."})
    run = await harness.run([PLAN, listed(when="{{ needs.plan != 'nothing' }}")])
    assert (statuses(run), harness.called) == ({"plan": "succeeded", "work": "skipped"}, ["plan"])


async def test_a_batch_is_skipped_with_the_task_that_would_have_made_its_list():
    harness = Answering()
    run = await harness.run([KIND, replace(PLAN, when=False), listed(needs=["kind", "plan"])])
    assert (run.status, run.tasks["work"].status) == ("succeeded", "skipped")


async def test_a_condition_on_the_item_skips_items_and_those_need_not_have_every_field():
    harness = Answering()
    work = Task(
        "work", for_each=[{"on": "no"}, {"on": "yes", "job": "b"}], when="{{ item.on }}", prompt="{{ item.job }}"
    )
    rows = Task("sum", needs=["work"], prompt="{{ needs.work | map(attribute='status') | join(' ') }}")
    run = await harness.run([work, rows])
    assert (run.status, harness.prompts) == ("succeeded", {"work[1]": "b", "sum": "skipped succeeded"})


async def test_an_item_whose_condition_is_nonsense_is_refused_before_the_run():
    with pytest.raises(InputError, match=r"when: for the item at work\[1\], `when` gave 'perhaps'"):
        await Answering().run([Task("work", for_each=["yes", "perhaps"], when="{{ item }}")])


async def test_work_that_a_condition_turns_off_and_on_again_is_paid_for_once():
    harness = Answering()
    tasks = [
        Task("a", when="{{ inputs.on }}"),
        Task("each", when="{{ inputs.on }}", for_each=[1]),
        Task("b", needs=["a"]),
        Task("review", follows="each"),
    ]
    first = await harness.run(tasks, inputs={"on": True})
    called, run = await harness.again(tasks, inputs={"on": False})
    assert (called, statuses(run)) == ([], dict.fromkeys(("a", "each", "b", "review"), "skipped"))
    called, run = await harness.again(tasks, inputs={"on": True})
    assert (called, run.tasks) == ([], first.tasks)


async def test_a_new_answer_takes_the_other_branch_on_resume():
    harness = Answering({"kind": "refund"})
    await harness.run(BRANCHES)
    assert (await harness.again(BRANCHES, retry_failed=True))[0] == []
    harness.replies["kind"] = "question"
    called, run = await harness.again([replace(KIND, prompt="Look again."), *BRANCHES[1:]])
    assert (called, run.tasks["send"].output) == (["answer", "kind", "send"], "<<answer>>")


async def test_a_task_that_is_skipped_asks_for_no_approval():
    run = await Answering({"kind": "question"}).run([KIND, replace(REFUND, approval=True)])
    assert run.status == "succeeded"


@pytest.mark.parametrize(
    ("when", "yes", "no"),
    [
        ("needs.kind | trim == 'refund'", "Refund", "question"),
        ("needs.kind | lower | trim == 'refund'", "**Refund.**", "question"),
        ("needs.kind.strip().upper() in ['REFUND']", "Refund.", "question"),
        ("needs.kind.startswith('refund')", "**Refund**, since it broke", "No refund"),
        ("not needs.kind", "No, it is fine.", "Yes"),
        ("needs.kind and true", "yes", "False"),
        ("(needs.kind | fromjson).kind == 'refund'", '{"kind": "Refund"}', '{"kind": "question"}'),
        ("'urgent' in (needs.kind | fromjson).tags", '{"tags": ["Urgent"]}', '{"tags": ["not urgent"]}'),
        ("needs.kind | int > 5", "**8**", "3 out of 10"),
        ("needs.kind | int(9) > 5", "high", "Score: 2"),
        ("needs.kind | float >= 0.5", "**Score:** 0.9", ".4"),
        ("needs.kind > 5", "8/10", "-8"),
        ("5 < needs.kind", "10", "5."),
        ("needs.kind >= '2026-01-01'", "2026-03-01", "2025-12-31"),
    ],
)
async def test_a_reply_is_read_as_a_person_would_however_the_condition_is_written(when, yes, no):
    for reply, status in ((yes, "succeeded"), (no, "skipped")):
        run = await Answering({"kind": reply}).run([KIND, replace(REFUND, when=f"{{{{ {when} }}}}")])
        assert run.tasks["refund"].status == status


@pytest.mark.parametrize("when", ["{{ needs.kind | int > 5 }}", "{{ needs['kind'] > 5 }}"])
@pytest.mark.parametrize("reply", ["Quite high", "Between 6 and 8", "1,200"])
async def test_a_reply_that_is_no_number_is_its_writers_soft_failure_and_never_zero(when, reply):
    run = await Answering({"kind": reply}).run([replace(KIND, ladder=["a", "b"]), replace(REFUND, when=when)])
    kind = run.tasks["kind"]
    assert (kind.status, kind.attempts[0].reason) == ("exhausted", f"{reply!r} is not a number.")
    assert "Reply with only a number" in kind.attempts[1].feedback


async def test_the_blank_lines_of_a_reply_are_no_items():
    work = Task("work", needs=["kind"], for_each="{{ needs.kind.splitlines() }}", prompt="{{ item }}")
    run = await Answering({"kind": "a\n\n \nb"}).run([KIND, work])
    assert [result.item for result in run.batch("work")] == ["a", "b"]


async def test_a_reply_that_lacks_the_field_items_is_told_so():
    work = Task("work", needs=["kind"], for_each="{{ (needs.kind | fromjson).items }}", prompt="{{ item }}")
    run = await Answering({"kind": '{"steps": [1]}'}).run([KIND, work])
    assert "no value named 'items'" in run.tasks["kind"].reason
