"""`match_top` with models that fail, prices that are missing or odd, and items that change."""

from collections import Counter

import pytest
from msgspec.structs import replace

from orchestrator import Orchestrator, Reply
from tests.support.answers import COSTS, Labeller, batch, made_up_reply, share
from tests.support.sizes import slow

pytestmark = slow


async def run_with(reply, **fields):
    backend = Labeller(reply)
    return await Orchestrator(backend, {}, logger=False).run([batch(**fields)]), Counter(m for m, _ in backend.paid)


def failing(models, every):
    return lambda model, item: 1 / 0 if model in models and item % every == 0 else made_up_reply(model, item)


def priced(**costs):
    return lambda model, item: replace(made_up_reply(model, item), cost_usd={**COSTS, **costs}[model])


@pytest.mark.parametrize("every", [1, 3, 8])
async def test_a_rung_that_fails_often_is_dropped_and_failed_items_count_against_the_promise(every):
    run, _ = await run_with(failing({"small"}, every))
    assert run.counts["failed"] < 20 and share(run) >= 0.9 and run.matches["label"].answered["medium"] > 1500


async def test_where_every_cheap_rung_fails_often_the_summary_says_that():
    run, _ = await run_with(failing({"small"}, 2), ladder=["small", "large"])
    assert run.counts["failed"] <= 12 and "failed so often" in run.notes[0]


async def test_a_call_that_failed_with_no_bill_leaves_the_cost_known():
    run, _ = await run_with(failing({"small", "large"}, 100))
    summary = run.matches["label"]
    assert (summary.cost_usd, summary.top_cost_usd) == (run.cost_usd, pytest.approx(0.02 * 2970))


async def test_an_item_that_a_cheap_rung_failed_is_retried_on_the_last():
    orchestrator = Orchestrator(Labeller(failing({"small"}, 100)), {}, journal="j.db", logger=False)
    assert (await orchestrator.run([batch()])).counts["failed"] == 30
    assert (await orchestrator.resume([batch()], retry_failed=True)).counts == {"succeeded": 3000}


async def test_cheap_rungs_are_not_paid_for_beside_a_last_rung_that_is_free():
    run, calls = await run_with(priced(large=0.0))
    assert calls == {"small": 12, "medium": 12, "large": 3000} and "large costs nothing" in run.notes[1]


@pytest.mark.parametrize("small", [0.001, None])
async def test_a_rung_that_is_dearer_than_the_last_is_dropped_at_once_even_if_another_has_no_price(small):
    run, calls = await run_with(priced(small=small, medium=0.03))
    assert calls["medium"] == 12 and run.matches["label"].answered["small"] > 1000


async def test_one_model_at_two_efforts_is_two_rungs_in_the_summary():
    async def backend(call):
        return made_up_reply({"low": "small", "high": "large"}[call.effort], int(call.prompt))

    ladder = [{"model": "sonnet", "effort": effort} for effort in ("low", "high")]
    run = await Orchestrator(backend, {}, logger=False).run([batch(ladder=ladder)])
    assert run.matches["label"].answered == Counter(f"sonnet/{t.attempts[-1].effort}" for t in run.tasks.values())
    assert run.matches["label"].top_model == "sonnet/high"


async def test_agreement_with_a_rung_that_was_dropped_is_no_signal():
    run, _ = await run_with(lambda m, i: replace(priced(medium=0.03)(m, i), confidence=None), items=range(500))
    assert "gave no confidence" in run.notes[0]


async def test_empty_replies_are_not_blamed_on_free_text():
    run, _ = await run_with(lambda m, i: made_up_reply(m, i) if m == "large" else Reply("", cost_usd=0.001))
    assert "no cheaper rung gave a reply" in run.notes[0]


@pytest.mark.parametrize(("cost", "said"), [(15.5, "$46,500.00"), (1e-8, "$0.0000300")])
async def test_sums_and_shares_are_written_out(cost, said):
    run, _ = await run_with(priced(large=cost), match_top=0.99999)
    assert "at least 99.999% " in run.notes[0] and f"It cost {said}, 1.00 of the {said} of" in run.notes[1]


async def test_the_summary_stays_true_after_the_items_have_moved():
    orchestrator = Orchestrator(Labeller(), {}, journal="j.db", logger=False)
    await orchestrator.run([batch()], budget_usd=9)
    run = await orchestrator.resume([batch([2999, *range(2999)])], budget_usd=100)
    summary = run.matches["label"]
    assert "The rest went to large, since its items or models have changed" in run.notes[0]
    assert (summary.cost_usd, summary.top_cost_usd) == (run.cost_usd, pytest.approx(60))


async def test_a_few_edited_or_added_items_go_to_the_top_and_the_others_keep_the_threshold():
    whole, _ = await run_with(made_up_reply)
    orchestrator = Orchestrator(backend := Labeller(), {}, journal="j.db", logger=False)
    await orchestrator.run([batch()], budget_usd=9)
    items = [*range(2900), 5000, *range(2901, 3000), 5001, 5002]
    run = await orchestrator.resume([batch(items)], budget_usd=100)
    assert [paid for paid in backend.paid if paid[1] >= 5000] == [("large", 5000), ("large", 5001), ("large", 5002)]
    assert run.cost_usd < whole.cost_usd + 0.5 and len(set(backend.paid)) == len(backend.paid)
    assert (run.matches["label"].share_seen, share(run, items) >= 0.9) == (whole.matches["label"].share_seen, True)


@pytest.mark.parametrize("asker", ["small", "medium", "large"])
async def test_a_question_in_the_sample_holds_up_no_other_item_and_the_last_rung_takes_its_answer(asker):
    def reply(model, item):
        if model == asker and item % 20 == 0 and not backend.calls[-1].feedback:
            return Reply("Which?", verdict="NEEDS_HUMAN", cost_usd=0.001)
        return made_up_reply(model, item)

    backend, tasks = Labeller(reply), [batch(range(600))]
    orchestrator = Orchestrator(backend, {}, journal="j.db", logger=False)
    run = await orchestrator.run(tasks)
    asking = [name for name, task in run.tasks.items() if task.status == "paused"]
    assert asking and run.counts["succeeded"] == 600 - len(asking)

    before = len(backend.calls)
    for name in asking:
        orchestrator.approve(name, "The first.")
    run = await orchestrator.resume(tasks)
    assert [call.model for call in backend.calls[before:]] == ["large"] * len(asking)
    assert (run.status, run.matches["label"].cost_usd) == ("succeeded", run.cost_usd)


async def test_agree_does_not_repeat_the_last_rung():
    run, calls = await run_with(made_up_reply, items=range(600), checks=[{"agree": 2}])
    summary = run.matches["label"]
    assert (calls["large"], summary.top_cost_usd) == (summary.answered["large"], pytest.approx(12))
