"""`match_top` through the engine."""

import json
from collections import Counter
from functools import partial
from pathlib import Path

import pytest
from msgspec.structs import replace

from orchestrator import AccountError, Orchestrator, Reply, Task
from orchestrator.testing import Harness
from tests.support.answers import COSTS, Labeller, batch, made_up_reply, share


def sampled(run):
    return {name for name, task in run.tasks.items() if "in the sample" in (task.attempts[0].reason or "")}


async def test_the_promise_is_kept_for_less_and_the_summary_is_true():
    backend = Labeller()
    run = await Orchestrator(backend, {}).run([batch()])
    summary = run.matches["label"]
    assert (run.status, share(run) >= 0.9, run.cost_usd < 0.5 * 3000 * COSTS["large"]) == ("succeeded", True, True)
    assert (summary.promised, summary.cost_usd, summary.top_cost_usd) == (0.9, run.cost_usd, 60.0)
    assert summary.answered == Counter(task.attempts[-1].model for task in run.tasks.values())
    assert abs(summary.share_seen - share(run)) < 0.05 and summary.sampled == len(sampled(run))
    assert "at least 90%" in run.notes[0] and "of large alone" in run.notes[1]
    assert {run.tasks[name].attempts[-1].model for name in sampled(run)} == {"large"}
    assert not any(task.verified for task in run.tasks.values())
    assert {(call.feedback, call.wants_confidence == (call.model != "large")) for call in backend.calls} == {
        (None, True)
    }
    assert all([a.attempt for a in task.attempts] == list(range(len(task.attempts))) for task in run.tasks.values())
    assert 1200 < sum(int(name[6:-1]) for name in sampled(run)) / summary.sampled < 1800


async def test_a_rung_that_does_not_pay_is_passed_over():
    def reply(model, item):
        return Reply(str(item), confidence=0.9, cost_usd=0.015) if model == "small" else made_up_reply(model, item)

    backend = Labeller(reply)
    run = await Orchestrator(backend, {}).run([batch()])
    assert (Counter(model for model, _ in backend.paid)["small"] < 150, share(run) >= 0.9) == (True, True)


@pytest.mark.parametrize(
    ("items", "reply", "said", "most_calls"),
    [
        (range(8), made_up_reply, "too small", 0),
        (
            range(3000),
            lambda m, i: Reply(f"An essay by {m} on {i}.", confidence=0.99, cost_usd=COSTS[m]),
            "free text",
            100,
        ),
        (range(3000), lambda m, i: replace(made_up_reply(m, i), cost_usd=0.02), "pay for themselves", 100),
    ],
)
async def test_where_cheap_rungs_cannot_pay_it_soon_goes_to_the_top_and_says_why(items, reply, said, most_calls):
    backend = Labeller(reply)
    run = await Orchestrator(backend, {}).run([batch(items)])
    assert run.matches["label"].answered == {"large": len(items)} and said in run.notes[0]
    assert sum(model != "large" for model, _ in backend.paid) <= most_calls
    assert run.matches["label"].top_cost_usd == pytest.approx(0.02 * len(items))


async def test_an_answer_with_no_confidence_is_kept_only_if_its_rung_gives_none_and_another_agrees():
    def some(sure, draw):
        return float("nan") if draw() < 0.3 else sure

    run = await Orchestrator(Labeller(partial(made_up_reply, confidence=some)), {}, logger=False).run([batch()])
    kept = [task.attempts[-1] for task in run.tasks.values() if task.attempts[-1].model != "large"]
    assert len(kept) > 1000 and None not in {attempt.confidence for attempt in kept}

    blind = Labeller(partial(made_up_reply, confidence=lambda *_: None))
    run = await Orchestrator(blind, {}).run([batch()])
    assert run.matches["label"].answered.keys() == {"medium", "large"} and share(run) >= 0.9
    run = await Orchestrator(blind, {}).run([batch(ladder=["small", "large"])])
    assert "gave no confidence" in run.matches["label"].reason


async def test_other_checks_come_first_and_give_a_higher_rung_no_feedback():
    backend = Labeller()
    run = await Orchestrator(backend, {}).run([batch(checks=[{"matches": "(?i)label [0-68-9]"}])])
    assert run.status == "succeeded" and "label 7" not in {task.output for task in run.tasks.values()}
    assert share(run) >= 0.9 and {call.feedback for call in backend.calls} == {None}


