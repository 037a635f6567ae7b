import os
import resource
import socket
from contextlib import ExitStack, aclosing, contextmanager

import pytest

from orchestrator.backends import create_backend, transport
from orchestrator.core.errors import TransientError
from orchestrator.core.workflows import BackendSpec
from tests.backends.apis.conftest import call, once
from tests.support.mock_api import MockApi


@pytest.fixture
def proxy(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with MockApi(lambda request: "proxied") as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("//", "//me:hush@"))
        yield proxy


@contextmanager
def no_descriptors():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as undo:
        undo.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        # The standard streams hold all three. At 0, the mock could not poll its socket.
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
        yield


async def test_a_server_on_loopback_is_not_reached_through_the_proxy(api, kind, proxy):
    assert (await once(BackendSpec(kind, base_url=api.url))).text == "done"
    assert proxy.requests == []


async def test_any_other_server_is_reached_through_the_proxy(kind, proxy):
    assert (await once(BackendSpec(kind, base_url="http://models.invalid/v1"))).text == "proxied"
    assert proxy.requests[0].path.startswith("http://models.invalid/v1/")
    assert proxy.requests[0].headers["proxy-authorization"] == "Basic bWU6aHVzaA=="


async def test_a_proxy_that_refuses_a_tunnel_costs_nothing_and_keeps_its_password(proxy, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", os.environ["HTTP_PROXY"])
    with pytest.raises(TransientError, match="501") as caught:
        await once(BackendSpec("openai", base_url="https://models.invalid/v1"))
    assert caught.value.spent.cost_usd == 0
    assert "hush" not in str(caught.value)


def test_no_proxy_and_a_proxy_without_a_scheme_are_understood(proxy, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "proxy.invalid:3128")
    monkeypatch.setenv("NO_PROXY", ".inside.invalid")
    assert transport.proxy_for("https://models.invalid/v1") == "http://proxy.invalid:3128"
    assert transport.proxy_for("https://models.inside.invalid:8443/v1") is None


async def test_connections_are_kept_alive_by_tcp(api, kind, monkeypatch):
    made, make = [], transport.keepalive_socket
    monkeypatch.setattr(transport, "keepalive_socket", lambda address: made.append(make(address)) or made[-1])
    async with aclosing(create_backend(BackendSpec(kind))) as backend:
        await backend(call())
        [used] = made
        assert used.getsockname()[1] == api.requests[0].port
        assert used.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        assert used.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL) == 60


@pytest.mark.parametrize("is_open", [False, True])
async def test_running_out_of_descriptors_is_transient_and_unbilled(api, kind, is_open):
    async with aclosing(create_backend(BackendSpec(kind))) as backend:
        if is_open:
            await backend.aopen()
        with pytest.raises(TransientError, match="Too many open files") as caught, no_descriptors():
            await backend(call())
        assert (caught.value.spent.cost_usd, api.requests) == (0, [])
        assert (await backend(call())).text == "done"
