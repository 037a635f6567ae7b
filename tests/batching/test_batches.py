"""What goes into which batch, what it costs, and what becomes of each kind of result."""

import json
from collections import Counter
from pathlib import Path

import pytest

from orchestrator import Task
from orchestrator.backends.batches.anthropic import MessageBatches
from orchestrator.backends.batches.openai import FileBatches
from orchestrator.core.events import Replied
from orchestrator.engine.batching import parked_tasks
from orchestrator.engine.retries import Retries
from orchestrator.journal.store import Journal
from tests.support.batched import item_of, sent
from tests.support.mock_api import Answer, HttpError
from tests.support.mock_batches import Expired, Missing

APIS = {"anthropic": MessageBatches, "openai": FileBatches}
only_openai = pytest.mark.parametrize("vendor", ["openai"], indirect=True)


def outputs(run):
    return [result.output for result in run.tasks.values()]


def good(count):
    return [f"good {item}" for item in range(count)]


async def test_each_rung_is_one_batch_whatever_the_concurrency_and_the_timeout(api, vendor):
    api.polls = 20
    run = await vendor.orchestrator(concurrency=2).run(vendor.task(900, timeout=0.05))
    assert (api.sizes, api.plain, api.left_behind) == ([900, 300], [], [])
    assert sorted(sent(api.submitted)) == vendor.expected(900)
    assert outputs(run) == good(900)
    assert all("good" in request.text for request in api.made[1].requests.values()), "no feedback"


@pytest.mark.parametrize("tokens", [(9000, 0, 0, 0), (0, 9000, 0, 0), (9000, 0, 9000, 0), (9000, 0, 0, 9000)])
async def test_every_kind_of_token_costs_half_and_the_cost_is_the_bill(api, vendor, tokens):
    names = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
    api.handler = lambda request: Answer(vendor.every_third_climbs(request), **dict(zip(names, tokens, strict=True)))
    plain = await vendor.orchestrator(batch=False).run(vendor.task(6))
    whole, api.bill = api.bill, 0.0
    batched = await vendor.orchestrator().run(vendor.task(6))
    assert plain.cost_usd == pytest.approx(whole) and whole > 0
    assert batched.cost_usd == pytest.approx(api.bill) == pytest.approx(whole / 2)
    with Journal("journal.db") as journal:
        saved = [sum(e.cache_saved_usd for _, e in journal.events(run.run, kind=Replied)) for run in (plain, batched)]
    assert saved[1] == pytest.approx(saved[0] / 2)


async def test_a_batched_request_is_the_plain_one_with_its_cache_marks_schema_and_files(api, vendor):
    api.handler = lambda request: '{"n": 1}'
    Path("note.txt").write_text("An attached note.")
    schema = {
        "type": "object",
        "properties": {"n": {"type": "integer"}},
        "required": ["n"],
        "additionalProperties": False,
    }
    task = vendor.task(3, prompt="Rules.\n" * 400 + "Item {{ item }}", checks=[{"schema": schema}], attach="note.txt")
    for batch in (False, True):
        assert (await vendor.orchestrator(batch).run(task)).status == "succeeded"
    plain, batched = ([one.body for one in sorted(each, key=item_of)] for each in (api.plain, api.submitted))
    assert batched == plain and api.submitted[0].schema
    assert "cache" in json.dumps(batched) and "An attached note." in api.submitted[0].text


@pytest.mark.parametrize(("limit", "value"), [("most_requests", 7), ("most_bytes", 2000)])
async def test_a_batch_is_split_at_the_vendors_limit(api, vendor, monkeypatch, limit, value):
    monkeypatch.setattr(APIS[vendor.name], limit, value)
    run = await vendor.orchestrator().run(vendor.task(30))
    assert outputs(run) == good(30) and sorted(sent(api.submitted)) == vendor.expected(30)
    assert max(api.sizes) == 7 if limit == "most_requests" else 5 < max(api.sizes) < 20