async def test_a_generator_is_sampled_too_and_results_and_dependants_get_input_order():
    seen = []
    orchestrator = Orchestrator(Labeller(), {}, backends={"own": lambda call: seen.append(call.prompt) or "ok"})
    after = Task("sum", prompt="{{ needs.label | map(attribute='item') | list }}", needs=["label"], backend="own")
    run = await orchestrator.run([batch(item for item in range(1500)), after], out="out.jsonl", keep=False)
    rows = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    assert [row["item"] for row in rows] == json.loads(seen[0]) == list(range(1500))
    assert Counter(row["model"] for row in rows) == run.matches["label"].answered
    assert (list(run.tasks), run.matches["label"].answered["small"] > 300) == (["sum"], True)


@pytest.mark.parametrize("every", [7, 131, 900])
async def test_resume_keeps_the_sample_and_the_thresholds_and_repeats_no_call(every):
    items = [item % 400 for item in range(700)]
    whole = await Orchestrator(undisturbed := Labeller(), {}).run([batch(items)])

    def reply(model, item):
        if len(backend.calls) % every == 0 and len(backend.calls) < 40 * every:
            backend.calls.pop()
            backend.calls.append(None)
            raise AccountError("no quota")
        return made_up_reply(model, item)

    backend = Labeller(reply)
    orchestrator = Orchestrator(backend, {}, journal="j.db", logger=False)
    run = await orchestrator.run([batch(items)])
    while run.status == "paused":
        run = await orchestrator.resume([batch(items)])
    backend.calls = list(filter(None, backend.calls))
    assert sorted(backend.paid) == sorted(undisturbed.paid)
    assert {name: task.output for name, task in run.tasks.items()} == {n: t.output for n, t in whole.tasks.items()}
    assert run.matches == whole.matches == (await orchestrator.resume([batch(items)])).matches


async def test_a_budget_pauses_the_sample_and_a_larger_one_goes_on():
    orchestrator = Orchestrator(backend := Labeller(), {}, journal="j.db", logger=False)
    run = await orchestrator.run([batch()], budget_usd=1)
    assert (run.status, run.cost_usd <= 1, "not complete" in run.notes[0]) == ("paused", True, True)
    stuck = await orchestrator.resume([batch()], budget_usd=0.5)
    assert stuck.counts["succeeded"] == run.counts["succeeded"]
    run = await orchestrator.resume([batch()], budget_usd=100)
    assert (share(run) >= 0.9, len(set(backend.paid))) == (True, len(backend.paid))


async def test_more_items_get_a_sample_of_their_own_and_finished_ones_stand():
    orchestrator = Orchestrator(backend := Labeller(), {}, journal="j.db")
    await orchestrator.run([batch()], limit=500)
    run = await orchestrator.resume([batch()], no_limit=True)
    assert (share(run) >= 0.9, len(set(backend.paid)), run.cost_usd < 36) == (True, len(backend.paid), True)
    assert (run.matches["label"].items, run.matches["label"].cost_usd) == (3000, run.cost_usd)
    run = await orchestrator.resume([batch(range(-3, 3000))])
    assert (run.counts, len(set(backend.paid))) == ({"succeeded": 3003}, len(backend.paid))


async def test_a_sampled_item_that_failed_is_redone_on_the_last_rung():
    broken = {True}
    backend = Labeller(lambda model, item: 1 / 0 if broken and item % 50 == 0 else made_up_reply(model, item))
    orchestrator = Orchestrator(backend, {}, journal="j.db", logger=False)
    first = await orchestrator.run([batch()])
    broken.clear()
    run = await orchestrator.resume([batch()], retry_failed=True)
    assert (first.counts["failed"], run.status, share(run) >= 0.9) == (60, "succeeded", True)
    assert run.matches["label"].share_seen == first.matches["label"].share_seen


async def test_the_kill_switch_pauses_the_batch_with_no_further_climb():
    killed = {"dynamic_routing": {"escalate_on_failure": False}}
    run = await Orchestrator(backend := Labeller(), killed, journal="k.db").run([batch()])
    assert (run.status, backend.calls, "kill-switch" in run.reason) == ("paused", [], True)
    assert share(await Orchestrator(backend, {}, journal="k.db").resume([batch()])) >= 0.9

    harness = Harness([Reply("a", confidence=0.9)], {}, concurrency=1)
    harness.on("attempt finished", harness.kill_switch)
    run = await harness.run([batch()])
    assert (run.status, run.counts["pending"] > 2990, "large" in {c.model for c in harness.calls}) == (
        "paused",
        True,
        False,
    )


def test_a_dry_run_gives_the_worst_case():
    view = Orchestrator(Labeller(), {}).dry_run([batch(checks=[{"agree": 2}])])
    assert (view["max_calls"], view["tasks"]["label"]["match_top"]) == (3000 * 3 * 2, 0.9)
