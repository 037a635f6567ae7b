"""Each of the three APIs, whole and streamed, through the real SDKs against the loopback mock."""

from contextlib import aclosing

import pytest

from orchestrator.backends import create_backend
from orchestrator.core.calls import Call
from orchestrator.core.workflows import BackendSpec
from tests.support.mock_api import MockApi

APIS = ("messages", "responses", "completions")
KEY = "dummy-vendor-key"


def call(model="small", effort=None, prompt="Say hello", **more):
    return Call("task", "default", 0, model, effort, prompt, **more)


@pytest.fixture
def api(monkeypatch):
    with MockApi() as api:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", api.url)
        monkeypatch.setenv("OPENAI_BASE_URL", f"{api.url}/v1")
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        yield api


@pytest.fixture(params=[*APIS, *(f"streamed {name}" for name in APIS)])
async def ask(request, api):
    kind = "anthropic" if "messages" in request.param else "openai"
    base_url = f"{api.url}/v1" if "completions" in request.param else None
    async with aclosing(create_backend(BackendSpec(kind, base_url=base_url))) as backend:

        async def ask(*args, **more):
            return await backend(call(*args, max_tokens=30_000 if ask.streams else 500, **more))

        ask.backend, ask.api, ask.streams = backend, request.param.split()[-1], "streamed" in request.param
        yield ask
    assert all(sent.api == ask.api and sent.stream == ask.streams for sent in api.requests)


@pytest.fixture(params=["anthropic", "openai"])
def kind(request):
    return request.param


async def once(spec, *args, **more):
    async with aclosing(create_backend(spec)) as backend:
        return await backend(call(*args, **more))
