"""A request that goes silent until a short `timeout` is repeated, a few times."""

import anyio
import pytest

from orchestrator import Reply, Task
from orchestrator.backends import create_backend
from orchestrator.core.workflows import BackendSpec
from orchestrator.testing import Harness
from tests.backends.apis.conftest import call
from tests.support.mock_api import Hang, HttpError


def server(*tries):
    """A back end whose tries each answer, or else hang after hearing from the server for that many seconds."""
    left = list(tries)

    async def backend(call):
        if (talks := left.pop(0)) == "answer":
            return Reply("done", cost_usd=0.01)
        await anyio.sleep(talks or 0)
        call.heard_at = None if talks is None else anyio.current_time()
        return await anyio.sleep_forever()

    return backend


@pytest.mark.parametrize(
    ("tries", "keys", "status", "models"),
    [
        ((0, "answer"), {}, "succeeded", "aa"),
        ((5, 0, "answer"), {}, "succeeded", "aaa"),
        ((0, 0, 0), {}, "failed", "aaa"),
        ((19,), {}, "failed", "a"),
        ((None,), {}, "failed", "a"),
        ((0, "answer"), {"on_timeout": "escalate"}, "succeeded", "ab"),
    ],
)
@pytest.mark.parametrize("budget", [None, 5])
async def test_a_stall_is_transient_twice_and_any_other_timeout_is_not(tries, keys, status, models, budget):
    prices = {model: {"per_call": 0.01} for model in "ab"}
    harness = Harness(backend=server(*tries), config={}, budget_usd=budget, prices=prices)
    task = (await harness.run([Task("t", ladder=["a", "b"], timeout=20, **keys)])).tasks["t"]
    assert (task.status, "".join(each.model for each in harness.calls)) == (status, models)
    assert ("timed out after 20 s" in (task.reason or "")) == (status == "failed")


@pytest.mark.parametrize("begins", [False, True])
async def test_an_api_notes_when_it_last_heard_from_the_server(api, kind, begins):
    asked, sent = call(), []
    begun = HttpError(200, body=b'{"id": ', headers={"content-type": "application/json", "content-length": 999})
    api.handler = lambda request: sent.append(asked.heard_at) or (begun if begins else Hang())
    backend = create_backend(BackendSpec(kind))
    async with anyio.create_task_group() as group:
        group.start_soon(backend, asked)
        while not sent or (begins and asked.heard_at == sent[0]):
            await anyio.sleep(0.005)
        group.cancel_scope.cancel()
    await backend.aclose()
    assert sent[0] is not None
    assert (asked.heard_at > sent[0]) == begins
