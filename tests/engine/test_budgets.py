import anyio
import pytest

from orchestrator import Backend, InputError, Orchestrator, Reply, Task, Usage
from orchestrator.core.errors import ShareSpentError, TransientError
from orchestrator.testing import Harness

CHECKER = {"agent": "gsd-plan-checker"}


def many(count, **fields):
    return [Task(f"t{number}", **fields) for number in range(count)]


async def test_parallel_calls_cannot_race_past_the_cap():
    harness = Harness("pass $0.01 after 1s", {}, budget_usd=0.25, concurrency=50)
    run = await harness.run(many(200))
    assert (len(harness.calls), run.cost_usd, run.status) == (25, 0.25, "paused")
    # The first call goes alone, and shows what the others will cost.
    assert [round(event.time) for event in harness.heard("attempt started")] == [0] + [1] * 24


async def test_a_larger_budget_goes_on_with_the_spend_so_far(tmp_path):
    await Harness("pass $0.01", {}, budget_usd=0.05, journal=tmp_path / "j").run(many(20))
    again = Harness("pass $0.01", {}, journal=tmp_path / "j")
    assert ((await again.resume(many(20))).status, again.calls) == ("paused", [])
    larger = Harness("pass $0.01", {}, budget_usd=0.12, journal=tmp_path / "j")
    assert ((await larger.resume(many(20))).cost_usd, len(larger.calls)) == (0.12, 7)


async def test_a_budget_that_is_exactly_enough_is_enough():
    assert (await Harness("pass $0.1", {}, budget_usd=0.3).run(many(3))).status == "succeeded"


async def test_a_tasks_budget_counts_its_checkers_and_rejected_attempts():
    harness = Harness({"*": "pass $1", "gsd-plan-checker": "flag $1"}, {}, escalate=True)
    run = await harness.run([Task("a", budget_usd=2, checks=[CHECKER]), Task("b")])
    assert (run.tasks["a"].status, run.tasks["a"].cost_usd, run.tasks["b"].status) == ("paused", 2, "succeeded")


async def test_a_call_of_unknown_cost_is_charged_its_reservation():
    harness = Harness({"t0": "pass $1", "*": "hang"}, {}, budget_usd=3, concurrency=1)
    run = await harness.run(many(10))
    assert (len(harness.calls), run.spend.assumed_usd, run.tasks["t1"].cost_usd) == (3, 2, None)


async def test_a_call_lost_in_a_crash_is_charged_its_reservation():
    harness = Harness("pass $1 after 10s", {}, budget_usd=3, concurrency=1)
    harness.at(15, harness.crash)
    await harness.run(many(5))
    run = await harness.resume(many(5))
    assert (len(harness.calls), run.cost_usd, run.spend.assumed_usd) == (3, 2, 1)


async def test_a_try_that_broke_off_does_not_hide_the_cost_of_the_rest():
    script = [
        TransientError("lost", spent=Reply()),
        TransientError("429", spent=Reply(cost_usd=1)),
        Reply("ok", cost_usd=2),
    ]
    run = await Harness(script, {}).run([Task("a")])
    assert (run.cost_usd, run.spend.unpriced_calls) == (3, 1)


async def test_an_unknown_cost_is_none_and_never_zero():
    run = await Harness({"t0": "pass $1"}, {}).run(many(2))
    assert (run.cost_usd, run.spend.known_usd, run.tasks["t1"].cost_usd) == (None, 1, None)


async def test_a_function_that_reports_no_cost_pauses_a_budgeted_run_after_one_call():
    harness = Harness("pass", {}, budget_usd=1)
    run = await harness.run(many(5))
    assert (len(harness.calls), run.status) == (1, "paused")
    assert "per_call" in run.reason


async def test_a_budget_is_refused_up_front_without_a_price():
    with pytest.raises(InputError, match=r'\[prices."haiku"\]'):
        await Orchestrator({"type": "command", "argv": ["cat"]}, {}, budget_usd=1).run(many(1))


async def test_a_price_of_your_own_makes_a_budget_possible():
    prices = {"haiku": {"per_call": 0.4}}
    run = await Orchestrator({"type": "command", "argv": ["cat"]}, {}, budget_usd=1, prices=prices).run(
        many(5, prompt="x")
    )
    assert (run.cost_usd, run.counts["succeeded"]) == (0.8, 2)


