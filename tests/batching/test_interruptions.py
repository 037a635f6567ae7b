"""Stopping, resuming and losing the connection while batches are with the provider."""

import random
import signal

import pytest

from orchestrator.journal.store import Journal
from orchestrator.results.run_state import RunState
from tests.support.batched import run_until_killed, sent
from tests.support.mock_api import Drop, HttpError
from tests.support.sizes import scaled, slow
from tests.support.warm import FORKS


async def stopped(vendor, api, task, now=False, **options):
    """The run, stopped once its first batch is at the provider."""

    def stop(event):
        if event.event == "provider batch" and event.state == "sent":
            orchestrator.stop(now)

    api.held = True
    orchestrator = vendor.orchestrator(subscribers=[stop], **options)
    run = await orchestrator.run(task)
    api.held = False
    return run


def once(method, ending, answer):
    answers = [answer]
    return lambda verb, path: answers.pop() if answers and verb == method and path.endswith(ending) else None


@pytest.mark.parametrize("still_batched", [True, False])
async def test_a_stop_leaves_the_batch_running_and_resume_collects_it(api, vendor, still_batched):
    run = await stopped(vendor, api, vendor.task(9), budget_usd=1)
    assert (run.status, run.cost_usd, api.made[0].state) == ("paused", 0, "running")
    assert "9 calls" in run.notes[0] and run.spend.assumed_usd == 0
    run = await vendor.orchestrator(still_batched).resume(vendor.task(9))
    assert run.status == "succeeded" and sorted(sent([*api.submitted, *api.plain])) == vendor.expected(9)
    assert run.cost_usd == pytest.approx(api.bill) and not api.left_behind


async def test_stop_now_cancels_and_keeps_what_was_finished(api, vendor):
    api.run_by_cancel = 3
    run = await stopped(vendor, api, vendor.task(9), now=True)
    assert (api.made[0].state, run.counts["succeeded"], api.left_behind) == ("cancelled", 2, [])
    assert run.cost_usd == pytest.approx(api.bill) and api.bill > 0
    run = await vendor.orchestrator().resume(vendor.task(9))
    again = [*range(3, 9)]
    assert run.status == "succeeded" and run.cost_usd == pytest.approx(api.bill)
    assert sorted(item for item, model in sent(api.submitted[9:]) if model == vendor.ladder[0]) == again


async def test_a_run_that_died_says_what_is_with_the_provider_and_writes_nothing_off(api, vendor):
    first = await stopped(vendor, api, vendor.task(9))
    with Journal("journal.db") as journal:
        state = RunState(first.run)
        for _, event in journal.events(first.run):
            if event.event != "run finished":
                state.add(event)
    run = state.result()
    assert (run.status, run.cost_usd, list(run.notes)) == ("interrupted", 0, list(first.notes))


async def test_a_row_added_meanwhile_is_the_only_one_sent(api, vendor):
    api.handler = lambda request: f"good {request.text}"
    name = (await stopped(vendor, api, vendor.task(0, for_each=[1, 2]))).run
    run = await vendor.orchestrator().resume(vendor.task(0, for_each=[7, 1, 2]), name)
    assert [result.output for result in run.tasks.values()] == ["good Item 7", "good Item 1", "good Item 2"]
    assert api.sizes == [2, 1]


async def test_a_batch_that_a_changed_prompt_makes_useless_is_cancelled_and_its_cost_is_counted(api, vendor):
    first = await stopped(vendor, api, vendor.task(6))
    api.run_by_cancel, api.polls = 2, 10
    run = await vendor.orchestrator().resume(vendor.task(6, prompt="Now Item {{ item }}"), first.run)
    assert (run.status, api.made[0].state, api.left_behind) == ("succeeded", "cancelled", [])
    with Journal("journal.db") as journal:
        assert journal.read(run.run).cost_usd == run.cost_usd == pytest.approx(api.bill)


