"""The connection to an API: aiohttp under the SDKs' httpx2 client.

The SDKs' own aiohttp transport ignores socket options, so it has no TCP keepalive, and it calls nearly every failure a
timeout. This one raises the `CallError` that a failure means.
"""

import asyncio
import os
import re
import socket
import urllib.request
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, suppress
from typing import Any

import aiohttp
import httpx2

from orchestrator.backends.failures import UNBILLED, UNCOUNTED
from orchestrator.core.errors import CallError, TransientError
from orchestrator.project.urls import is_loopback

# How long a body that has begun may stay silent. A stream pauses while the model reasons.
BODY_SILENCE, STREAM_SILENCE = 60.0, 900.0
# The SDKs' defaults. The probes keep a NAT's entry alive, and find a dead peer in six minutes.
# TCP_KEEPALIVE is macOS's name for TCP_KEEPIDLE.
_KEEPALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 60, "TCP_KEEPCNT": 5}
# Servers close idle connections soon after this, and a request sent on a closing one is lost.
_IDLE_SECONDS = 5
_UNSENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)


class Transport(httpx2.AsyncBaseTransport):
    """The run's concurrency is the only limit on its connections."""

    def __init__(self) -> None:
        self._tls = httpx2.create_ssl_context()
        self._session: aiohttp.ClientSession | None = None
        self._proxies: dict[str, str | None] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if self._session is None:
            connector = aiohttp.TCPConnector(
                limit=0, ssl=self._tls, keepalive_timeout=_IDLE_SECONDS, socket_factory=keepalive_socket
            )
            self._session = aiohttp.ClientSession(connector=connector, auto_decompress=False)
        url, seconds = str(request.url), request.extensions["timeout"]
        if url not in self._proxies:
            self._proxies[url] = proxy_for(url)
        try:
            response = await self._session.request(
                request.method,
                url,
                headers=request.headers.multi_items(),
                data=request.content,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(sock_connect=seconds["connect"], sock_read=seconds["read"]),
                proxy=self._proxies[url],
            )
        except (aiohttp.ClientError, OSError) as error:
            raise _failure(error, url) from None
        body = _Body(response, request.extensions.get("heard", lambda: None))
        return httpx2.Response(response.status, headers=response.raw_headers, stream=body, request=request)

    async def aclose(self) -> None:
        if self._session:
            await self._session.close()


class _Body(httpx2.AsyncByteStream):
    """It just ends when the connection breaks or stalls. Its reader can tell whether the reply is whole."""

    def __init__(self, response: aiohttp.ClientResponse, on_bytes: Callable[[], None]) -> None:
        self._response = response
        self._on_bytes = on_bytes

    async def __aiter__(self) -> AsyncIterator[bytes]:
        content, silence = self._response.content, None
        while not content.at_eof():
            try:
                async with asyncio.timeout(silence):
                    chunk = await content.readany()
            except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
                return
            self._on_bytes()
            # Gateways send blank lines while the model works.
            if silence is None and chunk.strip():
                silence = STREAM_SILENCE if self._response.content_type == "text/event-stream" else BODY_SILENCE
            yield chunk

    async def aclose(self) -> None:
        self._response.release()


def keepalive_socket(address: tuple[Any, ...]) -> socket.socket:
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEPALIVE.items():
        with suppress(AttributeError, OSError):
            made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return made


def proxy_for(url: str) -> str | None:
    """The environment's proxy. A proxy cannot reach this machine's loopback, and would see the key in the clear."""
    parts = httpx2.URL(url)
    if is_loopback(url) or urllib.request.proxy_bypass(parts.netloc.decode()):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _failure(error: Exception, url: str) -> CallError:
    # The URL, or a proxy's, may hold a password.
    message = re.sub(r"//[^/\s]*@", "//", f"the connection to {url} failed: {str(error) or type(error).__name__}")
    if isinstance(error, aiohttp.InvalidURL | aiohttp.NonHttpUrlClientError):
        return CallError(message, spent=UNBILLED)
    if isinstance(error, aiohttp.ClientSSLError) and _can_open_files():
        return CallError(message, spent=UNBILLED)
    return TransientError(message, spent=UNBILLED if isinstance(error, _UNSENT) else UNCOUNTED)


def _can_open_files() -> bool:
    """With no descriptor left to read the system's certificates, OpenSSL reports a good server's as bad."""
    with ExitStack() as opened, suppress(OSError):
        for _ in range(8):
            opened.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        return True
    return False