async def test_a_request_too_large_for_any_batch_fails_alone(api, vendor, monkeypatch):
    monkeypatch.setattr(APIS[vendor.name], "most_bytes", 5000)
    run = await vendor.orchestrator().run(vendor.task(3, prompt="Item {{ item }} {{ 'x' * 6000 if item == 1 }}"))
    assert outputs(run) == ["good 0", None, "good 2"] and "larger than" in run.tasks["label[1]"].reason


async def test_unbilled_ends_are_repeated_on_the_same_rung_and_refusals_are_as_unbatched(api, vendor):
    firsts = [Expired(), Missing(), HttpError(500), HttpError(400, "no such field"), HttpError(400, "content_filter")]
    seen = Counter()

    def answer(request):
        seen[item := item_of(request)] += 1
        return firsts[item] if seen[item] == 1 and item < len(firsts) else "good"

    api.handler, (small, large) = answer, vendor.ladder
    run = await vendor.orchestrator().run(vendor.task(6))
    ends = [(result.status, [attempt.model for attempt in result.attempts]) for result in run.tasks.values()]
    repeated = ("succeeded", [small])
    assert ends == [repeated, repeated, repeated, ("failed", [small]), ("succeeded", [small, large]), repeated]
    assert run.cost_usd == pytest.approx(api.bill)


async def test_a_request_that_always_expires_pauses_its_task(api, vendor):
    api.handler = lambda request: Expired()
    run = await vendor.orchestrator(retries=Retries(tries=2)).run(vendor.task(1))
    assert run.status == "paused" and "expired" in run.tasks["label[0]"].reason and not run.tasks["label[0]"].attempts


async def test_spent_credit_pauses_the_items_that_met_it(api, vendor):
    api.handler = lambda request: HttpError(402, "Your credit balance is too low") if item_of(request) else "good"
    run = await vendor.orchestrator().run(vendor.task(3))
    assert (dict(run.counts), api.sizes) == ({"succeeded": 1, "paused": 2}, [3])


async def test_with_wait_a_usage_limit_is_slept_through_once_and_not_for_each_few_items(api, vendor, monkeypatch):
    monkeypatch.setattr("orchestrator.engine.worker_pool._MOST_WAITING", 2)
    api.handler = lambda request: HttpError(402, "Your credit balance is too low") if len(api.made) == 1 else "good"
    events = []
    run = await vendor.orchestrator(wait=True, concurrency=2, subscribers=[events.append]).run(vendor.task(40))
    assert run.status == "succeeded" and sum(api.sizes) == 80
    assert 900 <= events[-1].time - events[0].time < 1800


async def test_a_schema_that_is_refused_goes_into_the_prompt_for_every_item(api, vendor):
    api.handler = lambda request: HttpError(400, "Invalid schema") if request.schema else '{"n": 1}'
    schema = {
        "type": "object",
        "properties": {"n": {"type": "integer"}},
        "required": ["n"],
        "additionalProperties": False,
    }
    run = await vendor.orchestrator().run(vendor.task(4, checks=[{"schema": schema}]))
    assert api.sizes == [4, 4] and [len(result.attempts) for result in run.tasks.values()] == [1] * 4
    assert run.status == "succeeded"


async def test_a_download_that_breaks_off_is_made_again(api, vendor):
    api.cuts = 2
    run = await vendor.orchestrator().run(vendor.task(9))
    assert outputs(run) == good(9) and api.sizes == [9, 3]


async def test_results_may_be_larger_than_any_one_reply(api, vendor, monkeypatch):
    monkeypatch.setattr("orchestrator.backends.bodies.MAX_OUTPUT", 3000)
    assert outputs(await vendor.orchestrator().run(vendor.task(40))) == good(40)


