"""A batch whose create got no clear answer, and which the provider lists only after it has been sent again."""

import pytest

from tests.support.batched import Vendor
from tests.support.mock_api import Drop, HttpError
from tests.support.sizes import slow

pytestmark = slow

ITEMS = [1, 2, 4, 5]


def list_late(api, is_due):
    """The first create gets no answer, and its batch is hidden until `is_due()`."""
    hidden = []

    def after(method, path):
        if method == "POST" and path.endswith("/batches") and len(api.made) == 1:
            hidden.append(api.batches.popitem()[1])
            hidden[0].created -= 600
            return Drop()
        if hidden and is_due():
            batch = hidden.pop()
            api.batches = {batch.id: batch} | api.batches
        return None

    api.after, api.polls = after, 6


def answered(api):
    return [sum(isinstance(answer, dict) for answer in batch.answers.values()) for batch in api.made]


@pytest.mark.parametrize("run_by_cancel", [0, 2])
async def test_the_second_copy_is_cancelled_and_what_it_had_cost_is_counted(api, vendor, run_by_cancel):
    list_late(api, lambda: len(api.made) == 2)
    api.run_by_cancel = run_by_cancel
    run = await vendor.orchestrator().run(vendor.task(0, for_each=ITEMS))
    assert [result.output for result in run.tasks.values()] == [f"good {item}" for item in ITEMS]
    assert (answered(api), api.left_behind) == ([4, run_by_cancel], [])
    assert run.cost_usd == pytest.approx(api.bill)


async def test_the_search_goes_on_after_a_resume(api, vendor):
    def stop(event):
        if event.event == "provider batch" and event.state == "sent":
            orchestrator.stop()

    stopped = []
    list_late(api, lambda: stopped)
    orchestrator = vendor.orchestrator(subscribers=[stop])
    stopped.append(await orchestrator.run(vendor.task(0, for_each=ITEMS)))
    run = await vendor.orchestrator().resume(vendor.task(0, for_each=ITEMS))
    assert (run.status, answered(api), api.left_behind) == ("succeeded", [4, 0], [])


@pytest.mark.parametrize("vendor", [Vendor("openai")])
async def test_a_labelled_first_copy_is_cancelled_if_the_second_has_ended(api, vendor):
    list_late(api, lambda: len(api.made) == 2 and api.made[1].state != "running")
    run = await vendor.orchestrator().run(vendor.task(0, for_each=ITEMS))
    assert (run.status, answered(api), api.left_behind) == ("succeeded", [0, 4], [])


async def test_a_strangers_batch_that_is_listed_late_is_left_alone_and_nothing_is_paid_twice(api, vendor):
    def is_due():
        if len(api.made) == 2:
            first = api.made[0]
            first.requests = {f"own{n}": request for n, request in enumerate(first.requests.values())}
            first.fields = {}
        return len(api.made) == 2

    list_late(api, is_due)
    api.run_by_cancel = 1
    run = await vendor.orchestrator().run(vendor.task(0, for_each=ITEMS))
    assert (run.status, sum(answered(api)[1:])) == ("succeeded", 4)
    assert api.made[0].state != "cancelled" and api.made[0].id in api.batches


@pytest.mark.parametrize("retry_failed", [False, True])
async def test_a_resume_looks_for_longer_unless_it_is_told_to_give_the_batch_up(api, vendor, retry_failed):
    def hear(event):
        if event.event == "notice":
            notices.append(event.reason)
            if "no clear answer" in event.reason:
                orchestrator.stop()

    notices, requests = [], iter(range(65))
    # Some 20 minutes' worth of listings.
    list_late(api, lambda: next(requests, None) is None)
    orchestrator = vendor.orchestrator(subscribers=[hear])
    await orchestrator.run(vendor.task(0, for_each=ITEMS))
    run = await vendor.orchestrator(subscribers=[hear]).resume(
        vendor.task(0, for_each=ITEMS), retry_failed=retry_failed
    )
    assert (run.status, len(api.submitted)) == ("succeeded", 8 if retry_failed else 4)
    assert any("`resume --retry-failed`" in notice for notice in notices) != retry_failed


async def test_a_new_batch_that_the_provider_denies_for_a_while_does_not_stop_the_run(api, vendor):
    denials = {}

    def before(method, path):
        if method == "GET" and api.made and not path.endswith("/files") and denials.setdefault(path, 0) < 5:
            denials[path] += 1
            return HttpError(404)
        return None

    api.before = before
    run = await vendor.orchestrator().run(vendor.task(0, for_each=ITEMS))
    assert (run.status, api.sizes, list(denials.values())) == ("succeeded", [4], [5, 5])
