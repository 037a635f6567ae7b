"""A reply that a condition can read as neither yes nor no is its writer's soft failure."""

import pytest

from orchestrator import Task
from tests.support.growing import Answering, statuses


def tasks(when):
    return [Task("s"), Task("then", needs=["s"], when=when)]


@pytest.mark.parametrize(
    ("when", "replies"),
    [
        ("{{ needs.s }}", ("maybe", "Yes.")),
        ("{{ needs.s | trim | lower }}", ("It depends", "YES")),
        ("{% if true %}{{ needs.s }}{% endif %}", ("maybe", "yes")),
        ("{{ not needs.s }}", ("maybe", "No.")),
        ("{{ needs.s and true }}", ("I would not approve this", "yes")),
        ("{{ 'yes' if needs.s else 'no' }}", ("maybe", "yes")),
        ("{% if needs.s %}yes{% endif %}", ("maybe", "yes")),
        ("{{ not (needs.s | fromjson).ok }}", ({"ok": "partly"}, {"ok": "no"})),
        ("{{ (needs.s | fromjson).urgent }}", ({"urgent": "maybe"}, {"urgent": True})),
    ],
)
async def test_the_writer_goes_up_a_rung(when, replies):
    harness = Answering({"s": replies})
    run = await harness.run(tasks(when))
    assert (run.status, harness.called) == ("succeeded", ["s", "s", "then"])
    assert "neither yes nor no" in harness.calls[1].feedback
    assert "Compare it" not in harness.calls[1].feedback


async def test_only_the_item_that_is_unclear_goes_up():
    harness = Answering({"s[0]": "no", "s[1]": ("maybe", "yes")})
    await harness.run([Task("s", for_each=[1, 2]), Task("then", follows="s", when="{{ needs.s }}")])
    assert sorted(harness.called) == ["s[0]", "s[1]", "s[1]", "then[1]"]


@pytest.mark.parametrize(
    ("when", "reply"),
    [
        ("{{ needs.s ~ ' == refund' }}", "refund"),
        ("{{ 'go' if needs.s == 'go' else 'stop' }}", "go"),
        ("{{ needs.s + 1 }}", "yes"),
        ("{{ needs.s and not 'perhaps' }}", "yes"),
        ("{{ 'go' if (needs.s | fromjson).kind == 'go' else 'stop' }}", {"kind": "go"}),
    ],
)
async def test_no_larger_model_is_paid_for_a_fault_of_the_condition(when, reply):
    harness = Answering({"s": reply})
    assert (statuses(await harness.run(tasks(when))), harness.called) == ({"s": "succeeded", "then": "failed"}, ["s"])