@only_openai
async def test_a_queue_that_is_full_gets_smaller_batches(api, vendor):
    api.queue, api.polls = 12, 3
    run = await vendor.orchestrator().run(vendor.task(40))
    assert outputs(run) == good(40) and sorted(sent(api.submitted)) == vendor.expected(40) and not api.left_behind


@only_openai
async def test_a_model_that_cannot_be_batched_fails_its_items_at_once(api, vendor):
    run = await vendor.orchestrator().run(vendor.task(5, ladder=["gpt-unknown"]))
    assert dict(run.counts) == {"failed": 5} and len(api.batches) == 1 and not api.left_behind


async def test_a_budget_sends_what_it_covers_at_the_batch_price_and_goes_on(api, vendor):
    reserved = {}
    for batch in (False, True):
        events = []
        await vendor.orchestrator(batch, budget_usd=1, subscribers=[events.append]).run(vendor.task(1))
        reserved[batch] = next(event.reserved_usd for event in events if event.event == "attempt started")
    # Unbatched, OpenAI's dearest tier of service is reserved.
    assert reserved[True] == pytest.approx(reserved[False] / (4 if vendor.name == "openai" else 2))
    api.made.clear()
    api.handler = lambda request: Answer("good", input_tokens=1, output_tokens=1)
    run = await vendor.orchestrator(budget_usd=10.5 * reserved[True]).run(vendor.task(25))
    assert run.status == "succeeded" and api.sizes == [10, 10, 5]


async def test_a_budget_that_runs_out_is_not_passed_and_a_larger_one_goes_on(api, vendor):
    api.handler = lambda request: Answer("good", input_tokens=1000, output_tokens=100)
    run = await vendor.orchestrator(budget_usd=0.001).run(vendor.task(40))
    assert run.status == "paused" and "budget" in run.reason and 0.0008 < api.bill <= 0.001
    run = await vendor.orchestrator().resume(vendor.task(40), budget_usd=1)
    assert run.status == "succeeded" and sum(api.sizes) == 40 and run.cost_usd == pytest.approx(api.bill)


async def test_checkers_and_repeats_and_later_tasks_are_batched_too(api, vendor):
    api.handler = lambda request: "VERDICT: PASS" if "Judge" in request.text else "good"
    checks = [{"agree": 2}, {"agent": "gsd-verifier", "prompt": "Judge it.", "model": vendor.ladder[1]}]
    after = Task("sum", needs=["label"], prompt="Sum up", model=vendor.ladder[0])
    run = await vendor.orchestrator().run([vendor.task(4, checks=checks), after])
    assert run.status == "succeeded" and api.sizes == [4, 4, 4, 1] and run.cost_usd == pytest.approx(api.bill)


async def test_match_top_works_in_a_few_rounds(api, vendor):
    stated = {vendor.ladder[0]: "\nCONFIDENCE: 0.99"}
    api.handler = lambda request: f"label{item_of(request) % 4}{stated.get(request.model, '')}"
    run = await vendor.orchestrator().run(vendor.task(600, checks=[], match_top=0.9))
    assert outputs(run) == [f"label{item % 4}" for item in range(600)]
    assert run.matches["label"].answered[vendor.ladder[0]] > 450 and len(api.made) < 16
    assert len(set(sent(api.submitted))) == len(api.submitted) and run.cost_usd == pytest.approx(api.bill)


async def test_map_fills_one_batch_and_yields_in_order(api, vendor):
    api.handler = lambda request: f"good {item_of(request)}"
    results = vendor.orchestrator().map("Item {{ item }}", range(1500), model=vendor.ladder[0])
    assert [result.output async for result in results] == good(1500) and api.sizes == [1500]


async def test_only_so_many_tasks_wait_at_once(api, vendor, monkeypatch):
    monkeypatch.setattr(parked_tasks, "MOST_PARKED", 10)
    run = await vendor.orchestrator().run(vendor.task(30))
    assert outputs(run) == good(30) and max(api.sizes) == 10