@pytest.mark.parametrize("answer", [Drop(), HttpError(504)])
@pytest.mark.parametrize("arrives", [True, False])
async def test_a_create_with_no_clear_answer_is_neither_lost_nor_sent_twice(api, vendor, answer, arrives):
    setattr(api, "after" if arrives else "before", once("POST", "/batches", answer))
    run = await vendor.orchestrator().run(vendor.task(9))
    assert (run.status, api.sizes, api.left_behind) == ("succeeded", [9, 3], [])


async def test_a_batch_that_shows_up_late_is_found_and_a_strangers_of_the_same_size_is_left_alone(api, vendor):
    hidden, strangers, listings = [], [], []

    def after(method, path):
        if method == "POST" and path.endswith("/batches") and not hidden:
            hidden.append(api.batches.popitem()[1])
            strangers.append(
                api.add(
                    hidden[0].api,
                    {f"own{n}": hidden[0].requests[name].body for n, name in enumerate(hidden[0].requests)},
                )
            )
            return Drop()
        if hidden and path.endswith("/batches"):
            listings.append(path)
            if len(listings) == 5:
                api.batches[hidden[0].id] = hidden[0]
        return None

    api.after = after
    run = await vendor.orchestrator().run(vendor.task(9))
    assert (run.status, api.sizes, strangers[0].state) == ("succeeded", [9, 3], "completed")
    assert strangers[0].id in api.batches and api.left_behind


async def test_an_outage_while_waiting_is_sat_out(api, vendor):
    failures = iter(range(40))
    api.before = lambda method, path: HttpError(503) if api.made and next(failures, None) is not None else None
    run = await vendor.orchestrator().run(vendor.task(9))
    assert (run.status, api.sizes) == ("succeeded", [9, 3])


async def test_a_batch_that_this_key_cannot_see_is_sent_again_only_on_request(api, vendor):
    await stopped(vendor, api, vendor.task(2))
    api.batches.clear()
    run = await vendor.orchestrator().resume(vendor.task(2))
    assert (run.status, api.sizes) == ("paused", [2]) and "--retry-failed" in run.reason
    run = await vendor.orchestrator().resume(vendor.task(2), retry_failed=True)
    assert (run.status, api.sizes) == ("succeeded", [2, 2, 1])


async def test_a_server_with_no_batch_api_stops_the_run_and_fails_no_item(api, vendor):
    api.before = lambda method, path: HttpError(404)
    run = await vendor.orchestrator().run(vendor.task(3))
    assert (run.status, run.cost_usd, run.counts["failed"]) == ("paused", 0, 0) and "no batch API" in run.reason
    api.before = lambda method, path: None
    assert (await vendor.orchestrator(batch=False).resume(vendor.task(3))).status == "succeeded"


async def test_files_that_could_not_be_deleted_go_at_the_next_resume(api, vendor):
    api.before = lambda method, path: HttpError(500) if method == "DELETE" else None
    run = await vendor.orchestrator().run(vendor.task(2))
    assert run.status == "succeeded" and api.left_behind
    api.before = lambda method, path: None
    await vendor.orchestrator().resume(vendor.task(2), run.run)
    assert (api.left_behind, api.sizes) == ([], [2, 1])


@slow
def test_many_kills_submit_nothing_twice_and_lose_nothing(api, vendor, tmp_path):
    chance, kills, api.polls = random.Random(50), 0, 2
    while kills < scaled(50):
        journal, api.made, api.bill = tmp_path / f"{kills}.db", [], 0.0
        while True:
            # The nth event, commit, or start or end of a request.
            moment = chance.choice([("event", 70), ("commit", 6), ("request", 14), ("request", 30)])
            given = (vendor, api.url, journal, 14, moment[0], chance.randint(1, moment[1]))
            (child := FORKS.Process(target=run_until_killed, args=given)).start()
            child.join()
            if child.exitcode != -signal.SIGKILL:
                break
            kills += 1
        assert child.exitcode == 0
        with Journal(journal) as stored:
            run = stored.read()
        assert sorted(sent(api.submitted)) == vendor.expected(14)
        assert [result.output for result in run.tasks.values()] == [f"good {item}" for item in range(14)]
        assert run.cost_usd == pytest.approx(api.bill) and not api.left_behind
