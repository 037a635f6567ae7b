"""The checks `confidence` and `agree`."""

import math

import pytest

from orchestrator import InputError, Orchestrator, Reply, Task
from orchestrator.core.answers import is_same
from orchestrator.testing import Harness

LADDER = ["small", "medium", "large"]


async def play(script, *checks, config={}, **fields):  # noqa: B006
    harness = Harness(script, config)
    run = await harness.run([Task("t", prompt="Which?", ladder=LADDER, checks=checks, **fields)])
    return harness, run.tasks["t"]


@pytest.mark.parametrize("low", [0.89, None, math.nan, 7.0, -1.0])
async def test_a_low_or_missing_confidence_climbs_with_no_feedback_and_verifies_nothing(low):
    script = {"small": [Reply("a", confidence=low)], "medium": [Reply("b", confidence=0.9)]}
    harness, task = await play(script, {"confidence": 0.9})
    assert (task.output, task.verified, task.attempts[0].checks[0].verdict) == ("b", False, "INCONCLUSIVE")
    assert [(call.wants_confidence, call.feedback) for call in harness.calls] == [(True, None)] * 2
    assert task.attempts[1].confidence == 0.9


async def test_each_rung_may_have_its_own_threshold_and_the_others_pass():
    _, task = await play([Reply("a", confidence=0.7)], {"confidence": {"small": 0.9, "medium": 0.8}})
    assert (task.status, task.attempts[-1].model) == ("succeeded", "large")


async def test_falling_short_on_the_last_rung_exhausts_and_the_kill_switch_holds():
    assert len((await play([Reply("a", confidence=0.1)], {"confidence": 0.5}))[1].attempts) == 3
    killed = {"dynamic_routing": {"escalate_on_failure": False}}
    harness, task = await play("'a', 'b'", {"agree": 2}, config=killed)
    assert (task.status, harness.models("t")[-1]) == ("exhausted", "small")


async def test_agree_stops_at_the_first_other_answer_and_pays_for_every_repeat():
    script = {"small": "'a' $0.01, 'b' $0.01", "medium": "'Paris' $0.1, ' paris ' $0.1, 'PARIS' $0.1"}
    harness, task = await play(script, {"agree": 3})
    assert [call.model for call in harness.calls] == ["small"] * 2 + ["medium"] * 3
    assert {(call.message, call.system, call.role) for call in harness.calls} == {("Which?", "", "producer")}
    assert (task.output, task.verified, task.cost_usd) == ("Paris", False, 0.32)


async def test_repeats_are_compared_as_their_json_and_a_real_check_still_verifies():
    script = [Reply('{"a": 1, "b": "X"}'), Reply('Sure:\n```json\n{"b": "x", "a": 1.0}\n```')]
    harness, task = await play(script, {"schema": {}}, {"agree": 2})
    assert (len(harness.calls), task.verified) == (2, True)


async def test_a_repeat_that_was_paid_for_is_not_made_again_on_resume():
    harness = Harness("'a' $0.01, 'a' $0.01, quota, 'a' $0.01", {})
    tasks = [Task("t", ladder=LADDER, checks=[{"agree": 3}])]
    assert (await harness.run(tasks)).status == "paused"
    assert ((await harness.resume(tasks)).cost_usd, len(harness.calls)) == (0.03, 4)


async def test_a_comparison_of_ones_own_decides_and_one_that_raises_agrees_with_nothing():
    _, task = await play("'1.0', '1.04'", {"agree": 2}, compare=lambda a, b: abs(float(a) - float(b)) < 0.1)
    assert task.attempts[-1].model == "small"
    _, task = await play("'x'", {"agree": 2}, compare=lambda a, b: float(a) == float(b))
    assert (task.status, "ValueError" in task.reason) == ("exhausted", True)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("Billing  team\n", "billing team", True),
        ('"Billing"', "billing", True),
        ("3", "3.0", True),
        ("[1, 2]", "[2, 1]", False),
        ('{"ok": true}', '{"ok": 1}', False),
        ("True", "true", True),
        ("007", "7", False),
        ("12345678901234567890", "12345678901234567891", False),
    ],
)
def test_answers_are_compared_as_values(one, other, same):
    assert is_same(Task("t"), one, other) is same


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"checks": [{"confidence": 90}]}, "write 0.9"),
        ({"checks": [{"confidence": math.nan}]}, "confidence"),
        ({"checks": [{"confidence": {"smal": 0.5}}]}, "Did you mean 'small'"),
        ({"checks": [{"agree": 1}]}, "from 2 to"),
        ({"checks": [{"agree": 2}], "check_first": True}, "need a reply"),
        ({"match_top": 95, "for_each": [1]}, "write 0.95"),
        ({"match_top": -0.1, "for_each": [1]}, "match_top"),
        ({"match_top": 0, "for_each": [1]}, "promises nothing"),
        ({"match_top": 0.9}, "no `for_each`"),
        ({"match_top": 0.9, "for_each": [1], "ladder": ["small"]}, "two models"),
        ({"match_top": 0.9, "for_each": [1], "ladder": None}, "two models"),
    ],
)
async def test_what_could_not_work_is_refused_before_any_call(fields, said):
    calls = []
    with pytest.raises(InputError, match=said):
        await Orchestrator(calls.append, {}).run([Task("t", **{"ladder": LADDER, **fields})])
    assert not calls


async def test_a_back_end_that_edits_files_and_a_ladder_that_is_cut_short_are_refused():
    def editor(call):
        raise AssertionError

    task = Task("t", ladder=LADDER, for_each=[1], match_top=0.9)
    with pytest.raises(InputError, match="max_escalations"):
        await Orchestrator(editor, {"dynamic_routing": {"max_escalations": 1}}).run([task])
    editor.edits_files = True
    with pytest.raises(InputError, match="edits files"):
        await Orchestrator(editor, {}).run([task])