async def test_an_upper_bound_is_reserved_and_the_rest_given_back():
    class Bounded(Backend):
        reports_usage = True

        def most_usage(self, call):
            return Usage(0, 1_000_000)

        async def __call__(self, call):
            await anyio.sleep(1)
            return Reply("ok", usage=Usage(0, 250_000))

    harness = Harness(backend=Bounded(), config={}, budget_usd=2, prices={"haiku": {"input": 0, "output": 1}})
    run = await harness.run(many(10))
    assert [round(event.time) for event in harness.heard("attempt started")] == [0, 0, 1, 2, 3]
    assert run.cost_usd == 1.25


async def test_a_back_end_that_enforces_a_share_never_gets_more_than_is_left():
    class Enforcing(Backend):
        reports_cost = enforces_budget = True

        async def __call__(self, call):
            await anyio.sleep(1)
            raise ShareSpentError("its share is spent", spent=Reply(cost_usd=call.budget_usd))

    harness = Harness(backend=Enforcing(), config={}, budget_usd=8, concurrency=4)
    run = await harness.run(many(4))
    assert ([call.budget_usd for call in harness.calls], run.status) == ([2, 2, 2, 2], "paused")


@pytest.mark.parametrize(("cost", "status"), [(1.5, "succeeded"), (9, "paused")])
async def test_a_call_that_outgrows_its_share_gets_a_larger_one_while_there_is_money(cost, status):
    class Enforcing(Backend):
        reports_cost = enforces_budget = True

        async def __call__(self, call):
            await anyio.sleep(2 if call.task == "t0" else 1 if call.task < "t4" else 100)
            if call.task == "t0" and call.budget_usd < cost:
                raise ShareSpentError("its share is spent", spent=Reply(cost_usd=call.budget_usd))
            return Reply("ok", cost_usd=cost if call.task == "t0" else 0)

    harness = Harness(backend=Enforcing(), config={}, budget_usd=8, concurrency=8)
    run = await harness.run(many(8))
    given = [call.budget_usd for call in harness.calls_of("t0")]
    assert (run.status, given[0], {call.attempt for call in harness.calls}) == (status, 1, {0})
    assert given == sorted(set(given))
    assert run.cost_usd <= 8


@pytest.mark.parametrize("concurrency", [1, 8])
async def test_a_call_that_holds_money_gets_its_slot_back_after_a_rate_limit(concurrency):
    harness = Harness({"t0": "429 for 5s, pass $0.01", "*": "pass $0.01"}, {}, budget_usd=5, concurrency=concurrency)
    assert (await harness.run(many(400))).status == "succeeded"


@pytest.mark.parametrize(("script", "calls"), [("pass", 1), ("hang", 5)])
async def test_a_budget_does_not_go_on_blind(script, calls):
    harness = Harness({"haiku": "pass $0", "sonnet": script}, {}, budget_usd=1)
    run = await harness.run([Task("free"), *many(50, model="sonnet", needs=["free"])])
    assert ([call.model for call in harness.calls].count("sonnet"), run.status) == (calls, "paused")


async def test_items_that_spend_their_own_budgets_do_not_hold_up_the_rest():
    async def backend(call):
        return Reply("ok", "FLAG" if int(call.prompt) % 2 else "PASS", cost_usd=1)

    each = Task("each", prompt="{{ item }}", for_each=range(3000), budget_usd=1)
    assert (await Orchestrator(backend, {}, escalate=True).run([each])).counts == {"succeeded": 1500, "paused": 1500}


@pytest.mark.parametrize("spent", [Reply(), Reply(cost_usd=0.01)], ids=["cost unknown", "cost known"])
@pytest.mark.parametrize("own", [False, True], ids=["the run's budget", "the task's budget"])
async def test_a_repeat_after_a_broken_call_is_reserved(spent, own):
    prices = {"haiku": {"per_call": 0.01}}
    harness = Harness([TransientError("lost", spent=spent)], {}, prices=prices, budget_usd=None if own else 0.05)
    run = await harness.run(many(1, budget_usd=0.05) if own else many(50))
    assert (len(harness.calls), run.status) == (5, "paused")


async def test_reserved_repeats_keep_their_count_and_their_waits():
    harness = Harness("503 $0.01", {}, budget_usd=5)
    run = await harness.run(many(1))
    assert [(event.tries, event.wait) for event in harness.heard("retrying")] == [
        (n + 1, 2**n / 2) for n in range(5)
    ] * 2
    assert (len(harness.calls), run.cost_usd) == (12, 0.12)
    assert "after 6 tries" in run.tasks["t0"].reason
