"""Requests do not pass through the vendors' SDKs, and must be signed as if they had."""

import anthropic
import openai
import pytest

from orchestrator import Orchestrator
from tests.support.mock_api import MockApi


def meaningful(headers):
    """Less those that describe the client, the body's length or the SDK's own retries."""
    ignored = ("x-stainless-", "content-length", "accept-encoding")
    return {name: value for name, value in headers.items() if not name.startswith(ignored)}


@pytest.mark.parametrize(("kind", "client"), [("anthropic", anthropic.Anthropic), ("openai", openai.OpenAI)])
async def test_a_request_has_the_headers_that_the_sdk_would_send(kind, client, monkeypatch):
    with MockApi() as api:
        variables = {"BASE_URL": f"{api.url}/v1" if kind == "openai" else api.url, "API_KEY": "dummy-key"}
        for name, value in {**variables, "CUSTOM_HEADERS": "X-Team: red", "ORG_ID": "org", "PROJECT_ID": "p"}.items():
            monkeypatch.setenv(f"{kind.upper()}_{name}", value)
        await Orchestrator(kind, {}).ask("hello", model="m")
        with client() as sdk:
            sdk.post(api.url + api.requests[0].path, cast_to=object, body=api.requests[0].body)
    ours, theirs = (meaningful(request.headers) for request in api.requests)
    assert ours | {"user-agent": ours["user-agent"].removeprefix("Async")} == theirs
