from contextlib import aclosing

import pytest

from orchestrator.backends import create_backend
from orchestrator.core.errors import CallError
from orchestrator.core.workflows import BackendSpec
from tests.backends.apis.conftest import call, once
from tests.support.mock_api import HttpError, in_turn

NO_THINKING = HttpError(400, '"small" does not support thinking')


async def test_a_compatible_servers_model_that_takes_no_effort_is_asked_without_one_from_then_on(api, kind):
    api.handler = lambda request: NO_THINKING if request.effort and request.model == "small" else "Hello"
    async with aclosing(create_backend(BackendSpec(kind, base_url=api.url))) as backend:
        replies = [await backend(call(model, "high")) for model in ("small", "small", "big")]
    assert [sent.effort for sent in api.requests] == ["high", None, None, "high"]
    assert [reply.text for reply in replies] == ["Hello"] * 3
    assert "refuses the effort high for small" in replies[0].warnings[0]
    assert replies[2].warnings == ()


async def test_a_vendor_that_refuses_an_effort_is_reported(api, kind):
    api.handler = in_turn(HttpError(400, "This model does not support the effort parameter."))
    with pytest.raises(CallError, match="effort parameter"):
        await once(BackendSpec(kind), effort="high")
    assert len(api.requests) == 1


async def test_an_error_that_outlasts_the_option_is_reported(api, kind):
    api.handler = in_turn(NO_THINKING)
    with pytest.raises(CallError, match="does not support thinking"):
        await once(BackendSpec(kind, base_url=api.url), effort="high")
    assert len(api.requests) == 2


async def test_an_account_that_may_not_stream_gets_its_long_reply_whole(api):
    refusal = HttpError(400, "Your organization must be verified to stream this model.")
    api.handler = lambda request: refusal if request.stream else "Hello"
    assert (await once(BackendSpec("openai"), effort="high")).text == "Hello"
    assert [sent.stream for sent in api.requests] == [True, False]
