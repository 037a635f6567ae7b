"""`batch: true` with a `base_url`."""

import pytest

from orchestrator import Orchestrator
from orchestrator.api import Parts
from tests.support.batched import HurriedClock, sent
from tests.support.mock_api import Drop, HttpError

SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"], "additionalProperties": False}


def orchestrator(api, vendor):
    backend = {"type": vendor.name, "batch": True, "base_url": f"{api.url}/v1"}
    return Orchestrator(backend, journal="journal.db", parts=Parts(HurriedClock()))


async def test_a_server_with_the_batch_api_is_used(api, vendor):
    run = await orchestrator(api, vendor).run(vendor.task(9))
    assert (run.status, api.plain, api.left_behind) == ("succeeded", [], [])
    assert sorted(sent(api.submitted)) == vendor.expected(9) and all("messages" in one.body for one in api.submitted)
    assert run.cost_usd == pytest.approx(api.bill)


async def test_a_server_without_it_pauses_the_run_before_anything_is_sent(api, vendor):
    methods = []
    api.before = lambda method, path: methods.append(method) or HttpError(404)
    run = await orchestrator(api, vendor).run(vendor.task(3))
    assert (run.status, set(methods)) == ("paused", {"GET"}) and "no batch API" in run.reason


async def test_a_batch_whose_metadata_the_server_drops_is_not_sent_twice(api, vendor):
    def after(method, path):
        if method == "POST" and path.endswith("/batches") and len(api.made) == 1:
            api.made[0].fields.pop("metadata", None)
            return Drop()
        return None

    api.after = after
    run = await orchestrator(api, vendor).run(vendor.task(9))
    assert (run.status, api.sizes) == ("succeeded", [9, 3])


async def test_a_refused_cache_mark_does_not_cost_the_schema(api, vendor):
    said = "cache_control and prompt_cache_key are not permitted"
    api.handler = lambda request: HttpError(400, said) if "cache" in str(request.body) else '{"a": "b"}'
    task = vendor.task(4, prompt="A rule.\n" * 300 + "Item {{ item }}", checks=[{"schema": SCHEMA}])
    run = await orchestrator(api, vendor).run(task)
    assert (run.status, api.sizes) == ("succeeded", [4, 4])
    assert all("json_schema" in str(request.body) for request in api.submitted)
