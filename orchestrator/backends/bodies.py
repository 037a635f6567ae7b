"""A size limit on what an API sends back. It counts the bytes after they are unpacked."""

from collections.abc import AsyncIterator
from contextlib import aclosing

import httpx2

from orchestrator.backends.failures import UNCOUNTED
from orchestrator.core.errors import CallError
from orchestrator.processes.children import MAX_OUTPUT

# OpenAI wraps each of up to 128,000 tokens in an event of some 250 bytes.
MAX_STREAM = 3 * MAX_OUTPUT
MAX_ERROR = 2**20
# What a request accepts when it asks for a file, which goes to disk and has no limit.
DOWNLOAD = "application/binary"


async def limit_body(response: httpx2.Response) -> None:
    """A response hook for the client. Past the limit a reply raises `CallError`, and an error's body just ends."""
    if response.is_success and response.request.headers.get("accept") == DOWNLOAD:
        return
    response.stream = _Body(response)
    response.headers.pop("content-encoding", None)


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: httpx2.Response) -> None:
        self._sent = httpx2.Response(
            response.status_code, headers=response.headers, stream=response.stream, request=response.request
        )

    async def __aiter__(self) -> AsyncIterator[bytes]:
        sent, size = self._sent, 0
        streamed = sent.headers.get("content-type", "").startswith("text/event-stream")
        most = MAX_ERROR if not sent.is_success else MAX_STREAM if streamed else MAX_OUTPUT
        async with aclosing(sent.aiter_bytes()) as chunks:
            async for chunk in chunks:
                size += len(chunk)
                if size > most and sent.is_success:
                    raise CallError(
                        f"the server sent a reply of over {most // 2**20} MiB, which is more than a model writes. "
                        "Check base_url.",
                        spent=UNCOUNTED,
                    )
                yield chunk
                if size > most:
                    return

    async def aclose(self) -> None:
        await self._sent.aclose()
