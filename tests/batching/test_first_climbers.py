"""A check that no model can pass is found out before every item has bought the ladder."""

import pytest

from tests.support.batched import item_of, sent


@pytest.mark.parametrize("budget", [None, 1])
async def test_a_hopeless_task_pauses_after_a_few_items_have_climbed_and_resume_goes_on(api, vendor, budget):
    api.handler = lambda request: "bad"
    run = await vendor.orchestrator(budget_usd=budget).run(vendor.task(60))
    assert (run.status, api.sizes) == ("paused", [60, 25]) and "probably wrong" in run.reason
    assert run.cost_usd == pytest.approx(api.bill) and not api.left_behind
    run = await vendor.orchestrator().resume(vendor.task(60))
    assert (run.counts, api.sizes) == ({"exhausted": 60}, [60, 25, 35])
    assert len(set(sent(api.submitted))) == 120


async def test_one_success_on_the_first_rung_lets_all_climb_together(api, vendor):
    api.handler = lambda request: "good" if item_of(request) == 59 or request.model == vendor.ladder[1] else "bad"
    run = await vendor.orchestrator().run(vendor.task(60))
    assert (run.status, api.sizes) == ("succeeded", [60, 59])


async def test_a_first_rung_that_always_fails_costs_one_more_round(api, vendor):
    api.handler = lambda request: "good" if request.model == vendor.ladder[1] else "bad"
    run = await vendor.orchestrator().run(vendor.task(60))
    assert (run.status, api.sizes) == ("succeeded", [60, 25, 35])


async def test_the_rest_still_wait_after_a_stop_and_a_resume(api, vendor):
    def stop(event):
        if event.event == "provider batch" and event.state == "sent" and event.model == vendor.ladder[1]:
            api.held = True
            orchestrator.stop()

    api.handler, api.polls = lambda request: "bad", 3
    orchestrator = vendor.orchestrator(subscribers=[stop])
    assert (await orchestrator.run(vendor.task(60))).status == "paused"
    api.held = False
    run = await vendor.orchestrator().resume(vendor.task(60))
    assert (run.status, api.sizes) == ("paused", [60, 25]) and "probably wrong" in run.reason
